"""Landmarks under review: what the model said of each point, and what a person did with it.

Both are kept in the control point's description, which is all that every one of Slicer's formats keeps. A prediction's
description also says where it was put, so a point counts as corrected whichever tool has moved it.
"""

from __future__ import annotations

import math
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from .errors import LandmarkFileError, SGMaRLError, some
from .landmarks import ACCEPTED, CORRECTED, FOUND, INFERRED, UNCERTAIN, Detection, Landmarks, in_space

PLACED, UNPLACED, ABSENT = "placed", "unplaced", "absent"
HINTS = {FOUND: "", UNCERTAIN: " (check it)", INFERRED: " (outside the scan)"}
# In mm, a little over what rounding to three decimals does to a distance.
UNMOVED = 0.002
WITNESSES = 64
Position = tuple[float, float, float]
_HEAD = re.compile(
    rf"({CORRECTED})\.(?: |$)|({ACCEPTED}: )?({'|'.join(HINTS)})(?: \([^)]*\))?, 90% radius (\d+\.\d+) mm\.? ?"
)
_TAIL = re.compile(r" ?Predicted at LPS (-?\d+\.\d+) (-?\d+\.\d+) (-?\d+\.\d+)\.")


class Point(NamedTuple):
    """One control point.

    Attributes:
        position: In LPS mm, or None if it is not placed.
        absent: Whether a person has said that the scan does not have it.
        status, radius: The model's, or "" and 0 if it is not where the model put it.
        review: "accepted", "corrected" or "".
        text: The rest of the description: a warning, the definition, a person's remarks.
        predicted: Where the model put it. Versions before 0.3 did not record that.
    """

    label: str
    position: Position | None = None
    absent: bool = False
    status: str = ""
    radius: float = 0.0
    review: str = ""
    text: str = ""
    predicted: Position | None = None

    @classmethod
    def parse(cls, label: str, position: Position | None, absent: bool, description: str) -> Point:
        head, point = _HEAD.match(description), cls(label, position, absent, text=description)
        if not head:
            return point
        text = description[head.end() :]
        if head[1]:
            return point._replace(review=CORRECTED, text=text)
        tail = _TAIL.search(text)
        return point._replace(
            status=head[3],
            radius=float(head[4]),
            review=ACCEPTED if head[2] else "",
            text=_TAIL.sub("", text),
            predicted=(float(tail[1]), float(tail[2]), float(tail[3])) if tail else None,
        )

    @property
    def description(self) -> str:
        if not self.status:
            return f"{self.review}. {self.text}".strip() if self.review else self.text
        head = f"{self.status}{HINTS[self.status]}, 90% radius {self.radius:.3f} mm."
        tail = self.predicted and "Predicted at LPS {:.3f} {:.3f} {:.3f}.".format(*self.predicted)
        return " ".join(filter(None, [self.review and f"{self.review}:", head, self.text, tail]))

    @property
    def state(self) -> str:
        """One word for where the point stands."""
        if self.position is None:
            return ABSENT if self.absent else UNPLACED
        return self.review or self.status or PLACED

    @property
    def is_open(self) -> bool:
        """Whether it still waits for a person."""
        return self.state in (*HINTS, UNPLACED)

    @property
    def is_sure(self) -> bool:
        """What chooses between a list's two colours. A point outside the scan stays a guess, whoever accepts it."""
        return self.state != UNCERTAIN and self.status != INFERRED

    def accepted(self) -> Point:
        return self._replace(review=ACCEPTED) if self.state in HINTS else self

    def moved(self, position: Position | None) -> Point:
        """Put there by a person. None says that the scan does not have it."""
        review = CORRECTED if position and (self.status or self.review or self.absent) else ""
        return Point(self.label, position, position is None, review=review, text=self.text)


