"""NIfTI, with the header as ITK reads it, so that a scan lies where Slicer shows it.

The voxels are read here. ITK turns NaN into 0, which in a CT is water, reads a cut-off file without an error, and needs
twice the memory.
"""

from __future__ import annotations

import gzip
import zlib
from pathlib import Path

import numpy as np
import SimpleITK as sitk

from ..errors import ImageError
from ..image import Image, to_grey
from ..landmarks import flip_ras_lps
from .itk import UNREADABLE, grid_of, read_header

SUFFIXES = (".nii.gz", ".nii")
TYPES = {2: "u1", 4: "i2", 8: "i4", 16: "f4", 64: "f8", 128: "u1", 256: "i1", 512: "u2", 768: "u4", 1024: "i8"}
TYPES |= {1280: "u8", 2304: "u1"}
COLOURS = (128, 2304)
MILLIMETRES = {1: 1e3, 3: 1e-3}
CHUNK_BYTES = 1 << 22


def read_nifti(path: Path) -> tuple[Image, bool]:
    """The image, and whether its header states a spacing."""
    header = read_header(path)
    kind, sform, qform, units = (_field(header, key) for key in ("datatype", "sform_code", "qform_code", "xyzt_units"))
    if kind not in TYPES:
        raise ImageError("Its voxels are complex or very long numbers, which are not intensities.")
    axes, origin = grid_of(header)
    if sform and len(axes) == 3:
        rows = np.array([header.GetMetaData(f"srow_{axis}").split() for axis in "xyz"], float)
        columns = flip_ras_lps(rows.T) * MILLIMETRES.get(int(units) & 7, 1)
        products = columns[:3] @ columns[:3].T
        # Only an sform can hold a shear, or sizes other than `pixdim`.
        if (
            products.diagonal().all()
            and np.abs(products / np.outer(*[header.GetSpacing()[:3]] * 2) - np.eye(3)).max() > 1e-3
        ):
            axes, origin = columns[:3].T, columns[3]
    voxels = _voxels(path, header, np.dtype(TYPES[int(kind)]))
    shape, channels = header.GetSize()[:3][::-1], header.GetNumberOfComponents()
    voxels = (
        voxels.reshape(*shape, channels) if kind in COLOURS else np.moveaxis(voxels.reshape(channels, *shape), 0, -1)
    )
    image = Image.from_grid(to_grey(voxels), axes, origin)
    return image, bool(sform or qform or (image.spacing != 1).any())


def _field(header: sitk.ImageFileReader, key: str) -> float:
    return float(header.GetMetaData(key))


def _voxels(path: Path, header: sitk.ImageFileReader, stored: np.dtype) -> np.ndarray:
    slope, intercept = np.nan_to_num([_field(header, "scl_slope"), _field(header, "scl_inter")]).tolist()
    scaled = slope != 0 and (slope, intercept) != (1, 0)
    count = int(np.prod(header.GetSize(), dtype=np.int64)) * header.GetNumberOfComponents()
    voxels = np.empty(count, np.float32 if scaled and stored != np.float64 else stored)
    try:
        with path.open("rb") as raw:
            file = gzip.GzipFile(fileobj=raw) if raw.peek(2).startswith(b"\x1f\x8b") else raw
            # The header begins with its own length, which tells the order of the bytes.
            stored = stored.newbyteorder("<" if int.from_bytes(file.read(4), "little") < 1000 else ">")
            file.seek(int(_field(header, "vox_offset")))
            for part in np.array_split(voxels, max(1, voxels.nbytes // CHUNK_BYTES)):
                values = np.frombuffer(file.read(part.size * stored.itemsize), stored, part.size)
                part[:] = values * slope + intercept if scaled else values
            # A compressed file's checksum is tried only at its end.
            file.read(1)
    except (OSError, EOFError, ValueError, zlib.error) as error:
        raise ImageError(UNREADABLE) from error
    return voxels
