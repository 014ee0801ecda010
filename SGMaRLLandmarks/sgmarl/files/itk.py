"""Between SimpleITK and our own image."""

from __future__ import annotations

import math
from pathlib import Path
from typing import Any

import numpy as np
import SimpleITK as sitk

from ..errors import ImageError
from ..image import Image, to_grey
from .integrity import is_whole

MAX_VOXELS = 2**32
UNREADABLE = "It cannot be read as an image. It is damaged, cut short or in an unknown format."


def read_file(path: Path) -> sitk.Image:
    reader = sitk.ImageFileReader()
    reader.SetFileName(str(path))
    try:
        reader.ReadImageInformation()
        if math.prod(reader.GetSize()) > MAX_VOXELS:
            raise ImageError(f"Its size, {reader.GetSize()}, is over the limit of {MAX_VOXELS:,} voxels.")
        if not is_whole(path, reader):
            raise ImageError(UNREADABLE)
        return reader.Execute()
    except RuntimeError as error:
        raise ImageError(UNREADABLE) from error


class _Voxels:
    """Lends a SimpleITK image's buffer to numpy, and keeps the image alive for as long as the array is."""

    def __init__(self, image: sitk.Image) -> None:
        self.image = image
        self.__array_interface__: dict[str, Any] = sitk.GetArrayViewFromImage(image).__array_interface__


def from_simpleitk(image: sitk.Image) -> Image:
    """The same voxels, not copied unless they are colours."""
    dims = image.GetDimension()
    if math.prod(image.GetSize()[3:]) > 1:
        raise ImageError(
            f"It is a series of {math.prod(image.GetSize()[3:])} volumes. Save the one that you want by itself."
        )
    voxels = np.asarray(_Voxels(image))
    if voxels.ndim > dims:
        voxels = to_grey(voxels)
    axes = np.reshape(image.GetDirection(), (dims, dims)) * image.GetSpacing()
    return Image.from_grid(voxels.reshape(voxels.shape[-3:]), axes[:3, :3], np.array(image.GetOrigin()[:3]))


def to_simpleitk(image: Image) -> sitk.Image:
    result = sitk.GetImageFromArray(image.voxels)
    result.SetSpacing(image.spacing.tolist())
    result.SetOrigin(image.origin.tolist())
    result.SetDirection((image.axes / image.spacing).ravel().tolist())
    return result
