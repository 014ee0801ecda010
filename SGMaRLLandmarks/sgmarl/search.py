"""Alg. 2: agents navigate, DeepSSM corrects, and the two take turns."""

from __future__ import annotations

from collections.abc import Generator
from dataclasses import dataclass
from typing import Literal, TypeVar

import numpy as np
import torch
from torch import Tensor

from .deepssm.correction import robust_pose
from .image import Image
from .navigation import Voters, Walkers
from .networks import Networks
from .scout import Scout
from .settings import COARSE, FINE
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


@torch.no_grad()
def search(
    networks: Networks,
    image: Image,
    mode: Mode = "deepssm",
    effort: int = 1,
    start: int = COARSE,
    guess: np.ndarray | None = None,
) -> Generator[Step, None, Estimate]:
    """Find the landmarks, yielding after every batch of patches. Nothing in it depends on the clock.

    Args:
        mode: "least-squares" leaves out DeepSSM's network. "off" moves no point by the shape, which then only
            turns the patches and judges the result.
        effort: How many times the usual number of poses to try.
        start: The first scale. The middle one recognises a small part of the anatomy, on which the coarse one fails.
        guess: (landmarks, dims) points in LPS mm to set out from, in place of a search for the pose.
    """
    shape, height = networks.shape, image.height
    agents = (Walkers if networks.architecture.walkers else Voters)(Scout(networks, image), effort, start)
    centre = np.tile(image.to_world((image.size - 1) / 2), (len(shape.mean), 1))
    yield Step(centre if guess is None else guess, "pose", 0.1, height)
    for done in agents.set_out(
        None if guess is None else torch.tensor(guess, dtype=torch.float32, device=networks.device)
    ):
        yield Step(_to_numpy(agents.points), "pose", 0.1 + 0.4 * done, height)

    for index, level in enumerate(agents.rounds):
        for done in agents.navigate(level):
            yield Step(_to_numpy(agents.points), "navigate", 0.5 + 0.5 * (index + done) / len(agents.rounds), height)
        points, spreads = agents.points, agents.sigmas.norm(dim=1)
        correction = networks.correct(points, agents.sigmas, with_network=mode != "least-squares")
        if mode != "off":
            points, spreads = correction.points, correction.spreads
            yield Step(_to_numpy(points), "correct", 0.5 + 0.5 * (index + 1) / len(agents.rounds), height)
        if agents.settle(points):
            break

    final = _to_numpy(points)
    return Estimate(
        final,
        _to_numpy(spreads),
        _to_numpy(agents.vagueness),
        _to_numpy(correction.astray) > 0.5,
        image.contains(final),
        float(robust_pose(shape, points, agents.sigmas).scale) if networks.architecture.is_guided else 1.0,
        shape.leeway,
    )


@torch.no_grad()
def doubts(networks: Networks, image: Image, points: np.ndarray) -> np.ndarray:
    """(landmarks,) each fine agent's σ of its own landmark, in steps, seen from these (landmarks, dims) points."""
    places = torch.tensor(points, dtype=torch.float32, device=networks.device)
    frame = networks.shape.patch_frame(robust_pose(networks.shape, places, torch.zeros_like(places)))
    sigmas = Scout(networks, image).look(FINE, places, frame).sigmas.norm(dim=2).diagonal()
    return _to_numpy(sigmas / frame[:, 0].norm()) / networks.architecture.steps[FINE]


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
