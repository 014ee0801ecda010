"""Rotations and similarity transforms, batched, in 2D and 3D."""

from __future__ import annotations

from typing import NamedTuple

import torch
from torch import Tensor


class Pose(NamedTuple):
    """A similarity transform from the shape model's frame to LPS mm. Never a reflection.

    Attributes:
        rotation: (..., dims, dims).
        scale: (..., 1, 1).
        shift: (..., 1, dims) in mm.
    """

    rotation: Tensor
    scale: Tensor
    shift: Tensor

    @property
    def frame(self) -> Tensor:
        """(..., dims, dims). Column i is one model millimetre along the model's axis i."""
        return self.rotation * self.scale

    def apply(self, points: Tensor) -> Tensor:
        return points @ self.frame.mT + self.shift

    def undo(self, points: Tensor) -> Tensor:
        return (points - self.shift) @ self.rotation / self.scale


def fit_pose(source: Tensor, target: Tensor, weights: Tensor, max_scale: float = 2.0) -> Pose:
    """Weighted Procrustes: the pose that takes `source` closest to `target`.

    Args:
        source, target: (..., points, dims). A target of weight 0 may be NaN.
        weights: (..., points).
        max_scale: The scale stays within this factor of 1.
    """
    share = (weights / weights.sum(-1, keepdim=True).clamp(min=1e-30))[..., None]
    target = target.nan_to_num()
    source_centre, target_centre = (share * source).sum(-2, keepdim=True), (share * target).sum(-2, keepdim=True)
    source = source - source_centre
    covariance = (share * (target - target_centre)).mT @ source
    u, _, vh = torch.linalg.svd(covariance)
    u = torch.cat([u[..., :-1], u[..., -1:] * torch.linalg.det(u @ vh).sign()[..., None, None]], -1)
    rotation = u @ vh
    spread = (share * source.square()).sum((-2, -1), keepdim=True).clamp(min=1e-12)
    scale = ((rotation * covariance).sum((-2, -1), keepdim=True) / spread).clamp(1 / max_scale, max_scale)
    return Pose(rotation, scale, target_centre - source_centre @ (rotation * scale).mT)


def rotation_from_vector(vectors: Tensor, dims: int) -> Tensor:
    """(n, dims, dims) rotations from (n, 3) rotation vectors in radians. 2D turns by the last component."""
    if dims == 2:
        vectors = torch.nn.functional.pad(vectors[:, 2:], (2, 0))
    identity = torch.eye(3, device=vectors.device)
    cross = torch.linalg.cross(identity[None], vectors[:, None])
    angle = vectors.norm(dim=1).clamp(min=1e-6)[:, None, None]
    return (identity + angle.sin() / angle * cross + (1 - angle.cos()) / angle**2 * cross @ cross)[:, :dims, :dims]
