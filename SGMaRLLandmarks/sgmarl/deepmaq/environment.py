"""The labelled scans that agents train in: episodes to play, and batches to learn from."""

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from ..deepssm.shape_model import ShapeModel
from ..image import Image
from ..randomness import Random
from ..settings import COARSE, FINE, LEVELS, Architecture, Settings
from .augmentation import Warp, random_cut, vary_appearance
from .network import AgentNetwork
from .objectives import has_arrived, step_actions
from .patches import Level, before_planes, field_of_view
from .pyramid import build_pyramid, intensity_window
from .view import View
from .votes import Votes, consensus

ROAMING_PLACES = 512


class Batch(NamedTuple):
    """Patches as `View.cut` gives them, with the targets and the absent landmarks that `offset_loss` takes."""

    values: Tensor
    inside: Tensor
    targets: Tensor
    absent: Tensor


class Episode(NamedTuple):
    """One scan, played at every scale.

    Attributes:
        visited: For each scale, the (states, dims) positions of the active agents, in LPS mm.
        points, sigmas: (scales, landmarks, dims) consensus after each scale.
    """

    visited: list[Tensor]
    points: Tensor
    sigmas: Tensor


def bright_places(image: Image, count: int) -> np.ndarray:
    """(count, dims) LPS positions spread evenly over the windowed image's intensity, so few fall in empty air."""
    mass = np.cumsum(np.minimum(image.voxels.ravel(), 0.5) + 0.002, dtype=np.float64)
    picks = np.searchsorted(mass, (np.arange(count) + 0.5) / count * mass[-1])
    return image.to_world(np.stack(np.unravel_index(picks, image.voxels.shape)[::-1], 1))


