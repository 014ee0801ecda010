"""Labelled cases, checked and split for training."""

from __future__ import annotations

import hashlib
import logging
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence

import numpy as np

from .deepmaq.pyramid import intensity_window
from .errors import DatasetError, ImageError, some
from .image import Image
from .landmarks import Case, Landmarks, flip_ras_lps
from .settings import MAX_LANDMARKS, Settings

logger = logging.getLogger(__name__)
# Enough to set a 90% radius within a few per cent. Every further case is one that the networks go without.
CALIBRATION_POINTS = 250
CALIBRATION_SUBJECTS = 3
MAX_VALIDATION = 20
# Points look mirrored if there are so many, and the image varies this many times as much around their mirror images.
FEWEST_TO_JUDGE, CLEARLY = 8, 2.0


def unusable(image: Image, points: np.ndarray, may_be_ras: bool = True) -> str:
    """Why a case with these (landmarks, dims) points in LPS mm would teach nothing true, or "".

    In a scan that is centred on the origin, RAS points that are taken for LPS stay inside. But they miss its edges.
    """
    if not image.contains(points).any():
        return "for want of a placed landmark inside the image"
    both = points[image.contains(points) & image.contains(flip_ras_lps(points))]
    if (
        may_be_ras
        and len(both) >= FEWEST_TO_JUDGE
        and _contrast(image, flip_ras_lps(both)) > CLEARLY * _contrast(image, both)
    ):
        return "because the landmarks would fit the anatomy better if they were RAS (--frame LPS vouches for them)"
    return ""


def _contrast(image: Image, points: np.ndarray) -> float:
    reach = np.maximum(0.015 * np.ptp(points, axis=0).max() / image.spacing, 1)
    parts = (image.crop(index - reach, index + reach + 1).voxels for index in image.to_index(points).round())
    return float(np.median([np.nan_to_num(part.astype(float).std()) for part in parts]))


class TrainingSet:
    """Reads every scan once, so that a bad one stops the run before it has cost any time.

    Args:
        library: Shapes without images, by name, for the shape model to learn from in place of the cases' own.

    Attributes:
        points: (cases, landmarks, dims) in LPS mm, NaN where not labelled.
        absences: Like `points`: where a landmark would be that the case is known to lack, and otherwise NaN.
        shapes: (shapes, landmarks, dims) what the shape model learns from.
        training, validation: Indices of the cases that the networks learn from, and of those that they are tried on.
        spacing: Typical voxel size, in mm.
        field: Typical length of an image, in mm.
        fingerprint: Checksum of all labels, points and images.
    """

    def __init__(
        self, cases: Sequence[Case], settings: Settings, library: Mapping[str, Landmarks] | None = None
    ) -> None:
        lists = [*(case.landmarks for case in cases), *(library or {}).values()]
        self.labels = list(dict.fromkeys(label for landmarks in lists for label in landmarks.labels))
        if len(self.labels) > MAX_LANDMARKS:
            raise DatasetError(
                f"The cases hold {len(self.labels)} different labels, and the limit is {MAX_LANDMARKS}. "
                "The same landmark must have the same label in every case."
            )
        digest = hashlib.sha256(repr(self.labels).encode())
        self.cases: list[Case] = []
        rows: list[np.ndarray] = []
        lengths, inside, useless = [], [], defaultdict(list)
        for case in cases:
            image = case.load()
            if rows and image.dims != rows[0].shape[1]:
                raise DatasetError(f"{case.name} is {image.dims}D, and {self.cases[0].name} is {rows[0].shape[1]}D.")
            points = case.points_on(image, self.labels)
            if reason := unusable(image, points, case.may_be_ras):
                useless[reason].append(case.name)
                continue
            try:
                intensity_window(image.voxels)
            except ImageError as error:
                raise DatasetError(f"{case.name}: {error}") from error
            self.cases.append(case)
            rows.append(points)
            lengths.append((np.median(image.spacing), max(image.size * image.spacing)))
            inside.append(image.contains(points))
            for array in (points, image.axes, image.origin, image.voxels):
                digest.update(np.ascontiguousarray(array).data)
        for reason, names in useless.items():
            logger.warning("Left out, %s: %s.", reason, some(names))
        if len(self.cases) < 2:
            raise DatasetError(
                f"Training needs at least 2 usable cases, one to calibrate the radii, and there is {len(self.cases)}."
            )
        absent = np.array([[label in case.absent for label in self.labels] for case in self.cases])
        self.points, self.absences = (np.where(flags[..., None], rows, np.nan) for flags in (~absent, absent))
        self.training, self.validation = self._split(np.array(inside) & ~absent, settings)
        self.shapes = self._checked(library) if library else self.points[self.training]
        digest.update(self.shapes.tobytes())
        (self.spacing, self.field), self.fingerprint = np.median(lengths, 0).tolist(), digest.hexdigest()

    def scans(self, indices: Sequence[int]) -> Iterator[tuple[Image, np.ndarray]]:
        return ((self.cases[index].load(), self.points[index]) for index in indices)

    def _checked(self, library: Mapping[str, Landmarks]) -> np.ndarray:
        """Without the validation cases' own shapes, which would make the radii too small, if it can do without."""
        shapes = np.array([landmarks.points_of(self.labels) for landmarks in library.values()])[
            ..., : self.points.shape[2]
        ]
        placed = np.isfinite(shapes).all(2)
        if not placed.any(0).all():
            lacking = [repr(self.labels[index]) for index in np.flatnonzero(~placed.any(0))]
            raise DatasetError(f"None of the supplied shapes has {some(lacking)}, which the cases have.")
        held_out = {self.cases[index].name.casefold() for index in self.validation}
        kept = np.array([name.casefold() not in held_out for name in library])
        return shapes[kept] if placed[kept].any(0).all() else shapes

    def _split(self, supervised: np.ndarray, settings: Settings) -> tuple[list[int], list[int]]:
        """Hold whole subjects out at random, but never a landmark's last example."""
        unlabelled = [self.labels[index] for index in np.flatnonzero(~supervised.any(0))]
        if unlabelled:
            raise DatasetError(f"No case has {', '.join(map(repr, unlabelled))} placed inside its image.")
        kept = ~np.array([case.held_out for case in self.cases])
        if not kept.all():
            return np.flatnonzero(kept).tolist(), np.flatnonzero(~kept).tolist()
        groups = defaultdict(list)
        for index, case in enumerate(self.cases):
            groups[case.subject or case.name].append(index)
        # One subject's slices are better than nothing.
        subjects = list(groups.values()) if len(groups) > 1 else [[index] for index in range(len(kept))]
        wanted, taken = int(np.clip(round(len(subjects) * settings.validation_share), 1, MAX_VALIDATION)), 0
        random = np.random.default_rng(settings.seed)
        for members in (subjects[index] for index in random.permutation(len(subjects))):
            own = supervised[members].sum(0)
            if own.any() and (supervised[kept].sum(0) > own).all():
                kept[members], taken = False, taken + 1
            enough = taken >= CALIBRATION_SUBJECTS and (~kept).sum() >= MAX_VALIDATION / 2
            if taken == wanted or (enough and supervised[~kept].sum() >= CALIBRATION_POINTS):
                break
        if kept.all():
            raise DatasetError("No case can be spared to calibrate the radii: each has a landmark that no other has.")
        tried = random.permutation(np.flatnonzero(~kept & supervised.any(1)))[:MAX_VALIDATION]
        return np.flatnonzero(kept).tolist(), sorted(tried.tolist())
