"""Alg. 1: DeepMaQ and DeepSSM learn together, one step at a time."""

from __future__ import annotations

import torch
from torch import Tensor, nn

from .deepmaq.environment import Environment
from .deepmaq.objectives import offset_loss
from .deepmaq.replay import Replay
from .deepssm.library import Library, shape_loss, synthesise
from .networks import Networks
from .optimiser import Optimiser
from .randomness import Random
from .settings import FINE, LEVELS

SHAPE_BATCH = 48
LIBRARY = 600
JOINT_FROM = 0.25


class Trainer(nn.Module):
    """The whole state of a training run, so that its `state_dict` is a checkpoint."""

    def __init__(self, networks: Networks, environment: Environment) -> None:
        super().__init__()
        self.networks, self.environment, self.settings = networks, environment, environment.settings
        architecture = networks.architecture
        capacity = max(self.settings.replay, 4 * len(environment) * architecture.landmarks)
        self.replays = [Replay(capacity, architecture.dims) for _ in LEVELS]
        self.optimisers = [Optimiser(network) for network in networks.agents]
        self.parts = nn.ModuleList([*self.replays, *self.optimisers])
        self.library, self.shape_optimiser = Library(LIBRARY, networks.shape), Optimiser(networks.deepssm)
        self.to(networks.device)

    def _random(self, step: int) -> Random:
        """A generator for each step, so that a resumed run draws what an unbroken one would."""
        return Random((self.settings.seed * 1_000_003 + step) % 2**63, self.networks.device)

    def prepare(self, steps: int) -> None:
        """Fill the replay memory with starting states, and pre-train DeepSSM on `steps` batches of known shapes."""
        random = self._random(-1)
        for level, replay in zip(LEVELS, self.replays, strict=True):
            for scan in list(range(len(self.environment))) * 4:
                starts = self.environment.starts(level, scan, random)
                self._remember(replay, scan, starts[starts.isfinite().all(1)])
        for step in range(steps):
            self._teach_shapes(self._rate(step / steps), random, real=False)

    def step(self, step: int, progress: float) -> Tensor:
        """Play, replay and correct once. Returns the fine agents' miss on their nearest landmarks, in mm.

        Args:
            progress: Share of the training that is done, from 0 to 1.
        """
        random, settings, environment = self._random(step), self.settings, self.environment
        if step % settings.episode_every == 0:
            first, last = settings.epsilon
            epsilon = max(last, first + (last - first) * progress / JOINT_FROM)
            scan = step // settings.episode_every % len(environment)
            episode = environment.play(self.networks.agents, scan, epsilon, random)
            for replay, visited in zip(self.replays, episode.visited, strict=True):
                self._remember(replay, scan, visited)
            self.library.add(episode.points, episode.sigmas, environment.labelled[scan].expand_as(episode.points))

        for level, network in zip(LEVELS, self.networks.agents, strict=True):
            scans, positions = self.replays[level].sample(settings.batch, random)
            batch = environment.batch(level, scans, positions, random)
            offsets, sigmas = network.train()(batch.values, batch.inside)
            network.eval()
            loss = offset_loss(offsets, sigmas, batch.targets, settings.reach[level] * environment.unit)
            self.optimisers[level].descend(loss, self._rate(progress))

        if progress >= JOINT_FROM and step % 2 == 0:
            self._teach_shapes(self._rate(progress) / 4, random, real=True)
        nearest = batch.targets.norm(dim=2).nan_to_num(torch.inf).argmin(1, keepdim=True)
        misses = (offsets.detach() - batch.targets).norm(dim=2).gather(1, nearest)
        return misses.nanmedian() * self.networks.architecture.steps[FINE]

    def _rate(self, progress: float) -> float:
        """A short warm-up, a plateau, and a linear decay to nothing."""
        return self.settings.learning_rate * max(0.0, min(0.05 + progress / 0.02, 1.0, (1 - progress) / 0.7))

    def _teach_shapes(self, rate: float, random: Random, real: bool) -> None:
        shape = self.networks.shape
        columns = synthesise(shape, self.networks.architecture.steps, SHAPE_BATCH, random)
        if real:
            columns = [
                torch.cat(pair) for pair in zip(columns, self.library.sample(SHAPE_BATCH // 3, random), strict=True)
            ]
        self.shape_optimiser.descend(shape_loss(shape, self.networks.deepssm, *columns), rate)

    @staticmethod
    def _remember(replay: Replay, scan: int, positions: Tensor) -> None:
        replay.add(torch.full((len(positions),), scan, device=positions.device), positions)
