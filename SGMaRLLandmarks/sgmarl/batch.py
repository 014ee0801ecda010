"""Many scans, each at its own risk."""

from __future__ import annotations

import os
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import takewhile
from pathlib import Path
from typing import TypeAlias

from .bundled import DEFAULT_MODEL
from .errors import Cancelled, ImageError, LandmarkFileError, OutputError, SGMaRLError
from .files import label_maps, point_tables
from .files.images import ScanFile, find_scans, identity, read_image, with_suffixes
from .files.markups import SUFFIX, find_markups, read_markups
from .files.record import Record, scan_checksum
from .files.tables import LANDMARK_COLUMNS, landmark_rows, write_table
from .image import Image
from .landmarks import Detection
from .model import Model, load_model
from .segmentation import Segmentation
from .spacing import Spacing

TABLE = "landmarks.csv"
Inputs: TypeAlias = "str | os.PathLike[str] | Iterable[str | os.PathLike[str]]"


@dataclass(frozen=True)
class Outcome:
    """What became of one scan. `result` is its file, or None if it failed, and `message` says which.

    Attributes:
        number, total: Its place in the batch, counted from 1, and the batch's size.
    """

    scan: Path
    result: Path | None
    message: str
    number: int = 1
    total: int = 1


def detect_batch(
    inputs: Inputs,
    output: str | os.PathLike[str],
    model: Model | str | os.PathLike[str] = DEFAULT_MODEL,
    *,
    device: str = "auto",
    correction: bool = True,
    overwrite: bool = False,
    spacing: Spacing = None,
    progress: Callable[[Outcome], None] | None = None,
) -> list[Outcome]:
    """Detect in files, DICOM folders and folders of either.

    Writes `OUTPUT/NAME.mrk.json` for each scan, keeping subfolders, and lists the folder's results in
    `OUTPUT/landmarks.csv`. A result that is already there is kept, unless `overwrite` is set. If `progress`
    raises `Cancelled`, the batch ends after that scan.
    """
    scans, folder = _find(inputs), Path(output)
    if (folder / TABLE).is_file() and not overwrite:
        with (folder / TABLE).open("rb") as table:
            if table.readline().strip() != ",".join(LANDMARK_COLUMNS).encode():
                raise OutputError(
                    f"{folder / TABLE} is someone else's table. Choose another folder, or ask to overwrite it."
                )
    model = model if isinstance(model, Model) else load_model(model, device)
    job = _Job(model.detect, SUFFIX, lambda path: read_markups(path)[1], model.checksum, correction, overwrite, spacing)
    outcomes = job.run(scans, folder, progress)
    if any(outcome.result for outcome in outcomes):
        stale = {
            folder / f"{scan.name}{SUFFIX}"
            for scan, outcome in zip(scans, outcomes, strict=False)
            if not outcome.result
        }
        write_table(folder / TABLE, LANDMARK_COLUMNS, _rows(folder, stale))
    return outcomes


def segment_batch(
    inputs: Inputs,
    output: str | os.PathLike[str],
    model: Model | str | os.PathLike[str],
    *,
    device: str = "auto",
    correction: bool = True,
    overwrite: bool = False,
    spacing: Spacing = None,
    progress: Callable[[Outcome], None] | None = None,
) -> list[Outcome]:
    """Like `detect_batch`, but with a cardiac model, and writes the label maps `OUTPUT/NAME_seg.nii.gz`."""
    scans = _find(inputs)
    model = model if isinstance(model, Model) else load_model(model, device)
    model.require_cardiac()
    job = _Job(model.segment, label_maps.SUFFIX, label_maps.read_record, model.checksum, correction, overwrite, spacing)
    return job.run(scans, Path(output), progress)


