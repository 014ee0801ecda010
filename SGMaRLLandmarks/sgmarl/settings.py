"""What a model's networks look like, and how they are trained."""

from __future__ import annotations

import math
from dataclasses import asdict, dataclass, replace
from typing import Any

from .errors import SGMaRLError

LEVELS = COARSE, MIDDLE, FINE = range(3)
MAX_LANDMARKS = 500
# How each preset whose agents walk differs from the published method.
WALKING: dict[str, dict[str, Any]] = {
    "paper": {},
    "bellman": {"full_size": False, "history": 1, "resnet": False},
    "deepsaq": {"shared": False},
    "single-agent": {"shared": False, "history": 1, "power": 2, "whole_voxels": True, "resnet": False, "guided": False},
}
PRESETS = ("fast", *WALKING)


@dataclass(frozen=True)
class Walking:
    """Agents that step along the axes by free Q-values. The defaults are the published method.

    Attributes:
        moves: An agent's budget of steps in one round, shared evenly between the scales.
        full_size: The published network and patches, not the small ones of `fast`.
        history: Patches in a state.
        shared: One network for all agents (DeepMaQ), not one each (DeepSaQ).
        power: Of the distance whose drop is the reward.
        whole_voxels: A step is exactly one voxel of its scale, and the finest scale is the scan itself.
        resnet: DeepSSM is the published ResNet-18, not the network of `fast`.
        guided: Whether there is a shape model.
    """

    moves: int
    full_size: bool = True
    history: int = 4
    shared: bool = True
    power: int = 1
    whole_voxels: bool = False
    resnet: bool = True
    guided: bool = True


@dataclass(frozen=True)
class Architecture:
    """Fixed when training starts, and stored with the model.

    Attributes:
        steps: Millimetres between a patch's samples, coarse to fine. Also the length of an agent's step.
        patch: Samples along a patch's side.
        standardise: Whether the networks also see each patch scaled to its own contrast.
        context: Whether they also see the next coarser scale's patch, where there is one.
        keep_dark: As `intensity_window` takes it.
        widths: Channels of the convolutions.
        walkers: None for the agents of `fast`, which jump by a predicted offset.
    """

    dims: int
    landmarks: int
    steps: tuple[float, ...]
    patch: int
    standardise: bool
    hidden: int = 320
    context: bool = False
    keep_dark: bool = False
    widths: tuple[int, ...] = (32, 64, 96, 128)
    walkers: Walking | None = None

    @classmethod
    def derive(cls, dims: int, landmarks: int, extent: float, spacing: float, preset: str = "fast") -> Architecture:
        """Scales for a shape `extent` mm across, in images with voxels of `spacing` mm.

        A coarse patch spans the shape. A fine step is one voxel, or 0.7 of one in 2D, unless that would leave the
        scales too far apart for an agent to be handed from one to the next.
        """
        patch = 16 if dims == 3 else 40
        coarse = max(extent / patch, 2 * spacing)
        fine = max(spacing if dims == 3 else 0.7 * spacing, coarse / 11)
        steps = tuple(float(f"{step:.3g}") for step in (coarse, (coarse * fine) ** 0.5, fine))
        if preset == "fast":
            flat = cls(
                dims,
                landmarks,
                steps,
                patch,
                standardise=True,
                hidden=192,
                context=True,
                keep_dark=True,
                widths=(24, 48, 64, 96),
            )
            return flat if dims == 2 else cls(dims, landmarks, steps, patch, standardise=False)
        walkers = Walking(500 if dims == 3 else 200, **WALKING[preset])
        if walkers.whole_voxels:
            factor = max(2, round((coarse / spacing) ** 0.5))
            steps = (spacing * factor**2, spacing * factor, spacing)
        if walkers.full_size:
            patch = 30 if dims == 3 else 80
        return cls(dims, landmarks, steps, patch, standardise=False, keep_dark=dims == 2, walkers=walkers)

    @property
    def is_guided(self) -> bool:
        return self.walkers is None or self.walkers.guided

    def zooms(self, level: int) -> tuple[float, ...]:
        """The step of each patch that a scale's network sees, over that scale's own."""
        return (1.0, self.steps[level - 1] / self.steps[level]) if self.context and level != COARSE else (1.0,)

    def to_json(self) -> dict[str, Any]:
        """Without the options that are not used, because results name their model by a checksum of this."""
        unused = {
            key
            for key in ("context", "keep_dark", "widths", "walkers")
            if getattr(self, key) == getattr(Architecture, key)
        }
        return {key: value for key, value in asdict(self).items() if key not in unused}

    @classmethod
    def from_json(cls, data: dict[str, Any]) -> Architecture:
        walkers = Walking(**data["walkers"]) if "walkers" in data else None
        tuples = {key: tuple(value) for key, value in data.items() if isinstance(value, list)}
        return cls(**{**data, **tuples, "walkers": walkers})


