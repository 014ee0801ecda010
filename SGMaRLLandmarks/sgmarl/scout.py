"""One scan as the trained agents see it."""

from __future__ import annotations

import torch
from torch import Tensor

from .deepmaq.environment import bright_places
from .deepmaq.patches import Level, field_of_view
from .deepmaq.pyramid import build_pyramid
from .deepmaq.view import View
from .deepmaq.votes import Votes
from .device import repeatable
from .image import Image
from .networks import Networks
from .settings import COARSE, FINE, LEVELS


class Scout:
    """Answers, for any place and orientation in a scan, where the landmarks seem to be from there."""

    def __init__(self, networks: Networks, image: Image) -> None:
        self.networks, self.device = networks, networks.device
        self.pyramid = build_pyramid(image, networks.architecture.steps, networks.architecture.keep_dark)
        self.levels = [Level([level], [field_of_view(image)], self.device) for level in self.pyramid]
        self.views = [View(self.levels, level, networks.architecture, self.device) for level in LEVELS]

    def places(self, count: int) -> Tensor:
        """(count, dims) positions worth a first look, in LPS mm."""
        return torch.tensor(bright_places(self.pyramid[COARSE], count), dtype=torch.float32, device=self.device)

    def overshoot(self, points: Tensor) -> Tensor:
        """Millimetres by which (..., dims) points lie beyond the scan's edge. Exactly 0 inside."""
        first = torch.zeros(1, dtype=torch.long, device=self.device)
        return self.levels[FINE].overshoot(first, points.reshape(1, -1, points.shape[-1])).view(points.shape)

    def look(self, level: int, centres: Tensor, frames: Tensor) -> Votes:
        """Vote from (n, dims) centres in LPS mm, facing as the ([n,] dims, dims) `patch_frame`s say."""
        architecture = self.networks.architecture
        frames = frames.expand(len(centres), -1, -1) * architecture.steps[level]
        scans = torch.zeros(len(centres), dtype=torch.long, device=self.device)
        with repeatable():
            answer = self.networks.agents[level](*self.views[level].cut(scans, centres, frames))
        return Votes.cast(centres, frames, *answer)