def _find(inputs: Inputs) -> list[ScanFile]:
    """Each scan once. Namesakes from different inputs are told apart by as much of their folders as it takes."""
    roots = [Path(inputs)] if isinstance(inputs, str | os.PathLike) else [Path(root) for root in inputs]
    unique: dict[Path, ScanFile] = {}
    for scan in (scan for root in roots for scan in find_scans(root)):
        unique.setdefault(identity(scan.path), scan)
    if not unique:
        raise ImageError(f"There is no scan in {', '.join(map(str, roots)) or 'an empty list'}.")
    scans, namesakes = with_suffixes(list(unique.values())), defaultdict(list)
    for index, scan in enumerate(scans):
        namesakes[str(scan.name).casefold()].append(index)
    for indices in (indices for indices in namesakes.values() if len(indices) > 1):
        paths = [Path(os.path.realpath(scans[index].path)) for index in indices]
        homes = [path.parts[1 : -len(scans[index].name.parts)] for index, path in zip(indices, paths, strict=True)]
        shared = len(list(takewhile(lambda parts: len(set(parts)) == 1, zip(*homes, strict=False))))
        for index, home in zip(indices, homes, strict=True):
            scans[index] = scans[index]._replace(name=Path(*home[shared:], scans[index].name))
    return scans


@dataclass(frozen=True)
class _Job:
    """What to do with each scan.

    Attributes:
        record: Reads what a result's file says of itself.
        model: The model's checksum.
    """

    work: Callable[[Image, bool], Detection | Segmentation]
    suffix: str
    record: Callable[[Path], Record]
    model: str
    correction: bool
    overwrite: bool
    spacing: Spacing

    def run(self, scans: list[ScanFile], folder: Path, progress: Callable[[Outcome], None] | None) -> list[Outcome]:
        counts = Counter(str(scan.name).casefold() for scan in scans)
        outcomes: list[Outcome] = []
        for scan in scans:
            try:
                if counts[str(scan.name).casefold()] > 1:
                    raise OutputError(
                        f"{scan.path}: another scan is also named {scan.name}, and their results would collide."
                    )
                outcome = self._run_one(scan.path, folder / f"{scan.name}{self.suffix}")
            except SGMaRLError as error:
                outcome = Outcome(scan.path, None, str(error))
            except Exception as error:
                outcome = Outcome(scan.path, None, f"{scan.path}: {type(error).__name__}: {error}")
            outcomes.append(replace(outcome, number=len(outcomes) + 1, total=len(scans)))
            try:
                if progress:
                    progress(outcomes[-1])
            except Cancelled:
                break
        return outcomes

    def _run_one(self, scan: Path, result: Path) -> Outcome:
        image = read_image(scan, self.spacing)
        source = {"model": self.model, "scan": scan_checksum(image), "correction": "on" if self.correction else "off"}
        if result.exists() and not self.overwrite:
            record = self.record(result)
            if changed := record.differences(source):
                raise OutputError(
                    f"{result} is stale: it came from another {' and '.join(changed)}. Ask to overwrite it."
                )
            return Outcome(scan, result, f"{scan}: {'already done' if record.untouched else _kept(result)}")
        # A result beside a person's table would be read in its place.
        for table in (Path(str(result)[: -len(SUFFIX)] + suffix) for suffix in point_tables.SUFFIXES):
            if self.suffix == SUFFIX and not self.overwrite and table.name != TABLE and table.exists():
                return Outcome(scan, table, f"{scan}: {_kept(table)}")
        try:
            found = replace(self.work(image, self.correction), source=source)
        except ImageError as error:
            raise ImageError(f"{scan}: {error}") from error
        found.save(result, self.overwrite)
        return Outcome(scan, result, f"{scan}: {found.summary()}")


def _kept(result: Path) -> str:
    return f"kept {result}, which someone made or edited"


def _rows(folder: Path, stale: set[Path]) -> Iterator[list[str]]:
    """Earlier runs' results too, so that adding scans to a folder loses no rows."""
    for file in find_markups(folder):
        if file not in stale:
            with suppress(LandmarkFileError):
                yield from landmark_rows(file.relative_to(folder).as_posix()[: -len(SUFFIX)], file)
