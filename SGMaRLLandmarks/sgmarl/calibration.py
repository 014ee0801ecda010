"""From the networks' own uncertainty to a status and a 90% radius, by way of cases they never trained on."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np

from .landmarks import FOUND, INFERRED, UNCERTAIN
from .search import Estimate

COVERAGE = 0.9
VAGUE = 2.0
WIDE = 2.0
WIDEST_SHARE = 0.15
LEAST_SEEN = 0.2
MAX_SCALE = 1.7
# Shares of the points inside the scan that must be seen. Each further try is another chance for a look-alike.
AT_FIRST, ON_RETRY, AT_A_GLANCE = 1 / 3, 1 / 2, 3 / 4
FEWEST_POINTS = 10


class Radius(NamedTuple):
    """A radius is `factor * hypot(spread, weight * excuse)`, with an excuse that the networks cannot foresee."""

    factor: float = 1.0
    weight: float = 0.0

    def __call__(self, spreads: np.ndarray, excuses: np.ndarray) -> np.ndarray:
        return self.factor * np.hypot(spreads, self.weight * excuses)

    @classmethod
    def fit(cls, errors: np.ndarray, spreads: np.ndarray, excuses: np.ndarray) -> Radius:
        """Split conformal calibration, at the weight that gives the lowest quantile loss."""

        def conformal(weight: float) -> Radius:
            scores = errors / cls(1.0, weight)(spreads, excuses)
            return cls(float(np.quantile(scores, min(1.0, COVERAGE * (1 + 1 / len(scores))), method="higher")), weight)

        def loss(radius: Radius) -> float:
            excess = errors - radius(spreads, excuses)
            return float(np.maximum(COVERAGE * excess, (COVERAGE - 1) * excess).mean())

        even = float(np.median(spreads) / max(np.median(excuses), 1e-9))
        return min((conformal(share * even) for share in (0.0, 0.5, 1.0, 2.0)), key=loss)


UNCALIBRATED = Radius()


@dataclass(frozen=True)
class Calibration:
    """What held-out cases showed.

    Attributes:
        typical_vagueness: Each landmark's median `Estimate.vagueness`, in mm.
        widest: The largest radius, in mm, of a point that counts as found: twice the usual one, and never so large
            a part of the anatomy that a barely trained model could pass its guesses off as findings.
        seen: For points that an agent sees. Their excuse is a constant, such as the labels' own scatter.
        unseen: For points that rest on the shape. Their excuse is the distance to the nearest seen point.
        least_seen: Share of the landmarks that must be seen to vouch for the pose.
        label_radii: Each landmark's 90% radius, in mm, of the labels themselves. Held-out cases do not show that error
            when a model carried the labels to them.
    """

    typical_vagueness: list[float]
    widest: float = 0.0
    seen: Radius = UNCALIBRATED
    unseen: Radius = UNCALIBRATED
    least_seen: float = LEAST_SEEN
    label_radii: list[float] = field(default_factory=list)

    @classmethod
    def fit(cls, estimates: Sequence[Estimate], truths: Sequence[np.ndarray], size: float) -> Calibration:
        """`truths` are (landmarks, dims) in LPS mm, NaN where not labelled. `size` is `ShapeModel.size`."""
        inside = np.array([estimate.inside for estimate in estimates])
        # A case may lack a landmark because its image does not show it.
        inside = np.where((inside & np.isfinite(truths).all(2)).any(0), inside & np.isfinite(truths).all(2), inside)
        vagueness = np.where(inside | ~inside.any(0), [estimate.vagueness for estimate in estimates], np.nan)
        draft = cls(np.nanmedian(vagueness, axis=0).tolist())
        # A user never gets the points of a scan that is refused.
        kept = [index for index, estimate in enumerate(estimates) if draft.recognises(estimate)]
        rows = [(estimates[index], truths[index]) for index in kept or range(len(estimates))]
        errors = np.concatenate([np.linalg.norm(estimate.points - truth, axis=1) for estimate, truth in rows])
        spreads = np.concatenate([estimate.spreads for estimate, _ in rows])
        gaps = np.concatenate([draft._gaps(estimate) for estimate, _ in rows])
        sees, labelled = np.concatenate([draft.sees(estimate) for estimate, _ in rows]), np.isfinite(errors)
        # With a handful of landmarks and cases, one of the two kinds may be too rare to calibrate by itself.
        near, far = (kind if kind.sum() >= FEWEST_POINTS else labelled for kind in (labelled & sees, labelled & ~sees))
        seen = Radius.fit(errors[near], spreads[near], np.ones(near.sum()))
        unseen = Radius.fit(errors[far], spreads[far], gaps[far] if gaps[far].all() else 0 * gaps[far])
        widest = min(WIDE * float(np.median(seen(spreads[near], np.ones(1)))), WIDEST_SHARE * size)
        return replace(draft, widest=widest, seen=seen, unseen=unseen)

    @classmethod
    def from_json(cls, data: dict[str, Any]) -> Calibration:
        return cls(**{**data, "seen": Radius(*data["seen"]), "unseen": Radius(*data["unseen"])})

    def sees(self, estimate: Estimate) -> np.ndarray:
        """Which points rest on the image: inside it, not astray, and about as sharp as that landmark usually is."""
        return estimate.inside & ~estimate.astray & (estimate.vagueness <= VAGUE * np.array(self.typical_vagueness))

    def radii(self, estimate: Estimate) -> np.ndarray:
        return np.hypot(self._own_radii(estimate), self.label_radii or 0)

    def _own_radii(self, estimate: Estimate) -> np.ndarray:
        seen = self.seen(estimate.spreads, np.ones(1))
        return np.where(
            self.sees(estimate), seen, np.maximum(seen, self.unseen(estimate.spreads, self._gaps(estimate)))
        )

    def statuses(self, estimate: Estimate) -> list[str]:
        found = self.sees(estimate) & (self._own_radii(estimate) <= self.widest)
        return np.where(estimate.inside, np.where(found, FOUND, UNCERTAIN), INFERRED).tolist()

    def recognises(self, estimate: Estimate, share: float = AT_FIRST) -> bool:
        """Whether enough agents see their landmark, and agree with each other, to vouch for the pose."""
        landmarks, dims = estimate.points.shape
        strays = max(estimate.astray.sum(), 4 * (estimate.astray & estimate.inside).sum())
        needed = max(min(dims, landmarks), self.least_seen * landmarks, share * estimate.inside.sum(), strays)
        # On noise, a few agents may agree by chance, on a shape that has shrunk to fit between them.
        return (
            bool(self.sees(estimate).sum() >= needed)
            and max(estimate.scale, 1 / estimate.scale) < MAX_SCALE * estimate.leeway
        )

    def is_sure(self, estimate: Estimate) -> bool:
        """Whether so many agents see their landmark that a longer search for the pose would find no other."""
        return self.recognises(estimate, AT_A_GLANCE) and bool(self.sees(estimate).mean() >= 1 / 2)

    def _gaps(self, estimate: Estimate) -> np.ndarray:
        """Millimetres from each point to the nearest seen one, or 0 if there is none."""
        anchors = estimate.points[self.sees(estimate)] if self.sees(estimate).any() else estimate.points
        return np.linalg.norm(estimate.points[:, None] - anchors, axis=2).min(1)
