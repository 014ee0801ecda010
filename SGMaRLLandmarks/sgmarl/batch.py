"""Many scans, each at its own risk."""

from __future__ import annotations

import hashlib
import os
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from .bundled import DEFAULT_MODEL
from .errors import ImageError, LandmarkFileError, OutputError, SGMaRLError
from .files.images import ScanFile, find_scans, read_image
from .files.markups import SUFFIX, find_markups, read_markups
from .files.tables import LANDMARK_COLUMNS, landmark_rows, write_table
from .image import Image
from .model import Model, load_model

TABLE = "landmarks.csv"


@dataclass(frozen=True)
class Outcome:
    """What became of one scan. `result` is its markups file, or None if it failed, and `message` says which."""

    scan: Path
    result: Path | None
    message: str


def detect_batch(
    inputs: str | os.PathLike[str] | Iterable[str | os.PathLike[str]],
    output: str | os.PathLike[str],
    model: Model | str | os.PathLike[str] = DEFAULT_MODEL,
    *,
    device: str = "auto",
    correction: bool = True,
    overwrite: bool = False,
    progress: Callable[[Outcome], None] | None = None,
) -> list[Outcome]:
    """Detect in files, DICOM folders and folders of either.

    Writes `OUTPUT/NAME.mrk.json` for each scan, keeping subfolders, and lists the folder's results in
    `OUTPUT/landmarks.csv`. A result that is already there is kept, unless `overwrite` is set.
    """
    roots = [Path(inputs)] if isinstance(inputs, str | os.PathLike) else [Path(root) for root in inputs]
    scans = list({scan.path.resolve(): scan for root in roots for scan in find_scans(root)}.values())
    if not scans:
        raise ImageError(f"There is no scan in {', '.join(map(str, roots)) or 'an empty list'}.")
    folder = Path(output)
    if (folder / TABLE).is_file() and not overwrite:
        with (folder / TABLE).open("rb") as table:
            if table.readline().strip() != ",".join(LANDMARK_COLUMNS).encode():
                raise OutputError(
                    f"{folder / TABLE} is someone else's table. Choose another folder, or ask to overwrite it."
                )
    model = model if isinstance(model, Model) else load_model(model, device)
    counts = Counter(str(scan.name).casefold() for scan in scans)
    outcomes = []
    for scan in scans:
        try:
            if counts[str(scan.name).casefold()] > 1:
                raise OutputError(
                    f"{scan.path}: another scan is also named {scan.name}, and their results would collide."
                )
            outcome = _detect_one(scan, folder / f"{scan.name}{SUFFIX}", model, correction, overwrite)
        except SGMaRLError as error:
            outcome = Outcome(scan.path, None, str(error))
        outcomes.append(outcome)
        if progress:
            progress(outcome)
    if any(outcome.result for outcome in outcomes):
        stale = {
            folder / f"{scan.name}{SUFFIX}" for scan, outcome in zip(scans, outcomes, strict=True) if not outcome.result
        }
        write_table(folder / TABLE, LANDMARK_COLUMNS, _rows(folder, stale))
    return outcomes


def _detect_one(scan: ScanFile, result: Path, model: Model, correction: bool, overwrite: bool) -> Outcome:
    image = read_image(scan.path)
    source = {"model": model.checksum, "scan": _checksum(image), "correction": "on" if correction else "off"}
    if result.exists() and not overwrite:
        recorded = read_markups(result)[2]
        if not recorded:
            return Outcome(scan.path, result, f"{scan.path}: kept {result}, which someone made or edited")
        changed = [key for key in source if recorded.get(key) != source[key]]
        if changed:
            raise OutputError(f"{result} is stale: it came from another {' and '.join(changed)}. Ask to overwrite it.")
        return Outcome(scan.path, result, f"{scan.path}: already done")
    try:
        found = replace(model.detect(image, correction), source=source)
    except ImageError as error:
        raise ImageError(f"{scan.path}: {error}") from error
    found.save(result, overwrite)
    return Outcome(scan.path, result, f"{scan.path}: {found.summary()}")


def _rows(folder: Path, stale: set[Path]) -> Iterator[list[str]]:
    """Earlier runs' results too, so that adding scans to a folder loses no rows."""
    for file in find_markups(folder):
        if file not in stale:
            with suppress(LandmarkFileError):
                yield from landmark_rows(file.relative_to(folder).as_posix()[: -len(SUFFIX)], file)


def _checksum(image: Image) -> str:
    digest = hashlib.sha256()
    for array in (image.size, image.axes, image.origin, image.voxels):
        digest.update(np.ascontiguousarray(array).data)
    return digest.hexdigest()
