"""A folder of images with their markups files or label maps."""

from __future__ import annotations

import logging
import os
import re
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping
from functools import lru_cache, partial
from pathlib import Path
from typing import NamedTuple, TypeAlias

import numpy as np

from ..errors import DatasetError, some
from ..image import Image
from ..landmarks import Case, Landmarks
from ..stack import Stack, by_slice, slice_label
from .folders import walk
from .images import LABEL_MAP, SUFFIXES, find_scans, read_image, scan_name
from .label_maps import read_labels, recorded_source
from .markups import SUFFIX, find_markups, read_landmarks

logger = logging.getLogger(__name__)
Folder: TypeAlias = "str | os.PathLike[str]"


class Drawing(NamedTuple):
    """A scan and its label map, on disk."""

    name: str
    scan: Path
    label_map: Path

    def load(self) -> tuple[Image, np.ndarray]:
        image = read_image(self.scan)
        return image, read_labels(self.label_map, image)


def subject_of(name: str) -> str:
    """Scans that are named `SUBJECT_frameNN` show one person."""
    return re.sub(r"[_ -]frame[_ -]?\d+$", "", name.casefold())


def read_cases(folder: Folder, labels: Folder | None = None, unreviewed: bool = False) -> list[Case]:
    """Pair each `NAME.mrk.json` in and below a folder with the image or DICOM folder `NAME`, in any letter case.

    A stack whose labels all end in `(slice N)` gives a 2D case for each of those slices.

    Args:
        labels: Where the markups files are, if not beside the images.
        unreviewed: Take our own predictions for labels, even those that nobody has accepted or corrected.
    """
    root = _folder(labels or folder)
    cases: list[Case] = []
    names = markups_names(root)
    if not names:
        found = "no landmark files" if find_scans(root) else "no images and no landmark files"
        advice = " Its label maps can train a cardiac model." if _label_map_names(root) else ""
        raise DatasetError(
            f"{root} holds {found}. Each image NAME.nii.gz, NAME.nrrd, ... needs its NAME{SUFFIX}.{advice}"
        )
    read_latest = lru_cache(1)(read_image)
    pairs = list(_pairs(_folder(folder), names, "landmark file"))
    usable = _people_only({name: read_landmarks(file) for name, _, file in pairs}, unreviewed)
    for name, scan, _ in (pair for pair in pairs if pair[0] in usable):
        landmarks = usable[name]
        if by_slice(landmarks):
            cases += _slices(name, partial(read_latest, scan), landmarks)
        else:
            cases.append(Case(name, landmarks, partial(read_image, scan), subject=subject_of(name)))
    return cases


def read_drawings(folder: Folder, labels: Folder | None = None, unreviewed: bool = False) -> list[Drawing]:
    """As `read_cases`, for label maps `NAME_seg`. One that we wrote is unreviewed until it is changed or saved anew."""
    root = _folder(labels or folder)
    names = _label_map_names(root)
    if not names:
        raise DatasetError(f"{root} holds no label maps. Each image NAME.nii.gz, ... needs its NAME{LABEL_MAP}.nii.gz.")
    drawings = [Drawing(*pair) for pair in _pairs(_folder(folder), names, "label map")]
    ours = {drawing.name for drawing in drawings if not unreviewed and recorded_source(drawing.label_map)}
    if ours:
        _leave_out(f"{len(ours)} predicted label maps", sorted(ours), len(ours) == len(drawings))
    return [drawing for drawing in drawings if drawing.name not in ours]


def has_markups(folder: Folder) -> bool:
    return bool(find_markups(_folder(folder)))


def read_shapes(folder: Folder, unreviewed: bool = False) -> dict[str, Landmarks]:
    """The markups files in and below a folder, by name. They need no images. A stack gives a shape for each slice."""
    shapes: dict[str, Landmarks] = {}
    files = {name: read_landmarks(file) for file, name in markups_names(_folder(folder)).items()}
    for name, landmarks in _people_only(files, unreviewed).items():
        shapes |= {slice_label(name, index): part for index, part in by_slice(landmarks).items()} or {name: landmarks}
    if not shapes:
        raise DatasetError(f"{folder} holds no shapes. Each is a landmark file, NAME{SUFFIX}.")
    return shapes


