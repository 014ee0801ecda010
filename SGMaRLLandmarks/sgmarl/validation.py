"""Trying trained networks on the cases that were kept from them, whole and cut."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

import numpy as np

from .calibration import Calibration
from .errors import ImageError
from .image import Image
from .networks import Networks
from .search import MODES, Estimate, Mode, finish, search

CUTS = (1 / 3, 1 / 5, 1 / 2, 2 / 3)
SEARCHES_PER_CASE = len(MODES) * (1 + len(CUTS))


def validate(
    networks: Networks, scans: Iterable[tuple[Image, np.ndarray]]
) -> tuple[dict[Mode, Calibration], dict[str, Any]]:
    """Calibrate every mode of correction.

    Returns:
        The calibrations, and the mean errors in mm on the whole scans: "mean", and "landmarks" with None where no
        case had the label.
    """
    estimates: dict[Mode, list[Estimate]] = {mode: [] for mode in MODES}
    truths, errors = [], []
    for index, (image, points) in enumerate(scans):
        sides = [(index * len(CUTS) + cut) % (2 * image.dims) for cut in range(len(CUTS))]
        for view in [image, *(image.cut_off(points, share, side) for share, side in zip(CUTS, sides, strict=True))]:
            try:
                results = [finish(search(networks, view, mode)) for mode in MODES]
            except ImageError:
                continue  # The cut left nothing but background.
            for mode, result in zip(MODES, results, strict=True):
                estimates[mode].append(result)
            truths.append(points)
            if view is image:
                errors.append(np.linalg.norm(results[0].points - points, axis=1))
    table = np.ma.masked_invalid(errors)
    summary = {"mean": round(float(table.mean()), 4), "landmarks": table.mean(0).round(4).tolist()}
    return {mode: Calibration.fit(estimates[mode], truths, networks.shape.size) for mode in MODES}, summary
