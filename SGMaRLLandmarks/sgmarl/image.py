"""A scan and where it lies, in LPS millimetres."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from .errors import ImageError


@dataclass(frozen=True, eq=False)
class Image:
    """Voxels on any affine grid: flipped, oblique or sheared.

    Attributes:
        voxels: (k, j, i), or (j, i) in 2D, of any real type. Never written to.
        axes: (dims, dims). Column n is one step along index n of (i, j, k), in LPS mm.
        origin: (dims,) centre of the first voxel, in LPS mm.
        height: S coordinate of a 2D image's plane, in mm.
        coverage: Flags of what was scanned, on a coarser grid, if that is not every voxel.
    """

    voxels: np.ndarray
    axes: np.ndarray
    origin: np.ndarray
    height: float = 0.0
    coverage: Image | None = None

    def __post_init__(self) -> None:
        if self.dims not in (2, 3) or min(self.voxels.shape) < 2:
            raise ImageError(f"An image of size {self.voxels.shape[::-1]} is neither a picture nor a volume.")
        if self.voxels.dtype.kind not in "biuf":
            raise ImageError(f"The voxels are of type {self.voxels.dtype}, which is not an intensity.")
        if not np.isfinite([*self.axes.flat, *self.origin]).all() or np.linalg.matrix_rank(self.axes) < self.dims:
            raise ImageError(f"The image's spacing or direction is unusable: {self.axes.tolist()}.")

    @classmethod
    def from_grid(cls, voxels: np.ndarray, axes: np.ndarray, origin: np.ndarray) -> Image:
        """Like the constructor, but a volume of one slice becomes a 2D image."""
        if voxels.ndim != 3 or len(voxels) > 1:
            return cls(voxels, axes, origin)
        if np.abs(axes[2, :2]).max() > 1e-4 * np.abs(axes[:2, :2]).max():
            raise ImageError("The image is a single slice outside the axial plane. A 2D image must lie in that plane.")
        return cls(voxels[0], axes[:2, :2], origin[:2], float(origin[2]))

    @property
    def dims(self) -> int:
        return self.voxels.ndim

    @property
    def size(self) -> np.ndarray:
        """(dims,) voxels along (i, j, k)."""
        return np.array(self.voxels.shape[::-1])

    @property
    def spacing(self) -> np.ndarray:
        """(dims,) mm between voxels along (i, j, k)."""
        return np.linalg.norm(self.axes, axis=0)

    def to_index(self, points: np.ndarray) -> np.ndarray:
        """(..., dims) LPS mm to continuous (i, j, k)."""
        return (points - self.origin) @ np.linalg.inv(self.axes).T

    def to_world(self, indices: np.ndarray) -> np.ndarray:
        """(..., dims) continuous (i, j, k) to LPS mm."""
        return indices @ self.axes.T + self.origin

    def contains(self, points: np.ndarray) -> np.ndarray:
        """Which of the (..., dims) points lie in a voxel that was scanned. False for NaN."""
        indices = self.to_index(points)
        inside = ((indices >= -0.5) & (indices <= self.size - 0.5)).all(-1)
        if self.coverage is None:
            return inside
        nearest = np.nan_to_num(self.coverage.to_index(points)).round().clip(0, self.coverage.size - 1).astype(int)
        return inside & self.coverage.voxels[tuple(np.moveaxis(nearest, -1, 0)[::-1])]

    def crop(self, start: np.ndarray, stop: np.ndarray) -> Image:
        """The voxels from (i, j, k) `start` up to but without `stop`, still in place. Shares memory."""
        start = np.clip(start, 0, self.size - 2).astype(int)
        stop = np.clip(stop, start + 2, self.size).astype(int)
        window = tuple(slice(a, b) for a, b in zip(start[::-1], stop[::-1], strict=True))
        return Image(self.voxels[window], self.axes, self.to_world(start), self.height, self.coverage)

    def cut_off(self, points: np.ndarray, share: float, side: int) -> Image:
        """Crop one side so that about `share` of the (n, dims) points end up outside.

        Args:
            side: 0 and 1 are the low and high end of i, 2 and 3 of j, 4 and 5 of k.
        """
        axis, high = divmod(side, 2)
        edge = np.nanquantile(self.to_index(points)[:, axis], 1 - share if high else share)
        bounds = np.stack([np.zeros(self.dims), self.size])
        bounds[high, axis] = np.round(edge + 0.5)
        return self.crop(*bounds)


def to_grey(voxels: np.ndarray) -> np.ndarray:
    """Drop the last axis of grey, grey and alpha, RGB or RGBA voxels."""
    if voxels.shape[-1] > 4:
        raise ImageError(f"It has {voxels.shape[-1]} values in each voxel. Save the one that you want by itself.")
    return voxels[..., 0] if voxels.shape[-1] < 3 else voxels[..., :3].mean(-1, dtype=np.float32)
