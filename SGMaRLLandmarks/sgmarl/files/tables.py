"""Tables for spreadsheets."""

from __future__ import annotations

import csv
import io
from collections.abc import Iterable, Iterator
from pathlib import Path

import numpy as np

from .atomic import write_atomically
from .markups import parse_description, read_markups

LANDMARK_COLUMNS = ("scan", "label", "l", "p", "s", "status", "radius_mm")


def as_text(text: str) -> str:
    """Keep a spreadsheet from running a name as a formula."""
    return f"'{text}" if text.lstrip().startswith(("=", "+", "-", "@")) or text.startswith(("\t", "\r")) else text


def landmark_rows(scan: str, path: Path) -> Iterator[list[str]]:
    """The rows of one markups file. In a file that someone has edited, what we said of a point may no longer hold."""
    landmarks, descriptions, source = read_markups(path)
    for label, point, description in zip(landmarks.labels, landmarks.points, descriptions, strict=True):
        status, radius = parse_description(description) or ("", None)
        position = [f"{value:.4f}" if np.isfinite(value) else "" for value in point]
        judgement = (
            [status, f"{radius:.3f}"] if source and radius is not None else [f"{status} (edited file)".strip(), ""]
        )
        yield [as_text(scan), as_text(label), *position, *judgement]


def write_table(path: Path, columns: Iterable[str], rows: Iterable[list[str]]) -> None:
    """UTF-8 CSV."""
    text = io.StringIO()
    writer = csv.writer(text)
    writer.writerow(columns)
    writer.writerows(rows)
    write_atomically(path, text.getvalue().encode(errors="replace"))