def _people_only(files: dict[str, Landmarks], unreviewed: bool) -> dict[str, Landmarks]:
    """Without the predictions that nobody has reviewed, and without the files that hold nothing else."""
    counts = {name: int(landmarks.unreviewed.sum()) for name, landmarks in files.items() if landmarks.unreviewed.any()}
    if unreviewed or not counts:
        return files
    reviewed = {name: landmarks.reviewed for name, landmarks in files.items()}
    kept = {name: landmarks for name, landmarks in reviewed.items() if name not in counts or landmarks.placed.any()}
    _leave_out(f"{sum(counts.values())} predicted points in {len(counts)} files", list(counts), not kept)
    return kept


def _leave_out(what: str, names: list[str], is_all: bool) -> None:
    advice = "Review them, or ask to use unreviewed predictions."
    if is_all:
        raise DatasetError(f"There are no labels, only {what} that nobody has reviewed. {advice}")
    logger.warning("Left out %s that nobody has reviewed: %s. %s", what, some(names), advice)


def _folder(folder: Folder) -> Path:
    if not Path(folder).is_dir():
        raise DatasetError(f"{folder} is not a folder.")
    return Path(folder)


def markups_names(root: Path) -> dict[Path, str]:
    return {file: file.relative_to(root).as_posix()[: -len(SUFFIX)] for file in find_markups(root)}


def _label_map_names(root: Path) -> dict[Path, str]:
    images = [file for _, files in walk(root) for file in files if file.name.lower().endswith(SUFFIXES)]
    names = {file: file.relative_to(root).with_name(scan_name(file)).as_posix() for file in images}
    return {file: name[: -len(LABEL_MAP)] for file, name in names.items() if name.lower().endswith(LABEL_MAP)}


def _pairs(root: Path, names: Mapping[Path, str], kind: str) -> Iterator[tuple[str, Path, Path]]:
    """The name, the scan and the file, for each of these files of labels."""
    scans, files = defaultdict(list), defaultdict(list)
    for scan in find_scans(root):
        if scan.path not in names:
            scans[scan.name.as_posix().casefold()].append(scan.path)
    for file, name in names.items():
        files[name.casefold()].append(file.name)
    orphans = [file.name for file, name in names.items() if name.casefold() not in scans]
    if orphans:
        raise DatasetError(f"{root}: no image matches {some(orphans)}. An image and its {kind} must share their name.")
    unlabelled = [paths[0].name for key, paths in scans.items() if key not in files]
    if unlabelled:
        logger.warning("Left out, for want of a %s: %s.", kind, some(unlabelled))
    for file, name in names.items():
        paths = scans[name.casefold()]
        if len(paths) > 1:
            raise DatasetError(f"{file} matches more than one image: {some([path.name for path in paths])}. Keep one.")
        if len(files[name.casefold()]) > 1:
            raise DatasetError(f"{paths[0]} has more than one {kind}: {some(files[name.casefold()])}. Keep one.")
        yield name, paths[0], file


def _slices(name: str, load: Callable[[], Image], landmarks: Landmarks) -> Iterator[Case]:
    def load_slice(index: int) -> Image:
        return Stack(load())[index]

    stack = Stack(load())
    for index, part in by_slice(landmarks).items():
        points, depths = stack.to_slice(part.points)
        if index >= len(stack) or (np.abs(depths - index) > 0.5).any():
            raise DatasetError(f"{name}: a point whose label says slice {index} does not lie in that slice.")
        flat = Landmarks(part.labels, points)
        yield Case(slice_label(name, index), flat, partial(load_slice, index), subject=subject_of(name))
