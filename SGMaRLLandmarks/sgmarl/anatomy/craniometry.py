"""Planes, distances and angles of the adult skull, from the `head-ct` landmarks in LPS mm."""

from __future__ import annotations

import math
import os
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from ..errors import MeasurementError
from ..files.landmark_files import read_landmarks
from ..files.tables import as_text, write_table
from ..landmarks import INFERRED, UNCERTAIN, Landmarks
from .skull import Plane, Skull

COLUMNS = ("measurement", "value", "unit", "usual_from", "usual_to", "caveat")
MISSING, DEGENERATE = "not placed", "coincident or collinear points"
# Name: unit, what is usual in adults (a sanity check, not a clinical norm), and how it is measured.
PROTOCOL: dict[str, tuple[str, tuple[float, float], Callable[[Skull], float]]] = {
    "Cranial length": ("mm", (160, 205), lambda s: s.distance("G", "Op")),
    "Cranial breadth": ("mm", (120, 165), lambda s: s.distance("Eu_L", "Eu_R")),
    "Cranial index": ("%", (68, 92), lambda s: 100 * s.distance("Eu_L", "Eu_R") / (s.distance("G", "Op") or math.nan)),
    "Bizygomatic breadth": ("mm", (112, 150), lambda s: s.distance("Zy_L", "Zy_R")),
    "Cranial base length": ("mm", (88, 118), lambda s: s.distance("N", "Ba")),
    "Foramen magnum length": ("mm", (28, 44), lambda s: s.distance("Ba", "Opi")),
    "Cranial base angle": ("deg", (115, 145), lambda s: s.angle("N", "S", "Ba")),
    "SNA": ("deg", (72, 92), lambda s: s.sagittal_angle("S", "N", "A")),
    "SNB": ("deg", (68, 90), lambda s: s.sagittal_angle("S", "N", "B")),
    "ANB": ("deg", (-6, 10), lambda s: s.sagittal_angle("S", "N", "A") - s.sagittal_angle("S", "N", "B")),
    "Mandibular plane angle": ("deg", (12, 42), Skull.mandibular_angle),
    "Bigonial breadth": ("mm", (80, 118), lambda s: s.distance("Go_L", "Go_R")),
    "Ramus height, left": ("mm", (45, 78), lambda s: s.distance("Co_L", "Go_L")),
    "Ramus height, right": ("mm", (45, 78), lambda s: s.distance("Co_R", "Go_R")),
    "Body length, left": ("mm", (72, 102), lambda s: s.distance("Go_L", "Me")),
    "Body length, right": ("mm", (72, 102), lambda s: s.distance("Go_R", "Me")),
    "Chin deviation": ("mm", (-5, 5), Skull.chin_deviation),
}
PLANES: dict[str, Callable[[Skull], Plane]] = {
    "Frankfort plane": Skull.frankfort,
    "Midsagittal plane": Skull.midsagittal,
}


@dataclass(frozen=True)
class Measurement:
    """`value` is NaN if it cannot be measured. `caveat` says why, or names the doubtful points that it rests on."""

    value: float
    unit: str
    usual: tuple[float, float]
    caveat: str

    @property
    def is_usual(self) -> bool:
        return self.usual[0] <= self.value <= self.usual[1]


