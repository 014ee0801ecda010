"""Tables for spreadsheets."""

from __future__ import annotations

import csv
import io
from collections.abc import Iterable, Iterator
from pathlib import Path

from .atomic import write_atomically
from .markups import read_markups

LANDMARK_COLUMNS = ("scan", "label", "l", "p", "s", "status", "radius_mm")


def as_text(text: str) -> str:
    """Keep a spreadsheet from running a name as a formula."""
    return f"'{text}" if text.lstrip().startswith(("=", "+", "-", "@")) or text.startswith(("\t", "\r")) else text


def landmark_rows(scan: str, path: Path) -> Iterator[list[str]]:
    """The rows of one markups file. What we said of a point whose place is not recorded may no longer hold."""
    points, record = read_markups(path)
    for point in points.points:
        position = [f"{value:.4f}" for value in point.position] if point.position else [""] * 3
        status = point.state if record.untouched or point.review or point.predicted else f"{point.state} (edited file)"
        radius = f"{point.radius:.3f}" if point.position and point.predicted else ""
        yield [as_text(scan), as_text(point.label), *position, status, radius]


def write_table(path: Path, columns: Iterable[str], rows: Iterable[list[str]]) -> None:
    """UTF-8 CSV."""
    text = io.StringIO()
    writer = csv.writer(text)
    writer.writerow(columns)
    writer.writerows(rows)
    write_atomically(path, text.getvalue().encode(errors="replace"))