class Environment:
    """The training scans at every scale, with their targets.

    Args:
        scans: Each image with its (landmarks, dims) points in LPS mm, NaN where not labelled.
        absences: (scans, landmarks, dims) as `TrainingSet` has them.
    """

    def __init__(
        self,
        scans: Iterable[tuple[Image, np.ndarray]],
        shape: ShapeModel,
        architecture: Architecture,
        settings: Settings,
        device: torch.device,
        absences: np.ndarray | None = None,
    ) -> None:
        self.shape, self.architecture, self.device = shape, architecture, device
        self.settings = settings.for_dims(architecture.dims)
        self.unit = architecture.patch / 16
        pyramids, fields, places, labelled, sought, targets = [], [], [], [], [], []
        for index, (image, points) in enumerate(scans):
            labelled.append(points)
            if absences is not None:
                points = np.where(np.isfinite(points), points, absences[index])
            pyramid = build_pyramid(image, architecture.steps, intensity_window(image.voxels, architecture.keep_dark))
            pyramid[FINE] = self._around(pyramid[FINE], points)
            pyramids.append(pyramid)
            fields.append(field_of_view(image))
            places.append(bright_places(pyramid[COARSE], ROAMING_PLACES))
            sought.append(points)
            targets.append(np.where(image.contains(points)[:, None], points, np.nan))
        self.levels = [Level([pyramid[level] for pyramid in pyramids], fields, device) for level in LEVELS]
        self.views = [View(self.levels, level, architecture, device) for level in LEVELS]
        self.places, self.labelled, shapes, self.targets = (
            torch.tensor(np.array(rows), dtype=torch.float32, device=device)
            for rows in (places, labelled, sought, targets)
        )
        # Neighbouring scans are often one subject's slices, and a short run gets through only some of them.
        self.order = np.random.default_rng(settings.seed).permutation(len(targets)).tolist()
        self.absent = (shapes.isfinite() & ~self.labelled.isfinite()).all(-1)
        self.poses = shape.poses_of(shapes)
        self.frames = shape.patch_frame(self.poses)
        neighbours = np.tile(np.arange(architecture.landmarks), (2, 1))
        for line in settings.contours:
            neighbours[:, list(line[1:-1])] = line[:-2], line[2:]
        self.neighbours = torch.tensor(neighbours, device=device)

    def __len__(self) -> int:
        return len(self.targets)

    def _around(self, image: Image, points: np.ndarray) -> Image:
        """Only what fine patches near the landmarks can see, since the fine scale takes most of the memory."""
        indices = image.to_index(points)
        margin = self.architecture.patch * self.architecture.steps[FINE] / image.spacing
        part = image.crop(np.nanmin(indices, 0) - margin, np.nanmax(indices, 0) + margin + 1)
        return Image(part.voxels.copy(), part.axes, part.origin)

    def tangents(self, points: Tensor) -> Tensor | None:
        """Unit vectors along the contours at (n, landmarks, dims) points, zero off them. None without contours."""
        if not self.settings.contours:
            return None
        before, after = self.neighbours
        return torch.nn.functional.normalize((points[:, after] - points[:, before]).nan_to_num(), dim=2)

    def starts(self, level: int, scan: int, random: Random) -> Tensor:
        """(landmarks, dims) random first positions. NaN for an agent whose target is absent."""
        targets = self.targets[scan]
        count, dims = targets.shape
        spread = self.settings.start_spread[level] * self.unit * self.architecture.steps[level]
        near = targets + random.normal(count, dims) * random.uniform(count, 1, low=0.3, high=1.7) * spread
        roaming = random.chance(self.settings.roaming[level], count, 1) & targets.isfinite()
        return torch.where(roaming, self.places[scan, random.integers(ROAMING_PLACES, count)], near)

    @torch.no_grad()
    def play(self, networks: Sequence[AgentNetwork], scan: int, epsilon: float, random: Random) -> Episode:
        """Let the agents navigate ε-greedily, in half of the episodes with part of the scan cut off.

        An agent whose target is absent or cut off is passive: it takes no action and leaves no state. So is one that
        has arrived. The greedy action is a jump by the predicted offset, which earns the whole remaining reward.
        """
        dims = self.architecture.dims
        normal = random.directions(dims)
        depths = self.targets[scan] @ normal
        edge = torch.where(random.chance(0.5), depths.nanquantile(random.uniform(low=0.3)), math.inf)
        visited, fused = [], []
        ballots: list[Votes] = []
        for level, network in zip(LEVELS, networks, strict=True):
            frame = self.frames[scan] @ random.turns(1, dims, self.settings.jitter[level] / 2)[0]
            frame = frame * self.architecture.steps[level]
            agents = (depths <= edge).nonzero()[:, 0]
            positions = self.starts(level, scan, random)[agents]
            states, ballots = [positions], ballots[-self.settings.moves :]
            for _ in range(self.settings.moves):
                scans, frames = torch.full_like(agents, scan), frame.expand(len(agents), -1, -1)
                values, inside = self.views[level].cut(scans, positions, frames)
                inside &= before_planes(self.views[level].offsets, normal @ frames, edge - positions @ normal)
                offsets, sigmas = network(values, inside)
                ballots.append(Votes.cast(positions, frames, offsets, sigmas))
                greedy = offsets[torch.arange(len(agents), device=self.device), agents]
                exploring = random.chance(epsilon, len(agents))
                steps = step_actions(dims, self.device)[random.integers(2 * dims, len(agents))] * self.unit
                positions = positions + torch.where(exploring[:, None], steps, greedy) @ frame.T
                positions = positions - self.levels[level].overshoot(scans, positions[:, None])[:, 0]
                states.append(positions)
                active = exploring | ~has_arrived(greedy)
                agents, positions = agents[active], positions[active]
                if not len(agents):
                    break
            visited.append(torch.cat(states))
            fused.append(consensus(ballots, self.poses.rotation[scan]))
        points, sigmas = zip(*fused, strict=True)
        return Episode(visited, torch.stack(points), torch.stack(sigmas))

    def batch(self, level: int, scans: Tensor, positions: Tensor, random: Random) -> Batch:
        """Augmented patches for replayed states: (n,) scans and (n, dims) positions in LPS mm."""
        settings, patch, step = self.settings, self.architecture.patch, self.architecture.steps[level]
        count, dims = positions.shape
        centres = positions + random.normal(count, dims) * 0.7 * self.unit * step
        frames, targets, absent = self.frames[scans] * step, self.targets[scans], self.absent[scans]
        if self.shape.symmetry is not None:
            mirrored = random.chance(0.5, count, 1, 1)
            frames = torch.where(mirrored, frames @ self.shape.symmetry.reflection, frames)
            targets = torch.where(mirrored, self.shape.symmetry.swap(targets), targets)
            absent = torch.where(mirrored[:, 0], absent[:, self.shape.symmetry.partners], absent)
        anyhow = random.chance(settings.any_orientation[level], count, 1, 1)
        turns = torch.where(anyhow, random.orientations(count, dims), random.turns(count, dims, settings.jitter[level]))
        zoom = torch.eye(dims, device=self.device) * (1 + 1.3 * settings.stretch * random.normal(count, 1, 1))
        frames = frames @ turns @ (zoom + settings.stretch * random.normal(count, dims, dims))
        warp = Warp.draw(count, dims, patch, settings.warp, random)

        view = self.views[level]
        values, inside = view.cut(scans, centres, frames, warp.apply(view.lattice))
        values = vary_appearance(values, dims, patch, settings.contrast, settings.noise, random)
        across = None if settings.cut_axis is None else turns[:, settings.cut_axis]
        inside &= random_cut(view.offsets, count, patch, settings.cut, random, across)
        inside &= random_cut(view.offsets, count, patch * view.zooms[-1], settings.cut / 4 * len(view.zooms), random)
        # Some scans are blanked beyond their field of view, so that the edge lies inside the image.
        values *= random_cut(view.offsets, count, patch, settings.cut / 5, random)
        offsets = torch.linalg.inv_ex(frames).inverse @ (targets - centres[:, None]).mT
        return Batch(values, inside, warp.undo(offsets).mT, absent)
