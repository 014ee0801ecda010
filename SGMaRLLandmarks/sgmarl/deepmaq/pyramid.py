"""A scan at the agents' scales, with intensities that do not depend on the scanner's units."""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np
import torch

from ..errors import ImageError
from ..image import Image
from ..padding import scanned_values

SLAB_VOXELS = 1 << 20
BRIGHTEST = 2.0
# Room for augmentation to darken a patch without clipping it.
DARK_MARGIN = 0.06


def intensity_window(voxels: np.ndarray, keep_dark: bool = False) -> tuple[float, float]:
    """The values that become 0 and 1: the background, and the bright end of the foreground.

    Taking the bright end from the foreground alone keeps it steady however much air surrounds the subject.

    Args:
        keep_dark: Start below the darkest value instead. An X-ray's soft tissue may be darker than its background.
    """
    values = scanned_values(voxels)[0]
    if not values.size or values.min() == values.max():
        raise ImageError("The scan is blank: it has the same value throughout.")
    # Metal must not become the foreground.
    capped = np.minimum(values, np.quantile(values[values > values.min()], 0.99))
    threshold = capped.mean()
    for _ in range(8):
        threshold = (capped[capped < threshold].mean() + capped[capped >= threshold].mean()) / 2
    bright = float(np.quantile(capped[capped >= threshold], 0.95))
    if keep_dark:
        return float(values.min() - DARK_MARGIN * (bright - values.min())), bright
    return float(np.quantile(capped[capped < threshold], 0.25)), bright


def shrinkage(image: Image, step: float) -> np.ndarray:
    """(dims,) voxels along (i, j, k) that `shrink` makes one."""
    return np.clip(np.floor(step / image.spacing + 0.25), 1, image.size // 2).astype(int)


def shrink(image: Image, step: float, window: tuple[float, float] = (0.0, 1.0)) -> Image:
    """Window the image and average it down to voxels of about `step` mm.

    Works slab by slab, so that a large scan is never held as floats.
    """
    factors = shrinkage(image, step)
    kernel = [int(factor) for factor in factors[::-1]]
    result = torch.empty([math.ceil(size / factor) for size, factor in zip(image.voxels.shape, kernel, strict=True)])
    rows = max(1, SLAB_VOXELS // (image.voxels[0].size * kernel[0]))
    for row in range(0, len(result), rows):
        slab = torch.from_numpy(image.voxels[row * kernel[0] : (row + rows) * kernel[0]].astype(np.float32))
        if image.voxels.dtype.kind == "f":
            slab.nan_to_num_(window[0])
        slab.clamp_(window[0], window[0] + BRIGHTEST * (window[1] - window[0]))
        for axis, factor in enumerate(kernel):
            slab = _average(slab.movedim(axis, 0), factor).movedim(0, axis)
        result[row : row + rows] = slab.sub_(window[0]).div_(window[1] - window[0])
    return Image(result.numpy(), image.axes * factors, image.to_world((factors - 1) / 2), image.height, image.coverage)


def _average(values: torch.Tensor, factor: int) -> torch.Tensor:
    """Mean of each `factor` rows, the last few included. Several times as fast as torch's pooling in 3D."""
    if factor == 1:
        return values
    total = values[::factor].clone()
    for offset in range(1, factor):
        part = values[offset::factor]
        total[: len(part)] += part
    total[-1] *= factor / ((len(values) - 1) % factor + 1)
    return total.div_(factor)


def build_pyramid(image: Image, steps: Sequence[float], keep_dark: bool = False) -> list[Image]:
    """One float image for each step, coarse to fine."""
    levels = [shrink(image, steps[-1], intensity_window(image.voxels, keep_dark))]
    for step in steps[-2::-1]:
        levels.insert(0, shrink(levels[0], step))
    return levels
