"""Landmark files of every format."""

from __future__ import annotations

import os
from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path

from ..errors import DatasetError, LandmarkFileError, some
from ..landmarks import Landmarks
from ..review import PointList
from . import markups, point_tables
from .folders import walk

SUFFIXES = (markups.SUFFIX, *point_tables.SUFFIXES)
# These may hold anything, so that one is a landmark file only if it has a scan's name or a landmark file's header.
GENERAL = (".csv", ".tsv")


def read_landmarks(path: str | os.PathLike[str], frame: str | None = None) -> Landmarks:
    """Read labels and (landmarks, 3) points in LPS mm. A point that is not placed is NaN.

    Args:
        frame: "RAS" or "LPS", for a table with columns x, y, z that does not say.
    """
    return read_point_list(Path(path), frame).landmarks


def read_point_list(path: Path, frame: str | None = None) -> PointList:
    if path.suffix.lower() not in point_tables.SUFFIXES:
        return markups.read_markups(path)[0]
    with markups.reading(path):
        return PointList.read(point_tables.read_table(path, frame))


def name_of(file: Path, root: Path) -> str:
    """Its path below `root`, without its suffix."""
    suffix = next(suffix for suffix in SUFFIXES if file.name.lower().endswith(suffix))
    return file.relative_to(root).as_posix()[: -len(suffix)]


def find_landmark_files(root: Path, scans: Iterable[str] | None = None) -> dict[Path, str]:
    """Each file in and below a folder, and its name. A table gives way to a `.mrk.json` that a person has saved.

    Args:
        scans: The names of the scans that they are for, if there are any.
    """
    wanted, by_name = scans and {name.casefold() for name in scans}, defaultdict(list)
    for file in (file for _, files in walk(root) for file in files if file.name.lower().endswith(SUFFIXES)):
        key = name_of(file, root).casefold()
        if file.suffix.lower() not in GENERAL or (_holds_landmarks(file) if scans is None else key in (wanted or ())):
            by_name[key].append(file)
    chosen = {}
    for files in by_name.values():
        tables = [file for file in files if file.suffix.lower() != ".json"]
        first, *others = [
            file for file in files if file not in tables and not (tables and markups.is_untouched(file))
        ] or tables
        if others:
            raise DatasetError(
                f"{first} and {some([file.name for file in others])} are landmark files of one name. Keep one."
            )
        chosen[first] = name_of(first, root)
    return chosen


def _holds_landmarks(table: Path) -> bool:
    if table.name == "landmarks.csv" and any(table.parent.rglob(f"*{markups.SUFFIX}")):
        return False
    try:
        read_point_list(table, "LPS")
    except LandmarkFileError as error:
        return not isinstance(error, point_tables.NoLandmarksError)
    return True
