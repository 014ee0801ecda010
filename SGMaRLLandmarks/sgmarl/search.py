"""Alg. 2: agents navigate, DeepSSM corrects, and the two take turns."""

from __future__ import annotations

from collections.abc import Generator, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Literal, TypeVar

import numpy as np
import torch
from torch import Tensor

from .deepssm.correction import robust_pose
from .device import is_queued
from .navigation import Navigation, Voters, Walkers
from .networks import Networks
from .pose_search import THOROUGH, Effort
from .scout import Scout
from .settings import COARSE, FINE, LEVELS
from .trails import Step

Mode = Literal["deepssm", "least-squares", "off"]
MODES: tuple[Mode, ...] = ("deepssm", "least-squares", "off")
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
        leeway: The shape model's.
    """

    points: np.ndarray
    spreads: np.ndarray
    vagueness: np.ndarray
    astray: np.ndarray
    inside: np.ndarray
    scale: float = 1.0
    leeway: float = 1.0


def modes_of(networks: Networks) -> tuple[Mode, ...]:
    """The corrections that these networks offer, the default first."""
    if networks.architecture.walkers:
        return ("deepssm", "off") if networks.architecture.is_guided else ("off",)
    return MODES


@torch.inference_mode()
def search(
    scout: Scout,
    mode: Mode = "deepssm",
    effort: Effort = THOROUGH,
    start: int = COARSE,
    guess: np.ndarray | None = None,
    pins: np.ndarray | None = None,
    outlines: bool = False,
) -> Generator[Step, None, Estimate]:
    """Find the landmarks, yielding after every batch of patches. Nothing in it depends on the clock.

    Args:
        mode: "least-squares" leaves out DeepSSM's network. "off" moves no point by the shape, which then only
            turns the patches and judges the result.
        effort: How many poses to try.
        start: The first scale. The middle one recognises a small part of the anatomy, on which the coarse one fails.
        guess: (landmarks, dims) points in LPS mm to set out from, in place of a search for the pose.
        pins: (landmarks, dims) points in LPS mm that do not move, and NaN for those that are free.
        outlines: Whether the landmarks only mark contours. Their σ includes sliding along those, which the shape would
            take for doubt. So at the fine scale it moves only the points that are outside the scan. Faint
            outlines are also worth a second look, in the mirror.
    """
    networks, image, shape, height = scout.networks, scout.image, scout.networks.shape, scout.image.height
    to_tensor = partial(torch.tensor, dtype=torch.float32, device=networks.device)
    pins = np.full(shape.mean.shape, np.nan) if pins is None else pins
    kind = Walkers if networks.architecture.walkers else Voters
    agents = kind(scout, effort, start, to_tensor(pins), outlines)
    centre = np.tile(image.to_world((image.size - 1) / 2), (len(shape.mean), 1))
    yield Step(centre if guess is None else guess, "pose", 0.1, height)
    for done, points in _watch(agents, agents.set_out(None if guess is None else to_tensor(guess))):
        yield Step(_to_numpy(points), "pose", 0.1 + 0.4 * done, height)

    for index, level in enumerate(agents.rounds):
        if not agents.prepare(level):
            continue
        for done, points in _watch(agents, agents.navigate(level)):
            yield Step(_to_numpy(points), "navigate", 0.5 + 0.5 * (index + done) / len(agents.rounds), height)
        points, spreads = agents.points, agents.sigmas.norm(dim=1)
        correction = networks.correct(points, agents.sigmas, mode != "least-squares", agents.pinned)
        if mode != "off":
            stays = (scout.overshoot(points) == 0).all(1) & (outlines and level == FINE)
            points = agents.held(torch.where(stays[:, None], points, correction.points))
            spreads = torch.where(stays, spreads, correction.spreads)
            yield Step(_to_numpy(points), "correct", 0.5 + 0.5 * (index + 1) / len(agents.rounds), height)
        agents.settle(points, correction.pose)

    final, free = np.where(np.isnan(pins), _to_numpy(points), pins), np.isnan(pins).any(1)
    return Estimate(
        final,
        _to_numpy(spreads),
        _to_numpy(agents.vagueness) * free,
        (_to_numpy(correction.astray) > 0.5) & free,
        image.contains(final),
        float(correction.pose.scale) if correction.pose else 1.0,
        shape.leeway,
    )


def _watch(agents: Navigation, moves: Iterator[float]) -> Iterable[tuple[float, Tensor]]:
    """Each move's progress and points. A GPU is given all of the moves before it is asked for the first."""
    moments = ((done, agents.points.clone()) for done in moves)
    return list(moments) if is_queued(agents.scout.device) else moments


@torch.inference_mode()
def doubts(scout: Scout, shapes: Sequence[np.ndarray]) -> np.ndarray:
    """(shapes, scales, landmarks) each agent's σ of its own landmark, in steps, seen from (landmarks, dims) points."""
    networks, steps, rows = scout.networks, scout.networks.architecture.steps, []
    for points in shapes:
        places = torch.tensor(points, dtype=torch.float32, device=networks.device)
        scout.focus(places)
        frame = networks.shape.patch_frame(robust_pose(networks.shape, places, torch.zeros_like(places)))
        sigmas = [scout.look(level, places, frame).sigmas.norm(dim=2).diagonal() / steps[level] for level in LEVELS]
        rows.append(_to_numpy(torch.stack(sigmas) / frame[:, 0].norm()))
    return np.array(rows)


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
    return tensor.to("cpu", torch.float64, copy=True).numpy()