@dataclass(frozen=True)
class Settings:
    """How to train. Tuples run coarse to fine, and their lengths are in steps of a 16-sample patch.

    Attributes:
        steps: Gradient steps, unless `minutes` is set.
        minutes: Wall-clock budget, validation included. The result then depends on the machine's speed.
        fine_step: Millimetres, for cases whose typical voxel says little, as when sharp and coarse scans are mixed.
        validation_share: Cases kept from the networks, to calibrate the radii.
        batch, noise, decay: Patches in a gradient step at each scale, the strength of the noise on them, and the
            weight decay. 0 leaves each to `for_dims`.
        fine_repeats: Batches that the fine scale of `fast` learns from in each step. 0 leaves it to `for_dims`.
        episode_every, shapes_every: Gradient steps between two episodes, and between two steps of DeepSSM.
        discount, freeze: γ, and the gradient steps between two updates of the frozen target, where agents walk.
        reach: Distance at which a landmark counts half in a patch's loss. Fitting far landmarks
            spends a small network on what it cannot see.
        start_spread: How far from its target an agent starts an episode.
        roaming: Share of agents that start anywhere in the scan, so that σ learns what elsewhere looks like.
        jitter: Degrees by which a patch is turned away from the shape's pose.
        any_orientation: Share of patches turned any way round.
        stretch, warp: Standard deviations of the affine and the smooth deformation.
        contrast: Standard deviation of the logarithm of the gain.
        cut: Share of patches that lose a half-space, as at the edge of a scan.
        contours: Runs of landmarks, by index, that only mark a line. A miss along the line counts little.
        cut_axis: An axis of the shape that scans usually end across. Most cuts then lie within about 25° of that.
    """

    preset: str = "fast"
    steps: int = 2600
    minutes: float | None = None
    seed: int = 0
    fine_step: float | None = None
    validation_share: float = 0.15
    batch: int = 0
    noise: float = 0.0
    decay: float = 0.0
    fine_repeats: int = 0
    learning_rate: float = 0.02
    replay: int = 30_000
    episode_every: int = 4
    shapes_every: int = 2
    discount: float = 0.9
    freeze: int = 250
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
    contrast: float = 0.17
    cut: float = 0.4
    cut_axis: int | None = None
    contours: tuple[tuple[int, ...], ...] = ()

    @classmethod
    def of(cls, preset: str, **given: Any) -> Settings:
        """A preset's settings, but for those that are given."""
        if preset in WALKING:
            published = {"replay": 100_000, "episode_every": 8, "shapes_every": 8}
            given = (
                published
                | {"learning_rate": 0.005, "roaming": (0.7, 0.05, 0.0), "start_spread": (2.0, 1.2, 1.0)}
                | given
            )
        return cls(preset, **given)

    def for_dims(self, dims: int) -> Settings:
        """With what the preset has for 2D or 3D scans, where it is not set."""
        full_size = self.preset in WALKING and Walking(0, **WALKING[self.preset]).full_size
        usual: dict[str, Any] = {"batch": (32 if dims == 3 else 48) if full_size else 192}
        # A run sees each 2D landmark far more often than a 3D one, and the contrast of soft tissue is low in X-rays.
        usual |= (
            {"noise": 0.008, "decay": 0.1} if dims == 2 and self.preset == "fast" else {"noise": 0.045, "decay": 0.01}
        )
        # In X-rays, the coarser scales are good enough long before the fine one is. Contours lean on all three.
        usual["fine_repeats"] = 2 if dims == 2 and not self.contours else 1
        return replace(self, **{key: value for key, value in usual.items() if not getattr(self, key)})

    def __post_init__(self) -> None:
        if self.preset not in PRESETS:
            raise SGMaRLError(f"There is no preset {self.preset!r}. Choose one of {', '.join(PRESETS)}.")
        if self.steps < 1:
            raise SGMaRLError(f"The number of steps must be at least 1, not {self.steps}.")
        if self.minutes is not None and not 0 < self.minutes < math.inf:
            raise SGMaRLError(f"The number of minutes must be above 0, not {self.minutes}.")
        if self.seed < 0:
            raise SGMaRLError(f"The seed must not be negative, as {self.seed} is.")
