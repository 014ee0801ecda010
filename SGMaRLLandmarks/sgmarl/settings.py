"""What a model's networks look like, and how they are trained."""

from __future__ import annotations

import math
from dataclasses import dataclass

from .errors import SGMaRLError

LEVELS = COARSE, MIDDLE, FINE = range(3)
MAX_LANDMARKS = 500


@dataclass(frozen=True)
class Architecture:
    """Fixed when training starts, and stored with the model.

    Attributes:
        steps: Millimetres between a patch's samples, coarse to fine. Also the length of an agent's step.
        patch: Samples along a patch's side.
        standardise: Whether the networks also see each patch scaled to its own contrast.
    """

    dims: int
    landmarks: int
    steps: tuple[float, ...]
    patch: int
    standardise: bool
    hidden: int = 320

    @classmethod
    def derive(cls, dims: int, landmarks: int, extent: float, spacing: float) -> Architecture:
        """Scales for a shape `extent` mm across, in images with voxels of `spacing` mm.

        A coarse patch spans the shape. A fine step is one voxel, unless that would leave the scales too far apart
        for an agent to be handed from one to the next.
        """
        patch = 16 if dims == 3 else 40
        coarse = max(extent / patch, 2 * spacing)
        fine = max(spacing, coarse / 11)
        steps = tuple(float(f"{step:.3g}") for step in (coarse, (coarse * fine) ** 0.5, fine))
        return cls(dims, landmarks, steps, patch, standardise=dims == 2)


@dataclass(frozen=True)
class Settings:
    """The `fast` preset. Tuples run coarse to fine, and their lengths are in steps of a 16-sample patch.

    Attributes:
        steps: Gradient steps, unless `minutes` is set.
        minutes: Wall-clock budget, validation included. The result then depends on the machine's speed.
        fine_step: Millimetres, for cases whose typical voxel says little, as when sharp and coarse scans are mixed.
        validation_share: Cases kept from the networks, to calibrate the radii.
        reach: Distance at which a landmark counts half in a patch's loss. Fitting far landmarks
            spends a small network on what it cannot see.
        start_spread: How far from its target an agent starts an episode.
        roaming: Share of agents that start anywhere in the scan, so that σ learns what elsewhere looks like.
        jitter: Degrees by which a patch is turned away from the shape's pose.
        any_orientation: Share of patches turned any way round.
        stretch, warp: Standard deviations of the affine and the smooth deformation.
        cut: Share of patches that lose a half-space, as at the edge of a scan.
        cut_axis: An axis of the shape that scans usually end across. Most cuts then lie within about 25° of that.
    """

    steps: int = 2600
    minutes: float | None = None
    seed: int = 0
    fine_step: float | None = None
    validation_share: float = 0.15
    batch: int = 192
    learning_rate: float = 0.02
    replay: int = 30_000
    episode_every: int = 4
    moves: int = 2
    epsilon: tuple[float, float] = (1.0, 0.1)
    pretraining_share: float = 0.4
    reach: tuple[float, ...] = (12.0, 5.0, 3.0)
    start_spread: tuple[float, ...] = (2.5, 1.8, 1.5)
    roaming: tuple[float, ...] = (0.4, 0.15, 0.05)
    jitter: tuple[float, ...] = (30.0, 14.0, 8.0)
    any_orientation: tuple[float, ...] = (0.3, 0.06, 0.02)
    stretch: float = 0.05
    warp: float = 0.25
    cut: float = 0.4
    cut_axis: int | None = None

    def __post_init__(self) -> None:
        if self.steps < 1:
            raise SGMaRLError(f"The number of steps must be at least 1, not {self.steps}.")
        if self.minutes is not None and not 0 < self.minutes < math.inf:
            raise SGMaRLError(f"The number of minutes must be above 0, not {self.minutes}.")
        if self.seed < 0:
            raise SGMaRLError(f"The seed must not be negative, as {self.seed} is.")
