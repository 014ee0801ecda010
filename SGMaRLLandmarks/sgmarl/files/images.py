"""Scans from files, DICOM folders and SimpleITK."""

from __future__ import annotations

import os
from pathlib import Path
from typing import NamedTuple

import SimpleITK as sitk

from ..errors import ImageError
from ..image import Image
from .dicom import is_dicom, read_series
from .folders import walk
from .itk import from_simpleitk, read_file

SUFFIXES = (".nii.gz", ".nii", ".nrrd", ".nhdr", ".mha", ".mhd", ".png", ".jpg", ".jpeg", ".tif", ".tiff", ".bmp")
LABEL_MAP = "_seg"


class ScanFile(NamedTuple):
    """A scan on disk. `name` is its path below the folder that was searched, without the suffix."""

    name: Path
    path: Path


def as_image(scan: object) -> Image:
    """An image from a path or a `SimpleITK.Image`."""
    if isinstance(scan, sitk.Image):
        return from_simpleitk(scan)
    if isinstance(scan, str | os.PathLike):
        return read_image(Path(scan))
    raise ImageError(f"A scan is a path or a SimpleITK.Image, not a {type(scan).__name__}: its spacing must be known.")


def read_image(path: Path) -> Image:
    """Read an image file, a DICOM folder, or the series that one DICOM file belongs to."""
    if not path.exists():
        raise ImageError(f"{path} does not exist.")
    try:
        return read_series(path) if path.is_dir() or is_dicom(path) else from_simpleitk(read_file(path))
    except ImageError as error:
        raise ImageError(f"{path}: {error}") from error


def scan_name(path: Path) -> str:
    """The file's name without its image suffix. Other dots are part of the name."""
    for suffix in (*SUFFIXES, ".dcm"):
        if path.name.lower().endswith(suffix) and len(path.name) > len(suffix):
            return path.name[: -len(suffix)]
    return path.name


def find_scans(root: Path) -> list[ScanFile]:
    """The image files and DICOM folders in and below a folder, or the one file that `root` is."""
    if not root.is_dir():
        return [ScanFile(Path(scan_name(root)), root)]
    scans = []
    for folder, files in walk(root):
        place = folder.relative_to(root)
        images = [file for file in files if file.name.lower().endswith(SUFFIXES)]
        scans += [ScanFile(place / scan_name(file), file) for file in images]
        if any(is_dicom(file) for file in set(files) - set(images)):
            scans.append(ScanFile(place if place.name else Path(root.resolve().name), folder))
    label_maps = {f"{scan.name}{LABEL_MAP}".casefold() for scan in scans}
    return [scan for scan in scans if str(scan.name).casefold() not in label_maps]
