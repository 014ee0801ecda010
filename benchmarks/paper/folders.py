"""Altered data sets, written as a user's folder would be."""

import json
from collections.abc import Iterable
from pathlib import Path

import SimpleITK as sitk

from sgmarl.files.itk import to_simpleitk
from sgmarl.landmarks import Case, in_space


def write_cases(folder: Path, cases: Iterable[Case]) -> Path:
    folder.mkdir(parents=True, exist_ok=True)
    for case in cases:
        sitk.WriteImage(to_simpleitk(case.load()), folder / f"{case.name}.nrrd")
        rows = zip(case.landmarks.labels, in_space(case.landmarks.points, 0), case.landmarks.placed, strict=True)
        points = [{"label": label, "position": point.tolist() if placed else ""} for label, point, placed in rows]
        markups = [{"type": "Fiducial", "coordinateSystem": "LPS", "controlPoints": points}]
        (folder / f"{case.name}.mrk.json").write_text(json.dumps({"markups": markups}))
    return folder
