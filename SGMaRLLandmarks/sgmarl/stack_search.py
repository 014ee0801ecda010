"""A 2D model on the slices of a stack."""

from __future__ import annotations

from collections.abc import Callable, Generator
from contextlib import suppress
from dataclasses import replace

import numpy as np

from .errors import ImageError
from .image import Image
from .landmarks import Detection
from .stack import Stack, slice_label
from .trails import Step

MAX_SLICES = 500
# From a slice and a guess at its points, or None: the search's steps, and then its result, or None if it refuses.
Locate = Callable[[Image, np.ndarray | None], Generator[Step, None, Detection | None]]


def search_slices(stack: Stack, locate: Locate, linked: bool) -> Generator[Step, None, dict[int, Detection]]:
    """The result in each slice that shows the anatomy, from the middle outwards.

    Args:
        linked: The slices cross one organ. Once it is found whole, each slice's agents set out from the last
            slice's points, and it ends for good at the first slice that lacks it.
    """
    if len(stack) > MAX_SLICES:
        raise ImageError(f"It has {len(stack)} slices, and the limit for a 2D model is {MAX_SLICES}.")
    results: dict[int, Detection] = {}
    visited: set[int] = set()

    def visit(index: int, guess: np.ndarray | None) -> Generator[Step, None, Detection | None]:
        with suppress(ImageError):  # A blank slice.
            steps = locate(stack[index], guess)
            while True:
                try:
                    step = next(steps)
                except StopIteration as end:
                    visited.add(index)
                    return end.value
                progress = min(1.0, (len(visited) + step.progress) / len(stack))
                yield replace(step, points=stack.to_space(step.points, step.height), progress=progress)
        return None

    for seed in sorted(range(len(stack)), key=lambda index: abs(index - (len(stack) - 1) / 2)):
        if found := (yield from visit(seed, None)):
            results[seed] = found
            if linked and not found.lacking:
                break
    else:
        return dict(sorted(results.items()))
    results = {seed: found}
    for indices in (range(seed + 1, len(stack)), range(seed - 1, -1, -1)):
        guess = results[seed].points
        for index in indices:
            if not (found := (yield from visit(index, guess))):
                break
            results[index] = found
            moves = found.shown.points - guess
            guess = guess + np.where(np.isfinite(moves), moves, np.nanmean(moves, 0))
    return dict(sorted(results.items()))


def join_slices(stack: Stack, results: dict[int, Detection]) -> Detection:
    """One 3D result, whose labels name their slices."""
    first = next(iter(results.values()))
    rows = [(index, found, row) for index, found in results.items() for row in np.flatnonzero(found.shown.placed)]
    return Detection(
        [slice_label(found.labels[row], index) for index, found, row in rows],
        np.concatenate([stack.to_space(found.points[found.shown.placed], found.height) for found in results.values()]),
        np.array([found.radii[row] for _, found, row in rows]),
        source=first.source,
        definitions={slice_label(label, index): text for index in results for label, text in first.definitions.items()},
        statuses=[found.statuses[row] for _, found, row in rows],
    )
