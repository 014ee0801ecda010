"""Alg. 1: DeepMaQ and DeepSSM learn together, one step at a time."""

from __future__ import annotations

import torch
from torch import Tensor, nn

from .deepmaq.bellman import BellmanLearner
from .deepmaq.environment import Environment
from .deepmaq.likelihood import OffsetLearner
from .deepssm.correction import robust_pose
from .deepssm.library import Library, shape_loss, synthesise
from .deepssm.resnet import ShapeResNet, joint_loss, known_shapes, pretraining_loss
from .networks import Networks
from .optimiser import Optimiser
from .randomness import Random

SHAPE_BATCH = 48
LIBRARY = 600
JOINT_FROM = 0.25


class Trainer(nn.Module):
    """The whole state of a training run, so that its `state_dict` is a checkpoint."""

    def __init__(self, networks: Networks, environment: Environment) -> None:
        super().__init__()
        self.networks, self.environment, self.settings = networks, environment, environment.settings
        self.learner = (
            BellmanLearner(networks.q_networks, environment)
            if networks.architecture.walkers
            else OffsetLearner(networks.agents, environment)
        )
        self.library = Library(LIBRARY, networks.shape)
        self.shape_optimiser = Optimiser(networks.deepssm, orthogonal=not isinstance(networks.deepssm, ShapeResNet))
        self.to(networks.device)

    def _random(self, step: int) -> Random:
        """A generator for each step, so that a resumed run draws what an unbroken one would."""
        return Random((self.settings.seed * 1_000_003 + step) % 2**63, self.networks.device)

    def prepare(self, steps: int) -> None:
        """Fill the replay memory, and pre-train DeepSSM on `steps` batches of known shapes."""
        random = self._random(-1)
        self.learner.warm_up(random)
        for step in range(steps):
            self._teach_shapes(self._rate(step / steps), random, joint=False)

    def step(self, step: int, progress: float) -> Tensor:
        """Play, replay and correct once. Returns the fine agents' training error, in mm.

        Args:
            progress: Share of the training that is done, from 0 to 1.
        """
        random, settings, environment = self._random(step), self.settings, self.environment
        if step % settings.episode_every == 0:
            first, last = settings.epsilon
            epsilon = max(last, first + (last - first) * progress / JOINT_FROM)
            scan = environment.order[step // settings.episode_every % len(environment)]
            points, sigmas = self.learner.play(scan, epsilon, random)
            self.library.add(points, sigmas, environment.labelled[scan].expand_as(points))
        error = self.learner.learn(step, self._rate(progress), random)
        if progress >= JOINT_FROM and step % settings.shapes_every == 0:
            self._teach_shapes(self._rate(progress) / 4, random, joint=True)
        return error

    def _rate(self, progress: float) -> float:
        """A short warm-up, a plateau, and a linear decay to nothing."""
        return self.settings.learning_rate * max(0.0, min(0.05 + progress / 0.02, 1.0, (1 - progress) / 0.7))

    def _teach_shapes(self, rate: float, random: Random, joint: bool) -> None:
        """One step on samples of the shape model and, if `joint`, on the agents' answers too."""
        if not self.networks.architecture.is_guided:
            return
        shape, network = self.networks.shape, self.networks.deepssm.train()
        answers = self.library.sample(SHAPE_BATCH // 3, random) if joint else []
        if not isinstance(network, ShapeResNet):
            columns = synthesise(shape, self.networks.architecture.steps, SHAPE_BATCH, random)
            if joint:
                columns = [torch.cat(pair) for pair in zip(columns, answers, strict=True)]
            loss = shape_loss(shape, network, *columns)
        elif joint:
            points, sigmas, _ = answers
            aligned = robust_pose(shape, points.nan_to_num(), sigmas.where(points.isfinite(), 1e6)).undo(points)
            loss = joint_loss(
                shape, network, torch.cat([aligned, known_shapes(shape, network, SHAPE_BATCH, random)[0]])
            )
        else:
            loss = pretraining_loss(shape, network, SHAPE_BATCH, random)
        self.shape_optimiser.descend(loss, rate)
        network.eval()