@dataclass(frozen=True)
class PointList:
    """The control points of a file or a node. Every edit gives a new list."""

    points: tuple[Point, ...] = ()

    @classmethod
    def read(cls, points: Iterable[Point]) -> PointList:
        """With the labels checked, and each prediction that has left its place marked as corrected."""
        rows, seen = list(points), dict[str, int]()
        for number, point in enumerate(rows, 1):
            if not point.label:
                raise LandmarkFileError(f"point {number} has no label. Points are paired by their labels.")
            if seen.setdefault(point.label, number) != number:
                raise LandmarkFileError(
                    f"the label {point.label!r} appears twice (points {seen[point.label]} and {number}). Rename one."
                )
        stamped = [row for row, point in enumerate(rows) if point.position and point.predicted]
        if stamped:
            before, now = np.array([(rows[row].predicted, rows[row].position) for row in stamped]).swapaxes(0, 1)
            for row in np.array(stamped)[_moved(before, now)]:
                rows[row] = rows[row].moved(rows[row].position)
        return cls(tuple(rows))

    @classmethod
    def blank(cls, labels: Iterable[str], definitions: Mapping[str, str] | None = None) -> PointList:
        return cls.read(Point(label, text=(definitions or {}).get(label, "")) for label in labels)

    @classmethod
    def of(cls, found: Detection) -> PointList:
        points = []
        for row, (x, y, z) in enumerate(in_space(found.points, found.height).tolist()):
            label, review = found.labels[row], found.reviews[row] if found.reviews else ""
            text = " ".join(filter(None, ["" if review else found.warning, found.definitions.get(label)]))
            status, radius = found.statuses[row], float(found.radii[row])
            point = Point(label, (x, y, z), False, status, radius, review, text, (x, y, z))
            points.append(point.moved((x, y, z)) if review == CORRECTED else point)
        return cls(tuple(points))

    @property
    def landmarks(self) -> Landmarks:
        return Landmarks(
            [point.label for point in self.points],
            np.array([point.position or [math.nan] * 3 for point in self.points]).reshape(-1, 3),
            statuses=[point.status for point in self.points],
            reviews=[point.review for point in self.points],
        )

    @property
    def open_count(self) -> int:
        return sum(point.is_open for point in self.points)

    def least_certain_first(self) -> list[int]:
        """Rows: the unplaced as they stand, then doubtful and found points by their radii, then a person's."""

        def rank(point: Point) -> tuple[bool, bool, bool, float]:
            return not point.is_open, point.state != UNPLACED, point.status == FOUND, -point.radius

        return sorted(range(len(self.points)), key=lambda row: rank(self.points[row]))

    def changed(self, rows: Mapping[int, Point]) -> PointList:
        return replace(self, points=tuple(rows.get(row, point) for row, point in enumerate(self.points)))

    def accepted(self, labels: Iterable[str] | None = None) -> PointList:
        """By default every open point that is inside the scan, where a person can have seen it."""
        rows = {point.label: row for row, point in enumerate(self.points)}
        chosen = [point.label for point in self.points if point.status != INFERRED] if labels is None else list(labels)
        if strangers := [repr(label) for label in chosen if label not in rows]:
            raise SGMaRLError(f"The list has no point {some(strangers)}.")
        return self.changed({rows[label]: self.points[rows[label]].accepted() for label in chosen})

    def shifted_to(self, now: PointList) -> PointList | None:
        """The same states at those positions, if all points have moved at once, as when a transform is hardened."""
        if [point.label for point in self.points] != [point.label for point in now.points]:
            return None
        pairs = {
            row: (old, new) for row, (old, new) in enumerate(zip(self.points, now.points, strict=True)) if old.position
        }
        # New predictions move all points too, but they record their new places.
        moved = [
            new.position not in (None, old.position) and new.predicted in (None, old.predicted)
            for old, new in pairs.values()
        ]
        if len(moved) < 2 or not all(moved):
            return None
        return now.changed(
            {
                row: old._replace(position=new.position, predicted=old.predicted and new.position)
                for row, (old, new) in pairs.items()
            }
        )

    def following(self, earlier: PointList) -> PointList:
        """With the predictions that have moved since `earlier` marked as corrected, their places recorded or not."""
        places = {point.label: point.position for point in earlier.points}
        moved = {
            row: point.moved(point.position)
            for row, point in enumerate(self.points)
            if point.status and point.position and not point.predicted
            if places.get(point.label, point.position) != point.position
        }
        return self.changed(moved)

    def refined(self, fresh: PointList) -> PointList:
        """With the fresh predictions in place of the open points. A person's points are not touched.

        Nor is a prediction whose place was not recorded: someone may have moved it.
        """
        if not self.points:
            return fresh
        offers, rows = {point.label: point for point in fresh.points if not point.review}, {}
        for row, point in enumerate(self.points):
            if point.label in offers and point.is_open and (point.predicted or not point.position):
                texts = sorted((offers[point.label].text, point.text), key=len)
                rows[row] = offers[point.label]._replace(text=texts[1] if texts[0] in texts[1] else " ".join(texts))
        if not rows and self.open_count:
            raise SGMaRLError(
                "No open point can be refined. Either the model has other labels, or an older version made this list "
                "and did not record which points a person has moved."
            )
        return self.changed(rows)


def as_position(values: Sequence[float] | np.ndarray) -> Position | None:
    x, y, z = map(float, values)
    return (x, y, z) if math.isfinite(x + y + z) else None


def _moved(before: np.ndarray, now: np.ndarray) -> np.ndarray:
    """(n,) flags. Hardening a rigid transform moves every point, and corrects none: they keep their distances."""
    moved = np.linalg.norm(now - before, axis=1) > UNMOVED
    if not moved.all() or len(now) < 2:
        return moved
    then, since = (np.linalg.norm(points[:, None] - points[:WITNESSES], axis=2) for points in (before, now))
    return (np.abs(then - since) <= UNMOVED).sum(1) < max(2, then.shape[1] / 3)
