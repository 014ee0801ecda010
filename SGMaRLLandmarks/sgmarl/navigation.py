"""The agents' half of Alg. 2, for both kinds of agent: those that jump and vote, and those that walk."""

from __future__ import annotations

from collections.abc import Iterator

import torch
from torch import Tensor

from .deepmaq.objectives import has_arrived
from .deepmaq.q_network import action_table, observe
from .deepmaq.votes import Votes, consensus
from .deepmaq.walk import walk
from .deepssm.correction import robust_pose
from .device import is_queued
from .geometry import Pose, fit_pose
from .pose_search import MAX_SCALE, Effort, search_pose
from .randomness import Random
from .scout import Scout
from .settings import COARSE, FINE, LEVELS, MIDDLE

ROUNDS = (COARSE, MIDDLE, MIDDLE, FINE, FINE)
MOVES = 3
# Every coarse patch shows all of the anatomy, so about this many agents speak for the rest.
COARSE_VOTERS = 8
# The σ, in mm, of a vote that was not cast.
SILENT = 1e9
STEPS_SHOWN = 8
# A pinned point's σ, in fine steps, and the share of the shape's size by which a pose may miss the pins.
PIN_SIGMA, PIN_MISS = 0.5, 0.35


class Navigation:
    """All agents in one scan. `set_out` and `navigate` yield the share of their work that is done, as they go.

    Args:
        pins: (landmarks, dims) in LPS mm: where a person has put a point, and otherwise NaN.
        outlines: As `search` takes it.

    Attributes:
        points, sigmas: (landmarks, dims) where the agents are, in LPS mm, and their σ along the shape's axes.
        vagueness: (landmarks,) in mm. Large where the image does not look like the landmark.
        rounds: The scale at which each round of Alg. 2 begins.
    """

    points: Tensor
    sigmas: Tensor
    vagueness: Tensor
    rounds: tuple[int, ...]

    def __init__(self, scout: Scout, effort: Effort, start: int, pins: Tensor, outlines: bool = False) -> None:
        self.outlines = outlines
        self.pins, self.pinned = pins, pins.isfinite().all(1)
        self.pin_count = int(self.pinned.sum())
        self.scout, self.effort, self.start = scout, effort, start
        self.shape, self.architecture = scout.networks.shape, scout.networks.architecture

    def held(self, points: Tensor) -> Tensor:
        """The (landmarks, dims) points, with the pinned ones back on their pins."""
        return torch.where(self.pinned[:, None], self.pins, points)

    def _arrive(self, points: Tensor, sigmas: Tensor) -> None:
        self.points = self.held(points)
        self.sigmas = sigmas.masked_fill(self.pinned[:, None], PIN_SIGMA * self.architecture.steps[FINE])

    def set_out(self, guess: Tensor | None) -> Iterator[float]:
        """Choose the first positions, unless they are given."""
        raise NotImplementedError

    def prepare(self, level: int) -> bool:
        """Get ready for a round. Returns whether it would change anything."""
        raise NotImplementedError

    def navigate(self, level: int) -> Iterator[float]:
        """One round."""
        raise NotImplementedError

    def settle(self, points: Tensor, pose: Pose | None) -> None:
        """Take the corrected points, and their pose if there is a shape model."""
        raise NotImplementedError


