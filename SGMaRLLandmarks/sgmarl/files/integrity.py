"""Whether an image file is all there. ITK reads a cut-off NIfTI, JPEG or TIFF without any error."""

from __future__ import annotations

import gzip
import math
import warnings
import zlib
from pathlib import Path

import PIL.Image
import PIL.ImageSequence
import SimpleITK as sitk


def is_whole(path: Path, header: sitk.ImageFileReader) -> bool:
    name = path.name.lower()
    try:
        if name.endswith((".nii", ".nii.gz")):
            needed = (
                float(header.GetMetaData("vox_offset"))
                + math.prod(header.GetSize()) * int(header.GetMetaData("bitpix")) // 8
            )
            with (gzip.open if name.endswith(".gz") else open)(path, "rb") as file:
                return sum(map(len, iter(lambda: file.read(1 << 22), b""))) >= needed
        if name.endswith((".jpg", ".jpeg", ".tif", ".tiff")):
            with warnings.catch_warnings(), PIL.Image.open(path) as picture:
                # Pillow only warns of a TIFF whose later pages are missing.
                warnings.filterwarnings("error", "Truncated|Corrupt EXIF")
                for frame in PIL.ImageSequence.Iterator(picture):
                    frame.load()
    except (PIL.UnidentifiedImageError, PIL.Image.DecompressionBombError):
        return True  # A pixel type or size that only ITK reads.
    except (OSError, EOFError, zlib.error, SyntaxError, TypeError, UserWarning):
        return False
    return True
