"""Everything that is learnt."""

from __future__ import annotations

from typing import cast

import torch
from torch import Tensor, nn

from .deepmaq.network import AgentNetwork
from .deepssm.network import ShapeNetwork
from .deepssm.shape_model import ShapeModel
from .settings import LEVELS, Architecture


class Networks(nn.Module):
    """DeepMaQ's network for each scale, DeepSSM's network, and the shape model that both refer to."""

    def __init__(self, architecture: Architecture, shape: ShapeModel, seed: int = 0) -> None:
        super().__init__()
        self.architecture, self.shape = architecture, shape
        with torch.random.fork_rng(devices=[]):
            torch.default_generator.manual_seed(seed)
            self.deepmaq = nn.ModuleList(AgentNetwork(architecture) for _ in LEVELS)
            self.deepssm = ShapeNetwork(architecture.landmarks, architecture.dims, len(shape.modes))
        self.eval()

    @property
    def agents(self) -> list[AgentNetwork]:
        return cast("list[AgentNetwork]", list(self.deepmaq))

    @property
    def device(self) -> torch.device:
        return self.shape.mean.device

    def move(self, device: torch.device) -> Networks:
        self.shape = self.shape.to(device)
        return self.to(device)

    def packed(self) -> dict[str, Tensor]:
        """The weights as a model file holds them: matrices in half precision."""
        return {name: tensor.half() if tensor.ndim > 1 else tensor for name, tensor in self.state_dict().items()}