class Voters(Navigation):
    """The `fast` agents: a search for the pose, and then a few jumps a round, from coarse to fine."""

    def set_out(self, guess: Tensor | None) -> Iterator[float]:
        self.rounds = tuple(level for level in ROUNDS if level >= self.start)
        self.ballots: dict[int, Votes] = {}
        if guess is not None:
            self.points, self.pose = guess, robust_pose(self.shape, guess, torch.zeros_like(guess))
            return
        for index, pose in enumerate(search_pose(self.scout, self.effort, self.start)):
            self.pose = self._agreeing(pose)
            self.points = self.held(self.pose.apply(self.shape.mean))
            yield (index + 1) / (len(self.effort.survivors) + 1)

    def _agreeing(self, pose: Pose) -> Pose:
        """The pins' own pose instead, if they are enough to tell one and this is another."""
        if self.pin_count < self.architecture.dims:
            return pose
        agrees = (pose.apply(self.shape.mean) - self.pins).norm(dim=1).nanmedian() <= PIN_MISS * self.shape.size
        theirs = fit_pose(self.shape.mean, self.pins, self.pinned.float(), MAX_SCALE * self.shape.leeway)
        return Pose(*(torch.where(agrees, *parts) for parts in zip(pose, theirs, strict=True)))

    def prepare(self, level: int) -> bool:
        """At the middle scale, agents that have all come to rest have nothing more to learn."""
        if level == FINE:
            self.scout.focus(self.points)
        return level != MIDDLE or level not in self.ballots or not self._rest(self.points, level).all()

    def _rest(self, points: Tensor, level: int) -> Tensor:
        """Flags of the agents that are still where they last looked from."""
        return has_arrived((points - self.outlooks) @ self.pose.rotation / self.architecture.steps[level])

    def navigate(self, level: int) -> Iterator[float]:
        scout, pose, step = self.scout, self.pose, self.architecture.steps[level]
        look = scout.look_twice if self.outlines and level != COARSE else scout.look
        speakers = slice(None, None, max(1, len(self.points) // COARSE_VOTERS) if level == COARSE else 1)
        starts = self.points[speakers]
        # An agent whose target is out of sight is passive, and is carried by the others' votes.
        beyond = scout.overshoot(starts).norm(dim=1)
        active = beyond <= beyond.min() + step * self.architecture.patch / 2
        self.outlooks, silence = torch.full_like(starts, torch.nan), self.points.expand(len(starts), -1, -1)
        self.ballots[level] = ballot = Votes(silence.clone(), torch.full_like(silence, SILENT))
        for move in range(MOVES):
            # A GPU looks for all in less time than it takes to ask it which are active.
            rows = slice(None) if is_queued(scout.device) else active.nonzero()[:, 0]
            if not len(centres := starts[rows]):
                break
            votes = look(level, centres - scout.overshoot(centres), self.shape.patch_frame(pose))
            for old, new in zip(ballot, votes, strict=True):
                old[rows] = torch.where(active[rows, None, None], new, old[rows])
            self._arrive(*consensus([self.ballots[key] for key in self.ballots if key >= level - 1], pose.rotation))
            yield (move + 1) / (MOVES + 1)
            self.outlooks, starts = torch.where(active[:, None], starts, self.outlooks), self.points[speakers]
            active = active & ~self._rest(starts, level)
        self.vagueness = ballot.sigmas.norm(dim=2).amin(0)

    def settle(self, points: Tensor, pose: Pose | None) -> None:
        self.points, self.pose = points, pose or self.pose


class Walkers(Navigation):
    """The published agents: from random places, step by step through every scale, until each oscillates."""

    def set_out(self, guess: Tensor | None) -> Iterator[float]:
        self.rounds = (COARSE, *[MIDDLE] * (len(ROUNDS) - 1))
        places = self.scout.places(512)
        starts = places[Random(1).integers(len(places), len(self.shape.mean)).to(places.device)]
        self.points = self.before = starts if guess is None else guess
        self.done = False
        yield 1.0

    def prepare(self, level: int) -> bool:
        return not self.done

    def navigate(self, level: int) -> Iterator[float]:
        networks, architecture = self.scout.networks.q_networks, self.architecture
        settings = networks[0][0].walkers
        scans = torch.zeros(len(self.points), dtype=torch.long, device=self.points.device)
        expected = torch.zeros_like(self.points[:, 0])
        budget = settings.moves // len(LEVELS)

        def policy(agents: Tensor, trails: Tensor) -> Tensor:
            states = observe(images, scans[agents], trails, step, architecture.patch)
            expected[agents], actions = action_table(networks[scale], states, agents).max(1)
            return actions

        for scale in LEVELS[level:]:
            if scale == FINE:
                self.scout.focus(self.points)
            images, step = self.scout.levels[scale], architecture.steps[scale]
            starts = self.points - self.scout.overshoot(self.points)
            self.points = starts.clone()
            for index, move in enumerate(walk(policy, images, scans, starts, step, settings.history, budget)):
                self.points[move.walkers] = move.trails[:, -1]
                if index % STEPS_SHOWN == 0:
                    yield (scale + index / budget) / len(LEVELS)
        yield 0.99
        # The value of a state is the reward that is still to come, so it is low only at the target.
        self.vagueness = step * (1 + expected.abs() ** (1 / settings.power))
        self._arrive(self.points, (self.vagueness[:, None] / architecture.dims**0.5).expand_as(self.points))

    def settle(self, points: Tensor, pose: Pose | None) -> None:
        """Done when the shape has moved no point, or has left the agents where the last round did."""
        tolerance = self.architecture.steps[FINE]
        self.done = min(float((points - other).norm(dim=1).max()) for other in (self.points, self.before)) <= tolerance
        self.points = self.before = points
