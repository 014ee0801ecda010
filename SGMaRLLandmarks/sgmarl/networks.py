"""Everything that is learnt."""

from __future__ import annotations

from typing import cast

import torch
from torch import Tensor, nn

from .deepmaq.network import AgentNetwork
from .deepmaq.q_network import QNetwork
from .deepssm.correction import Correction, correct
from .deepssm.network import ShapeNetwork
from .deepssm.resnet import ShapeResNet, replace_strays
from .deepssm.shape_model import ShapeModel
from .settings import LEVELS, Architecture


class Networks(nn.Module):
    """DeepMaQ's network for each scale, DeepSSM's network, and the shape model that both refer to."""

    def __init__(self, architecture: Architecture, shape: ShapeModel, seed: int = 0) -> None:
        super().__init__()
        self.architecture, self.shape = architecture, shape
        with torch.random.fork_rng(devices=[]):
            torch.default_generator.manual_seed(seed)
            walkers, dims, modes = architecture.walkers, architecture.dims, len(shape.modes)
            copies = range(1 if not walkers or walkers.shared else architecture.landmarks)
            self.deepmaq = nn.ModuleList(
                nn.ModuleList(QNetwork(architecture) for _ in copies) if walkers else AgentNetwork(architecture, level)
                for level in LEVELS
            )
            self.deepssm = (
                ShapeResNet(dims, modes)
                if walkers and walkers.resnet
                else ShapeNetwork(architecture.landmarks, dims, modes)
            )
        self.eval()

    @property
    def agents(self) -> list[AgentNetwork]:
        return cast("list[AgentNetwork]", list(self.deepmaq))

    @property
    def q_networks(self) -> list[list[QNetwork]]:
        """In place of `agents`, where they walk: for each scale, the shared network or every agent's own."""
        return [list(scale) for scale in cast("list[list[QNetwork]]", self.deepmaq)]

    def correct(self, points: Tensor, sigmas: Tensor, with_network: bool, pinned: Tensor | None = None) -> Correction:
        """DeepSSM's answer to the agents' (landmarks, dims) points, in LPS mm, and their σ."""
        if not self.architecture.is_guided:
            return Correction(points, sigmas.norm(dim=1), torch.zeros_like(points[:, 0]))
        if not with_network:
            return correct(self.shape, None, points, sigmas, pinned)
        if isinstance(self.deepssm, ShapeResNet):
            return replace_strays(self.shape, self.deepssm, points, sigmas)
        return correct(self.shape, self.deepssm, points, sigmas, pinned)

    @property
    def device(self) -> torch.device:
        return self.shape.mean.device

    def move(self, device: torch.device) -> Networks:
        self.shape = self.shape.to(device)
        return self.to(device)

    def packed(self) -> dict[str, Tensor]:
        """The weights as a model file holds them: matrices in half precision."""
        return {name: tensor.half() if tensor.ndim > 1 else tensor for name, tensor in self.state_dict().items()}