class Craniometry:
    """The protocol's measurements of one skull.

    Attributes:
        measurements, planes: By name. A plane that cannot be fitted is NaN.
        plane_caveats: As `Measurement.caveat`, for each plane.
    """

    def __init__(self, landmarks: Landmarks) -> None:
        if landmarks.points.shape[1] != 3:
            raise MeasurementError("The measurements need 3D landmarks.")
        self._points = dict(zip(landmarks.labels, landmarks.points, strict=True))
        # A person can vouch for a point that the model was unsure of, but not for one outside the scan.
        rows = zip(landmarks.labels, landmarks.statuses, landmarks.unreviewed, strict=False)
        self._statuses = {label: status for label, status, is_open in rows if is_open or status == INFERRED}
        self.measurements: dict[str, Measurement] = {}
        self.planes: dict[str, Plane] = {}
        self.plane_caveats: dict[str, str] = {}
        for name, (unit, usual, formula) in PROTOCOL.items():
            value, caveat = self._work_out(formula)
            self.measurements[name] = Measurement(value, unit, usual, caveat)
        for name, fit in PLANES.items():
            self.planes[name], self.plane_caveats[name] = self._work_out(fit)
        if (
            all(np.isnan(item.value) for item in self.measurements.values())
            and np.isnan(list(self.planes.values())).any((1, 2)).all()
        ):
            raise MeasurementError(
                "Nothing can be measured: it takes the labels of the head-ct model, such as N, Ba and Po_L."
            )

    def __getitem__(self, name: str) -> Measurement:
        return self.measurements[name]

    def _work_out(self, formula: Callable[[Skull], Any]) -> tuple[Any, str]:
        skull = Skull(self._points)
        result = formula(skull)
        missing = [label for label in skull.read if label not in skull.points]
        if np.isnan(result).any():
            return result, f"{MISSING}: {', '.join(missing)}" if missing else DEGENERATE
        kinds = {
            kind: [label for label in skull.read if self._statuses.get(label) == kind] for kind in (INFERRED, UNCERTAIN)
        }
        return result, "; ".join(f"{kind}: {', '.join(labels)}" for kind, labels in kinds.items() if labels)

    def to_frankfort(self) -> np.ndarray:
        """(4, 4) rigid transform of LPS points into the Frankfort position, with the porions on the L axis around 0."""
        skull = Skull(self._points)
        axes = skull.frankfort_axes()
        if np.isnan(axes).any():
            raise MeasurementError(f"There is no Frankfort plane ({self.plane_caveats['Frankfort plane']}).")
        matrix = np.eye(4)
        matrix[:3] = np.c_[axes.T, -axes.T @ skull.middle("Po")]
        return matrix

    def rows(self) -> list[list[str]]:
        """The measurements as text, under `COLUMNS`."""
        return [
            [
                name,
                "" if math.isnan(item.value) else f"{item.value:.1f}",
                item.unit,
                *(f"{limit:g}" for limit in item.usual),
                item.caveat,
            ]
            for name, item in self.measurements.items()
        ]

    def __str__(self) -> str:
        return "\n".join(
            f"  {name:23}{value or '-':>7} {unit:4}{f'usually {low} to {high}':20}{caveat}".rstrip()
            for name, value, unit, low, high, caveat in self.rows()
        )

    def to_json(self) -> dict[str, Any]:
        def plain(numbers: Any) -> Any:
            return None if np.isnan(numbers).any() else np.asarray(numbers).tolist()

        has_frankfort = not np.isnan(self.planes["Frankfort plane"]).any()
        return {
            "measurements": {
                name: {**vars(item), "value": plain(item.value)} for name, item in self.measurements.items()
            },
            "planes": {
                name: {"origin": plain(plane.origin), "normal": plain(plane.normal), "caveat": self.plane_caveats[name]}
                for name, plane in self.planes.items()
            },
            "to_frankfort": self.to_frankfort().tolist() if has_frankfort else None,
        }


def write_measurements(path: Path, results: Mapping[str, Craniometry]) -> None:
    """One CSV table of several skulls, by their names."""
    rows = ([as_text(name), *row] for name, result in results.items() for row in result.rows())
    write_table(path, ("file", *COLUMNS), rows)


def measure(landmarks: Landmarks | str | os.PathLike[str], frame: str | None = None) -> Craniometry:
    """Measure a detection, a landmark file, or what `read_landmarks` gave."""
    if not isinstance(landmarks, Landmarks):
        try:
            return measure(read_landmarks(landmarks, frame))
        except MeasurementError as error:
            raise MeasurementError(f"{Path(landmarks)}: {error}") from error
    return Craniometry(landmarks)
