"""Slicer's markups files, `.mrk.json`.

A status is kept where Slicer keeps it too: in the control point's description, and in its `selected` flag, which
chooses between the list's two colours.
"""

from __future__ import annotations

import hashlib
import json
import os
import re
from pathlib import Path
from typing import Any

import numpy as np

from ..errors import LandmarkFileError, OutputError
from ..landmarks import FOUND, INFERRED, UNCERTAIN, Detection, Landmarks, flip_ras_lps, in_space
from .atomic import write_atomically
from .folders import walk

SUFFIX = ".mrk.json"
SCHEMA = (
    "https://raw.githubusercontent.com/slicer/slicer/master/Modules/Loadable/Markups/Resources/Schema/"
    "markups-schema-v1.0.3.json#"
)
MAX_BYTES = 64 << 20
MILLIMETRES = {"mm": 1.0, "um": 1e-3, "cm": 10.0, "m": 1e3}
FOUND_COLOUR, DOUBT_COLOUR = (0.1, 0.85, 0.55), (1.0, 0.55, 0.1)
GLYPH_SCALE, TEXT_SCALE = 2.0, 2.5
NOTES = {FOUND: "", UNCERTAIN: " (check it)", INFERRED: " (outside the scan)"}


def descriptions_of(found: Detection) -> list[str]:
    """What each control point says of itself."""
    rows = zip(found.labels, found.statuses, found.radii, strict=True)
    return [
        " ".join(
            filter(
                None,
                [f"{status}{NOTES[status]}, 90% radius {radius:.3f} mm.", found.warning, found.definitions.get(label)],
            )
        )
        for label, status, radius in rows
    ]


def parse_description(description: str) -> tuple[str, float] | None:
    """The status and the radius that `descriptions_of` wrote, if it did."""
    match = re.match(rf"({'|'.join(NOTES)})\b.*90% radius (\d+\.\d+) mm", description)
    return (match[1], float(match[2])) if match else None


def status_in(description: str) -> str:
    return (parse_description(description) or ("",))[0]


def find_markups(root: Path) -> list[Path]:
    """The markups files in and below a folder."""
    return [file for _, files in walk(root) for file in files if file.name.lower().endswith(SUFFIX)]


def read_landmarks(path: str | os.PathLike[str]) -> Landmarks:
    """Read labels and (landmarks, 3) points in LPS mm. A point that is not placed is NaN."""
    return read_markups(Path(path))[0]


def read_markups(path: Path) -> tuple[Landmarks, list[str], dict[str, str]]:
    """The landmarks, their descriptions and, if the file is a detection that nobody has changed, its source."""
    try:
        if path.stat().st_size > MAX_BYTES:
            raise LandmarkFileError(f"{path} is over the limit of {MAX_BYTES >> 20} MB for a landmark file.")
        document = json.loads(path.read_bytes())
        lists = [markup for markup in document["markups"] if markup.get("type", "Fiducial") == "Fiducial"]
        lists = lists or document["markups"]
        controls = [control for markup in lists for control in markup.get("controlPoints", [])]
        labels = ["" if control.get("label") is None else str(control["label"]).strip() for control in controls]
        descriptions = [str(control.get("description", "")) for control in controls]
        points = np.concatenate([np.empty((0, 3)), *(_positions(markup) for markup in lists)])
        source = dict(document.get("sgmarl", {}))
    except OSError as error:
        raise LandmarkFileError(f"{path} cannot be opened: {error.strerror}.") from error
    except KeyError as error:
        raise LandmarkFileError(f"{path} is not a Slicer markups file: it has no {error}.") from error
    except (ValueError, TypeError, AttributeError, RecursionError) as error:
        raise LandmarkFileError(f"{path} cannot be read as a Slicer markups file ({SUFFIX}): {error}.") from error
    rows: dict[str, int] = {}
    for row, label in enumerate(labels, 1):
        if not label:
            raise LandmarkFileError(f"{path}: point {row} has no label. Points are paired by their labels.")
        if rows.setdefault(label, row) != row:
            raise LandmarkFileError(
                f"{path}: the label {label!r} appears twice (points {rows[label]} and {row}). Rename one."
            )
    untouched = source.get("markups") == _checksum(document["markups"])
    return (
        Landmarks(labels, points, statuses=list(map(status_in, descriptions))),
        descriptions,
        source if untouched else {},
    )


def _positions(markup: dict[str, Any]) -> np.ndarray:
    frame = str(markup.get("coordinateSystem", "LPS")).strip().upper()
    unit = markup.get("coordinateUnits", "mm")
    unit = str(unit[0] if isinstance(unit, list) and unit else unit).strip().lower()
    if frame not in ("LPS", "RAS"):
        raise ValueError(f"its coordinate system is {frame!r}, not LPS or RAS")
    if unit not in MILLIMETRES:
        raise ValueError(f"its unit is {unit!r}, not one of {', '.join(MILLIMETRES)}")
    controls = markup.get("controlPoints", [])
    points = np.full((len(controls), 3), np.nan)
    for point, control in zip(points, controls, strict=True):
        position = control.get("position")
        status = str(control.get("positionStatus", "defined")).strip().lower()
        if status not in ("defined", "undefined", "missing", "preview"):
            raise ValueError(
                f"the positionStatus of {control.get('label')!r} is {status!r}, which Slicer does not know"
            )
        # A point that is not defined keeps whatever coordinates it last had.
        if status == "defined" and position:
            if not isinstance(position, list) or len(position) != 3 or not np.isfinite(np.array(position, float)).all():
                raise ValueError(f"the position of {control.get('label')!r} is {position!r}, not three numbers")
            point[:] = position
    return (flip_ras_lps(points) if frame == "RAS" else points) * MILLIMETRES[unit]


def write_detection(detection: Detection, path: str | os.PathLike[str], overwrite: bool = False) -> None:
    path = Path(path)
    if not path.name.lower().endswith(".json"):
        raise OutputError(f"{path}: landmarks are saved as Slicer markups, so the name must end in {SUFFIX}.")
    if not overwrite and path.is_file() and path.stat().st_size and not _is_untouched(path):
        raise OutputError(f"{path} was made or edited by someone. Choose another name, or ask to overwrite it.")
    rows = zip(
        detection.labels,
        in_space(detection.points, detection.height),
        detection.statuses,
        descriptions_of(detection),
        strict=True,
    )
    controls = [
        {
            "id": str(number),
            "label": label,
            "description": description,
            "position": point.tolist(),
            "selected": status == FOUND,
            "locked": False,
            "visibility": True,
            "positionStatus": "defined",
        }
        for number, (label, point, status, description) in enumerate(rows, 1)
    ]
    display = {
        "color": DOUBT_COLOUR,
        "selectedColor": FOUND_COLOUR,
        "glyphScale": GLYPH_SCALE,
        "textScale": TEXT_SCALE,
        "pointLabelsVisibility": True,
    }
    markups = [
        {
            "type": "Fiducial",
            "coordinateSystem": "LPS",
            "coordinateUnits": "mm",
            "controlPoints": controls,
            "display": display,
        }
    ]
    document = {"@schema": SCHEMA, "markups": markups, "sgmarl": {**detection.source, "markups": _checksum(markups)}}
    write_atomically(path, json.dumps(document, indent=1, ensure_ascii=False).encode())


def _checksum(markups: object) -> str:
    return hashlib.sha256(json.dumps(markups, sort_keys=True).encode()).hexdigest()


def _is_untouched(path: Path) -> bool:
    try:
        return bool(read_markups(path)[2])
    except LandmarkFileError:
        return False
