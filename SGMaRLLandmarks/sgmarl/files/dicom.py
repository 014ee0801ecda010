"""A DICOM series, placed by each slice's own header.

ITK's series reader assumes even, upright slices, and so distorts a scan with gantry tilt or uneven spacing.
"""

from __future__ import annotations

from collections import defaultdict
from pathlib import Path

import numpy as np
import SimpleITK as sitk

from ..errors import ImageError
from ..image import Image
from .itk import from_simpleitk, read_file

SERIES_UID, IMAGE_TYPE = "0020|000e", "0008|0008"


def is_dicom(path: Path) -> bool:
    if path.name.upper() == "DICOMDIR" or not path.is_file():
        return False
    return path.suffix.lower() == ".dcm" or sitk.ImageFileReader.GetImageIOFromFileName(str(path)) == "GDCMImageIO"


def read_series(path: Path) -> Image:
    """The one series in a folder, or the series of one file. Localizers are skipped."""
    folder = path if path.is_dir() else path.parent
    series: dict[str, list[Path]] = defaultdict(list)
    wanted = None if path.is_dir() else _header(path)
    if wanted is not None and wanted.GetSize()[2] > 1:
        return from_simpleitk(read_file(path))
    for file in sorted(folder.iterdir()):
        if not file.name.startswith(".") and is_dicom(file):
            header = _header(file)
            if "LOCALIZER" not in _tag(header, IMAGE_TYPE):
                series[_tag(header, SERIES_UID)].append(file)
    if wanted is not None:
        return _stack(series.get(_tag(wanted, SERIES_UID), [path]))
    if len(series) != 1:
        raise ImageError(
            f"The folder holds {len(series)} DICOM series, not one. Name a file of the scan that you want."
        )
    return _stack(*series.values())


def _header(path: Path) -> sitk.ImageFileReader:
    reader = sitk.ImageFileReader()
    reader.SetFileName(str(path))
    reader.SetImageIO("GDCMImageIO")
    try:
        reader.ReadImageInformation()
    except RuntimeError as error:
        raise ImageError(f"The DICOM file {path.name} is damaged or holds no image.") from error
    return reader


def _tag(header: sitk.ImageFileReader, key: str) -> str:
    return str(header.GetMetaData(key)) if header.HasMetaDataKey(key) else ""


def _stack(files: list[Path]) -> Image:
    slices = [read_file(file) for file in files]
    first = slices[0]
    if len(slices) == 1:
        return from_simpleitk(first)
    grids = np.array([[*part.GetSize(), *part.GetSpacing()[:2], *part.GetDirection()] for part in slices])
    if first.GetDepth() > 1 or first.GetNumberOfComponentsPerPixel() > 1 or np.abs(grids - grids[0]).max() > 1e-3:
        raise ImageError("The series' files are not grey slices of one size and orientation, so they make no volume.")
    axes = np.reshape(first.GetDirection(), (3, 3)) * first.GetSpacing()
    origins = np.array([part.GetOrigin() for part in slices])
    depths = origins @ np.cross(axes[:, 0], axes[:, 1]) / np.prod(first.GetSpacing()[:2])
    order = depths.argsort()
    depths, origins = depths[order] - depths.min(), origins[order]
    gaps = np.diff(depths)
    if gaps.min() < 1e-3:
        raise ImageError("The series has several slices in one place, as a time series has. Export one volume of it.")
    along = (origins[-1] - origins[0]) / depths[-1]
    if np.abs(origins[0] + np.outer(depths, along) - origins).max() > min(first.GetSpacing()[:2]) / 2:
        raise ImageError("The series' slices do not lie along one line, so they make no volume.")
    voxels = np.stack([sitk.GetArrayViewFromImage(slices[index])[0] for index in order])
    count = min(round(depths[-1] / gaps.min()), 8 * len(gaps)) if np.ptp(gaps) > 0.02 * gaps.mean() else len(gaps)
    if np.ptp(gaps) > 0.02 * gaps.mean():
        voxels = _interpolate(voxels, np.interp(np.linspace(0, depths[-1], count + 1), depths, np.arange(len(depths))))
    axes[:, 2] = along * depths[-1] / count
    return Image(voxels, axes, origins[0])


def _interpolate(voxels: np.ndarray, places: np.ndarray) -> np.ndarray:
    """Slices at fractional indices."""
    result = np.empty((len(places), *voxels.shape[1:]), np.float32)
    for row, place in zip(result, places, strict=True):
        below = min(int(place), len(voxels) - 2)
        row[:] = voxels[below] * (below + 1 - place) + voxels[below + 1] * (place - below)
    return result
