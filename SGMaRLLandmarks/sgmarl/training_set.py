"""Labelled cases, checked and split for training."""

from __future__ import annotations

import hashlib
import logging
from collections.abc import Iterator, Sequence

import numpy as np

from .deepmaq.pyramid import intensity_window
from .errors import DatasetError, ImageError
from .image import Image
from .landmarks import Case
from .settings import MAX_LANDMARKS, Settings

logger = logging.getLogger(__name__)
MAX_VALIDATION = 20


class TrainingSet:
    """Reads every scan once, so that a bad one stops the run before it has cost any time.

    Attributes:
        points: (cases, landmarks, dims) in LPS mm, NaN where not labelled.
        training, validation: Indices of the cases that the networks learn from, and of those kept from them.
        spacing: Typical voxel size, in mm.
        fingerprint: Checksum of all labels, points and images.
    """

    def __init__(self, cases: Sequence[Case], settings: Settings) -> None:
        self.labels = list(dict.fromkeys(label for case in cases for label in case.landmarks.labels))
        if len(self.labels) > MAX_LANDMARKS:
            raise DatasetError(
                f"The cases hold {len(self.labels)} different labels, and the limit is {MAX_LANDMARKS}. "
                "The same landmark must have the same label in every case."
            )
        digest = hashlib.sha256(repr(self.labels).encode())
        self.cases: list[Case] = []
        shapes: list[np.ndarray] = []
        spacings, supervised = [], []
        for case in cases:
            image = case.load()
            points = self._checked_points(case, image)
            if shapes and image.dims != shapes[0].shape[1]:
                raise DatasetError(f"{case.name} is {image.dims}D, and {self.cases[0].name} is {shapes[0].shape[1]}D.")
            if case.landmarks.placed.sum() < image.dims:
                logger.warning("Left out %s: it takes %d placed landmarks to tell its pose.", case.name, image.dims)
                continue
            self.cases.append(case)
            shapes.append(points)
            spacings.append(np.median(image.spacing))
            supervised.append(image.contains(points))
            for array in (points, image.axes, image.origin, image.voxels):
                digest.update(np.ascontiguousarray(array).data)
        if len(self.cases) < 2:
            raise DatasetError(
                f"Training needs at least 2 usable cases, one to calibrate the radii, and there is {len(self.cases)}."
            )
        self.points, self.spacing, self.fingerprint = np.array(shapes), float(np.median(spacings)), digest.hexdigest()
        self.training, self.validation = self._split(np.array(supervised), settings)

    def scans(self, indices: Sequence[int]) -> Iterator[tuple[Image, np.ndarray]]:
        return ((self.cases[index].load(), self.points[index]) for index in indices)

    def _checked_points(self, case: Case, image: Image) -> np.ndarray:
        try:
            intensity_window(image.voxels)
        except ImageError as error:
            raise DatasetError(f"{case.name}: {error}") from error
        return case.points_on(image, self.labels)

    def _split(self, supervised: np.ndarray, settings: Settings) -> tuple[list[int], list[int]]:
        """Hold cases out at random, but never a landmark's last example."""
        unlabelled = [self.labels[index] for index in np.flatnonzero(~supervised.any(0))]
        if unlabelled:
            raise DatasetError(f"No case has {', '.join(map(repr, unlabelled))} placed inside its image.")
        kept = ~np.array([case.held_out for case in self.cases])
        wanted = int(np.clip(round(len(kept) * settings.validation_share), 1, MAX_VALIDATION)) if kept.all() else 0
        for index in np.random.default_rng(settings.seed).permutation(len(supervised)):
            if (~kept).sum() < wanted and (supervised[kept].sum(0) > supervised[index]).all():
                kept[index] = False
        if kept.all():
            raise DatasetError("No case can be spared to calibrate the radii: each has a landmark that no other has.")
        return np.flatnonzero(kept).tolist(), np.flatnonzero(~kept).tolist()
