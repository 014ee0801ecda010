"""A DICOM series, placed by each slice's own header.

ITK's series reader assumes even, upright slices, and so distorts a scan with gantry tilt or uneven spacing. Here it
only decodes the pixels.
"""

from __future__ import annotations

from collections.abc import Callable
from functools import lru_cache
from pathlib import Path

import numpy as np

from ..errors import ImageError
from ..image import Image
from .dicom_index import Frame, folder_index, index_around
from .itk import check_size, read_file, voxels_of

AXIAL = (1, 0, 0, 0, 1, 0)
UNEVEN, MOST_BETWEEN = 0.02, 8
# A gap that is this many times the gaps on both its sides is a hole, not a change of slice thickness.
HOLE = 4.5


def read_series(path: Path) -> tuple[Image, bool]:
    """The one scan in a folder, or the series of one file, and whether its headers state a spacing."""
    index = folder_index(path) if path.is_dir() else index_around(path)
    scans = index.scans if path.is_dir() else list(filter(None, [index.of(path)]))
    # A damaged file may be one of a volume's slices.
    if index.damaged:
        raise ImageError(
            f"The DICOM file {index.damaged[0].name} is damaged or cut short. Replace it, or take it away."
        )
    if not scans:
        raise ImageError("It holds no DICOM scan: localizers, plans and reports do not count.")
    if len(scans) > 1:
        raise ImageError(f"The folder holds {len(scans)} DICOM series, not one. Name a file of the scan that you want.")
    return _stack(scans[0].frames), scans[0].frames[0].spacing is not None


def _stack(frames: list[Frame]) -> Image:
    first = frames[0]
    check_size(*first.size, len(frames))
    directions = np.reshape(first.directions or AXIAL, (2, 3))
    normal, spacing = np.cross(*directions), first.spacing or (1.0, 1.0)
    axes = np.column_stack([*(directions * np.reshape(spacing, (2, 1))), normal])
    origins = np.array([frame.position or (0.0, 0.0, 0.0) for frame in frames])
    pixels = _reader()
    if len(frames) == 1:
        return Image.from_grid(pixels(first)[None], axes, origins[0])
    order = (origins @ normal).argsort()
    frames, origins = [frames[index] for index in order], origins[order]
    depths = (origins - origins[0]) @ normal
    gaps = np.diff(depths)
    if gaps.min() < 1e-3:
        raise ImageError("The series has several slices in one place, as a time series has. Export one volume of it.")
    holes = gaps > HOLE * np.maximum(np.r_[0, gaps[:-1]], np.r_[gaps[1:], 0])
    if len(gaps) > 2 and holes.any():
        raise ImageError(f"Slices are missing: there is a gap of {gaps[holes].max():.3g} mm in the series.")
    along = (origins[-1] - origins[0]) / depths[-1]
    if np.abs(origins[0] + np.outer(depths, along) - origins).max() > min(spacing) / 2:
        raise ImageError("The series' slices do not lie along one line, so they make no volume.")
    places = np.arange(len(frames), dtype=float)
    if np.ptp(gaps) > UNEVEN * gaps.mean():
        count = min(round(depths[-1] / gaps.min()), MOST_BETWEEN * len(gaps))
        check_size(*first.size, count + 1)
        places = np.interp(np.linspace(0, depths[-1], count + 1), depths, places)
    axes[:, 2] = along * depths[-1] / (len(places) - 1)
    return Image(_slices(frames, places, pixels), axes, origins[0])


def _reader() -> Callable[[Frame], np.ndarray]:
    """Gives a frame's (j, i) pixels, and keeps the last two files."""

    @lru_cache(maxsize=2)
    def decoded(file: Path) -> np.ndarray:
        try:
            return voxels_of(read_file(file, "GDCMImageIO"))
        except ImageError as error:
            raise ImageError(f"{file.name}: {error}") from error

    return lambda frame: decoded(frame.file)[frame.number]


def _slices(frames: list[Frame], places: np.ndarray, pixels: Callable[[Frame], np.ndarray]) -> np.ndarray:
    """At whole or fractional indices of the frames, read one after another."""
    voxels = np.empty(
        (len(places), *frames[0].size[::-1]), np.float32 if (places % 1).any() else pixels(frames[0]).dtype
    )
    for row, place in enumerate(places):
        below, share = pixels(frames[int(place)]), place % 1
        layer = below * (1 - share) + pixels(frames[int(place) + 1]) * share if share else below
        # Each slice has its own rescaling, and may need a wider type than the first.
        if voxels.dtype.kind != "f" and not np.can_cast(layer.dtype, voxels.dtype):
            voxels = voxels.astype(np.float32)
        voxels[row] = layer
    return voxels
