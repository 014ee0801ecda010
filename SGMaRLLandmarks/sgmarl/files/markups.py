"""Slicer's markups files, `.mrk.json`."""

from __future__ import annotations

import hashlib
import json
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from ..errors import LandmarkFileError, OutputError
from ..landmarks import Detection, flip_ras_lps
from ..review import Point, PointList, as_position
from .atomic import write_atomically
from .folders import walk
from .record import Record

SUFFIX = ".mrk.json"
SCHEMA = (
    "https://raw.githubusercontent.com/slicer/slicer/master/Modules/Loadable/Markups/Resources/Schema/"
    "markups-schema-v1.0.3.json#"
)
MAX_BYTES = 64 << 20
MILLIMETRES = {"mm": 1.0, "um": 1e-3, "cm": 10.0, "m": 1e3}
FOUND_COLOUR, DOUBT_COLOUR = (0.1, 0.85, 0.55), (1.0, 0.55, 0.1)
GLYPH_SCALE, TEXT_SCALE = 2.0, 2.5
DISPLAY = {
    "color": DOUBT_COLOUR,
    "selectedColor": FOUND_COLOUR,
    "glyphScale": GLYPH_SCALE,
    "textScale": TEXT_SCALE,
    "pointLabelsVisibility": True,
}


def find_markups(root: Path) -> list[Path]:
    """The markups files in and below a folder."""
    return [file for _, files in walk(root) for file in files if file.name.lower().endswith(SUFFIX)]


@contextmanager
def reading(path: Path) -> Iterator[None]:
    """Refuse a landmark file that is too large, and put its name into whatever is wrong with it."""
    try:
        if path.stat().st_size > MAX_BYTES:
            raise LandmarkFileError(f"it is over the limit of {MAX_BYTES >> 20} MB for a landmark file.")
        yield
    except LandmarkFileError as error:
        raise type(error)(f"{path}: {error}") from error
    except OSError as error:
        raise LandmarkFileError(f"{path} cannot be opened: {error.strerror}.") from error


def scale_of(frame: str, unit: str) -> np.ndarray:
    """(3,) factors that turn coordinates into LPS mm."""
    if frame not in ("LPS", "RAS"):
        raise LandmarkFileError(f"its coordinate system is {frame!r}, not LPS or RAS.")
    if unit not in MILLIMETRES:
        raise LandmarkFileError(f"its unit is {unit!r}, not one of {', '.join(MILLIMETRES)}.")
    return (flip_ras_lps(np.ones(3)) if frame == "RAS" else np.ones(3)) * MILLIMETRES[unit]


def read_markups(path: Path) -> tuple[PointList, Record]:
    """The points, and what the file records of the detection that it is or began as."""
    try:
        with reading(path):
            document = json.loads(path.read_bytes())
            points = [point for markup in _lists(document) for point in _points(markup)]
            source = dict(document.get("sgmarl", {}))
            record = Record(source, source.get("markups") == _checksum(document["markups"]))
            if record.untouched:
                points = [point._replace(predicted=point.position) for point in points]
            return PointList.read(points), record
    except KeyError as error:
        raise LandmarkFileError(f"{path} is not a Slicer markups file: it has no {error}.") from error
    except (ValueError, TypeError, AttributeError, RecursionError) as error:
        raise LandmarkFileError(f"{path} cannot be read as a Slicer markups file ({SUFFIX}): {error}.") from error


def _lists(document: dict[str, Any]) -> list[dict[str, Any]]:
    lists = [markup for markup in document["markups"] if markup.get("type", "Fiducial") == "Fiducial"]
    return lists or list(document["markups"])


def _label(control: dict[str, Any]) -> str:
    return "" if control.get("label") is None else str(control["label"]).strip()


def _points(markup: dict[str, Any]) -> list[Point]:
    frame = str(markup.get("coordinateSystem", "LPS")).strip().upper()
    unit = markup.get("coordinateUnits", "mm")
    unit = str(unit[0] if isinstance(unit, list) and unit else unit).strip().lower()
    scale, points = scale_of(frame, unit), []
    for control in markup.get("controlPoints", []):
        label, given, position = _label(control), control.get("position"), None
        status = str(control.get("positionStatus", "defined")).strip().lower()
        if status not in ("defined", "undefined", "missing", "preview"):
            raise ValueError(f"the positionStatus of {label!r} is {status!r}, which Slicer does not know")
        # A point that is not defined keeps whatever coordinates it last had.
        if status == "defined" and given:
            if not isinstance(given, list) or len(given) != 3 or not np.isfinite(np.array(given, float)).all():
                raise ValueError(f"the position of {label!r} is {given!r}, not three numbers")
            position = as_position(np.array(given, float) * scale)
        points.append(Point.parse(label, position, status == "missing", str(control.get("description") or "")))
    return points


def write_detection(detection: Detection, path: str | os.PathLike[str], overwrite: bool = False) -> None:
    path = Path(path)
    if not path.name.lower().endswith(".json"):
        raise OutputError(f"{path}: landmarks are saved as Slicer markups, so the name must end in {SUFFIX}.")
    if not overwrite and path.is_file() and path.stat().st_size and not is_untouched(path):
        raise OutputError(f"{path} was made or edited by someone. Choose another name, or ask to overwrite it.")
    document = _with_points(PointList.of(detection), None)
    # With pinned points, the file holds a person's work from the start.
    if not any(detection.reviews):
        document["sgmarl"] = {**detection.source, "markups": _checksum(document["markups"])}
    _write(path, document)


def write_review(points: PointList, path: Path) -> None:
    """Save a person's edits. Whatever else the file holds, such as curves and colours, stays."""
    _write(path, _with_points(points, json.loads(path.read_bytes()) if path.exists() else None))


def _with_points(points: PointList, earlier: dict[str, Any] | None) -> dict[str, Any]:
    document = earlier or {"@schema": SCHEMA, "markups": []}
    document["markups"] = document["markups"] or [{"type": "Fiducial", "display": DISPLAY}]
    first, *others = _lists(document)
    controls = {_label(control): control for markup in (first, *others) for control in markup.get("controlPoints", [])}
    first |= {"coordinateSystem": "LPS", "coordinateUnits": "mm", "controlPoints": []}
    for number, point in enumerate(points.points, 1):
        first["controlPoints"].append(
            controls.get(point.label, {"locked": False, "visibility": True})
            | {
                "id": str(number),
                "label": point.label,
                "description": point.description,
                "position": list(point.position) if point.position else "",
                "selected": point.is_sure,
                "positionStatus": "defined" if point.position else "missing" if point.absent else "undefined",
            }
        )
    document["markups"] = [markup for markup in document["markups"] if not any(markup is other for other in others)]
    return document


def _write(path: Path, document: dict[str, Any]) -> None:
    write_atomically(path, json.dumps(document, indent=1, ensure_ascii=False).encode())


def _checksum(markups: object) -> str:
    return hashlib.sha256(json.dumps(markups, sort_keys=True).encode()).hexdigest()


def is_untouched(path: Path) -> bool:
    try:
        return read_markups(path)[1].untouched
    except LandmarkFileError:
        return False
