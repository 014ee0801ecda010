"""Cardiac label maps, drawn from the landmarks of each slice."""

from __future__ import annotations

import os
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np

from .anatomy.heart import ABSENT, EPI, LABELS, draw_heart
from .image import Image
from .landmarks import Detection
from .stack import Stack


@dataclass(frozen=True, eq=False)
class Segmentation:
    """What a cardiac model says about one scan.

    Attributes:
        image: The label map, on the scan's grid: 1 RV, 2 myocardium, 3 LV.
        slices: The 2D landmarks of each slice that shows a heart, by its index.
        source: As in `Detection`.
    """

    image: Image
    slices: dict[int, Detection]
    source: dict[str, str] = field(default_factory=dict)

    @classmethod
    def draw(cls, scan: Image, slices: Mapping[int, Detection], source: dict[str, str]) -> Segmentation:
        stack, labels = Stack(scan), np.zeros(scan.voxels.shape, np.uint8)
        for index, found in slices.items():
            points = found.shown.points_of(LABELS)
            # An RV without the LV beside it still ends at the septum.
            points[EPI[0]] = found.points_of(LABELS)[EPI[0]]
            stack.layers(labels)[index] = draw_heart(points, stack[index])
        return cls(replace(scan, voxels=labels), dict(slices), source)

    @property
    def uncertain(self) -> list[int]:
        """The slices to check: those whose agents are more than halfway to saying that there is no heart."""
        return [index for index, found in self.slices.items() if found.doubt > ABSENT / 2]

    def summary(self) -> str:
        check = f" Check slice{'s' * (len(self.uncertain) > 1)} {', '.join(map(str, self.uncertain))}."
        return f"A heart in {len(self.slices)} of {len(Stack(self.image))} slices.{check * bool(self.uncertain)}"

    def save(self, path: str | os.PathLike[str], overwrite: bool = False) -> None:
        """Write a NIfTI label map. One that a person made or edited is replaced only with `overwrite`."""
        from .files.label_maps import write_labels

        write_labels(Path(path), self.image, self.source, overwrite)
