"""A folder of images with their markups files."""

from __future__ import annotations

import logging
import os
from collections import defaultdict
from collections.abc import Sequence
from functools import partial
from pathlib import Path

from ..errors import DatasetError
from ..landmarks import Case
from .images import find_scans, read_image
from .markups import SUFFIX, find_markups, read_landmarks

logger = logging.getLogger(__name__)


def read_cases(folder: str | os.PathLike[str]) -> list[Case]:
    """Pair each `NAME.mrk.json` in and below a folder with the image or DICOM folder `NAME`, in any letter case."""
    root = Path(folder)
    if not root.is_dir():
        raise DatasetError(f"{root} is not a folder.")
    scans = defaultdict(list)
    for scan in find_scans(root):
        scans[scan.name.as_posix().casefold()].append(scan.path)
    names = {file: file.relative_to(root).as_posix()[: -len(SUFFIX)] for file in find_markups(root)}
    if not names:
        found = "no landmark files" if scans else "no images and no landmark files"
        raise DatasetError(f"{root} holds {found}. Each image NAME.nii.gz, NAME.nrrd, ... needs its NAME{SUFFIX}.")
    orphans = [name + SUFFIX for name, key in ((name, name.casefold()) for name in names.values()) if key not in scans]
    if orphans:
        raise DatasetError(
            f"{root}: no image matches {_some(orphans)}. An image and its landmarks must share their name."
        )
    cases = []
    for file, name in names.items():
        paths = scans[name.casefold()]
        if len(paths) > 1:
            raise DatasetError(f"{file} matches more than one image: {_some([path.name for path in paths])}. Keep one.")
        cases.append(Case(name, read_landmarks(file), partial(read_image, paths[0])))
    labelled = {name.casefold() for name in names.values()}
    unlabelled = [paths[0].name for key, paths in scans.items() if key not in labelled]
    if unlabelled:
        logger.warning("Left out, for want of a landmark file: %s.", _some(unlabelled))
    return cases


def _some(names: Sequence[str]) -> str:
    return ", ".join(names[:5]) + (f" and {len(names) - 5} more" if len(names) > 5 else "")
