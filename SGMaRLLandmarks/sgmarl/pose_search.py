"""Where the anatomy is and which way it faces, before any agent sets out."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

import torch
from torch import Tensor

from .geometry import Pose, fit_pose
from .randomness import Random
from .scout import Scout
from .settings import COARSE, MIDDLE

WITNESSES, NEAREST = 12, 4
MAX_SCALE = 1.5


class Effort(NamedTuple):
    """How many probes set out, and how many poses are left after each of their looks."""

    probes: int
    survivors: tuple[int, ...]


# Enough for a scan that shows most of the anatomy, by the number of dimensions.
GLANCES = {2: Effort(16, (3, 1)), 3: Effort(48, (8, 3, 1))}
THOROUGH = Effort(384, (64, 32, 16, 12))
UTMOST = Effort(1536, (256, 128, 64, 48))


def search_pose(scout: Scout, effort: Effort, level: int) -> Iterator[Pose]:
    """Thin many random probes down to one pose. Yields the best so far after each look.

    Each probe's patch, at the scale `level`, suggests a pose. Turning the patch into that pose, and centring it on the
    landmarks inside the scan, sharpens a right suggestion and leaves a wrong one vague.
    """
    shape = scout.networks.shape
    centres = scout.places(effort.probes)
    frames = Random(0).orientations(len(centres), centres.shape[1]).to(scout.device)
    if shape.upright:
        # A small part of the anatomy is hard to recognise from a random angle, and most scans are nearly upright.
        frames[::3] = Random(1).turns(len(frames[::3]), centres.shape[1], 15).to(scout.device)
    for survivors in effort.survivors:
        votes = scout.look(level, centres, frames)
        variances = votes.sigmas.square().sum(-1)
        log_sigmas = (votes.sigmas / frames.norm(dim=1)[:, None]).log().mean(2)
        if level == COARSE:
            poses, vagueness = (
                fit_pose(shape.mean, votes.points, 1 / variances, MAX_SCALE * shape.leeway),
                log_sigmas.mean(1),
            )
        else:
            # A smaller patch knows only its nearest landmarks.
            poses = fit_pose(shape.mean, votes.points, variances**-1.5, MAX_SCALE * shape.leeway)
            vagueness = log_sigmas.sort(1).values[:, :NEAREST].mean(1)
        order = _distinct_first(poses.apply(shape.mean), vagueness, 0.2 * shape.size)[:survivors]
        poses = Pose(*(part[order] for part in poses))
        points = poses.apply(shape.mean)
        appeal = (
            -scout.overshoot(points).norm(dim=-1) / (0.1 * shape.size) if level == COARSE else -4 * log_sigmas[order]
        )
        centres, frames = (appeal.softmax(1)[..., None] * points).sum(1), shape.patch_frame(poses)
        centres = centres - scout.overshoot(centres)
        yield Pose(*(part[0] for part in poses))
    if len(centres) > 1:
        best = _doubt(scout, poses).argmin(0, keepdim=True)
        yield Pose(*(part[best][0] for part in poses))


def _distinct_first(shapes: Tensor, vagueness: Tensor, gap: float) -> Tensor:
    """Indices from sharp to vague, but with near copies of a sharper shape last, lest one mistake fill the field."""
    flat = (shapes - shapes[0].mean(0)).flatten(1)
    alike = torch.cdist(flat, flat) < gap * shapes.shape[1] ** 0.5
    copies = (alike & (vagueness[None] < vagueness[:, None])).any(1)
    return (vagueness + 100 * copies).argsort(stable=True)


def _doubt(scout: Scout, poses: Pose) -> Tensor:
    """How badly the middle scale recognises each pose's landmarks. The coarse scale is too easily fooled by a cut."""
    points = poses.apply(scout.networks.shape.mean)
    count, landmarks, dims = points.shape
    shuffle = Random(0).uniform(landmarks).to(scout.device) * 1e-3
    witnesses = (scout.overshoot(points).norm(dim=-1) + shuffle).argsort(dim=1, stable=True)[:, :WITNESSES]
    expected = points.gather(1, witnesses[..., None].expand(-1, -1, dims)).flatten(0, 1)
    frames = scout.networks.shape.patch_frame(poses).repeat_interleave(witnesses.shape[1], 0)
    votes = scout.look(MIDDLE, expected - scout.overshoot(expected), frames)
    own = torch.arange(len(expected), device=scout.device), witnesses.flatten()
    misses = votes.sigmas[own].square().sum(1) + 0.1 * (votes.points[own] - expected).square().sum(1)
    return (misses / frames.norm(dim=1)[:, 0].square()).log().view(count, -1).mean(1)
