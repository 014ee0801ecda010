"""Alg. 2: agents navigate, DeepSSM corrects, and the two take turns from coarse to fine."""

from __future__ import annotations

from collections.abc import Generator
from dataclasses import dataclass
from typing import Literal, TypeVar

import numpy as np
import torch
from torch import Tensor

from .deepmaq.objectives import has_arrived
from .deepmaq.votes import Votes, consensus
from .deepssm.correction import correct, robust_pose
from .image import Image
from .networks import Networks
from .pose_search import SURVIVORS, search_pose
from .scout import Scout
from .settings import COARSE, FINE, MIDDLE
from .trails import Step

Mode = Literal["deepssm", "least-squares", "off"]
MODES: tuple[Mode, ...] = ("deepssm", "least-squares", "off")
ROUNDS = (COARSE, MIDDLE, MIDDLE, FINE, FINE)
MOVES = 3
Result = TypeVar("Result")


@dataclass(frozen=True, eq=False)
class Estimate:
    """Where the search ended, before calibration. One row for each landmark.

    Attributes:
        points: In LPS mm.
        spreads: Root-mean-square error that the networks expect, in mm.
        vagueness: The sharpest fine vote's σ, in mm. Large where the image does not look like the landmark.
        astray: Whether the agent ended somewhere that the shape rules out.
        inside: Whether the point is in the scan.
        scale: Size of the whole, relative to the mean shape.
    """

    points: np.ndarray
    spreads: np.ndarray
    vagueness: np.ndarray
    astray: np.ndarray
    inside: np.ndarray
    scale: float = 1.0


@torch.no_grad()
def search(
    networks: Networks, image: Image, mode: Mode = "deepssm", effort: int = 1, start: int = COARSE
) -> Generator[Step, None, Estimate]:
    """Find the landmarks, yielding after every batch of patches. Nothing in it depends on the clock.

    Args:
        mode: "least-squares" leaves out DeepSSM's network. "off" moves no point by the shape, which then only
            turns the patches and judges the result.
        effort: How many times the usual number of poses to try.
        start: The first scale. The middle one recognises a small part of the anatomy, on which the coarse one fails.
    """
    shape, scout = networks.shape, Scout(networks, image)
    yield Step(np.tile(image.to_world((image.size - 1) / 2), (len(shape.mean), 1)), "pose", 0.1, image.height)
    for index, pose in enumerate(search_pose(scout, effort, start)):
        points = pose.apply(shape.mean)
        yield Step(_to_numpy(points), "pose", 0.1 + 0.4 * (index + 1) / (len(SURVIVORS) + 1), image.height)

    ballots: dict[int, Votes] = {}
    for index, level in enumerate(ROUNDS):
        if level < start:
            continue
        progress = 0.5 + 0.5 * index / len(ROUNDS)
        step = networks.architecture.steps[level]
        # An agent whose target is out of sight is passive, and is carried by the others' votes.
        beyond = scout.overshoot(points).norm(dim=1)
        voters = (beyond <= beyond.min() + step * networks.architecture.patch / 2).nonzero()[:, 0]
        active = torch.arange(len(voters), device=voters.device)
        for move in range(MOVES):
            starts = points[voters[active]]
            votes = scout.look(level, starts - scout.overshoot(starts), pose.frame)
            if move == 0:
                ballots[level] = votes
            else:
                ballots[level].points[active], ballots[level].sigmas[active] = votes
            points, sigmas = consensus([ballots[key] for key in ballots if key >= level - 1], pose.rotation)
            yield Step(
                _to_numpy(points), "navigate", progress + 0.5 * (move + 1) / (MOVES + 1) / len(ROUNDS), image.height
            )
            active = active[~has_arrived((points[voters[active]] - starts) @ pose.rotation / step)]
            if not len(active):
                break

        correction = correct(shape, None if mode == "least-squares" else networks.deepssm, points, sigmas)
        spreads = sigmas.norm(dim=1)
        if mode != "off":
            points, spreads = correction.points, correction.spreads
            yield Step(_to_numpy(points), "correct", progress + 0.5 / len(ROUNDS), image.height)
        pose = robust_pose(shape, points, sigmas)

    final = _to_numpy(points)
    vagueness = ballots[FINE].sigmas.norm(dim=2).amin(0)
    return Estimate(
        final,
        _to_numpy(spreads),
        _to_numpy(vagueness),
        _to_numpy(correction.astray) > 0.5,
        image.contains(final),
        float(pose.scale),
    )


def finish(steps: Generator[Step, None, Result], trail: list[Step] | None = None) -> Result:
    """Run a search to its end, adding its steps to `trail` if there is one."""
    while True:
        try:
            step = next(steps)
        except StopIteration as end:
            return end.value
        if trail is not None:
            trail.append(step)


def _to_numpy(tensor: Tensor) -> np.ndarray:
    return tensor.cpu().double().numpy()
