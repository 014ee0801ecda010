"""What a batch does with one scan, in whichever process it runs."""

from __future__ import annotations

import threading
from dataclasses import dataclass, replace
from functools import lru_cache, partial
from pathlib import Path
from typing import Literal

from .errors import ImageError, OutputError, SGMaRLError
from .files import label_maps, markups, point_tables
from .files.images import read_image
from .files.record import scan_checksum
from .model import Model, load_model
from .read_ahead import Reader
from .spacing import Spacing

TABLE = "landmarks.csv"
SUFFIXES = {"detect": markups.SUFFIX, "segment": label_maps.SUFFIX}
_LOADING = threading.Lock()


@dataclass(frozen=True)
class Outcome:
    """What became of one scan. `result` is its file, or None if it failed, and `message` says which.

    Attributes:
        number, total: How many scans were finished with this one, and the batch's size.
    """

    scan: Path
    result: Path | None
    message: str
    number: int = 1
    total: int = 1


@dataclass(frozen=True)
class ScanJob:
    """Doing a scan twice does no harm, so that a lost worker's scans can simply be done again.

    Attributes:
        model: In another process, its file, which that process loads once.
    """

    task: Literal["detect", "segment"]
    model: Model | Path
    device: str
    correction: bool
    overwrite: bool
    spacing: Spacing

    def reader(self, scan: Path) -> Reader:
        return partial(read_image, scan, self.spacing)

    def __call__(self, scan: Path, result: Path, read: Reader | None = None) -> Outcome:
        try:
            return self._run(scan, result, read or self.reader(scan))
        except SGMaRLError as error:
            return Outcome(scan, None, str(error))
        except Exception as error:
            return Outcome(scan, None, f"{scan}: {type(error).__name__}: {error}")

    def _run(self, scan: Path, result: Path, read: Reader) -> Outcome:
        with _LOADING:
            model = self.model if isinstance(self.model, Model) else _load(self.model, self.device)
        image = read()
        source = {
            "model": model.checksum,
            "scan": scan_checksum(image),
            "correction": "on" if self.correction else "off",
        }
        if not self.overwrite and (kept := self._earlier(scan, result, source)):
            return kept
        try:
            found = (model.detect if self.task == "detect" else model.segment)(image, self.correction)
        except ImageError as error:
            raise ImageError(f"{scan}: {error}") from error
        replace(found, source=source).save(result, self.overwrite)
        return Outcome(scan, result, f"{scan}: {found.summary()}")

    def _earlier(self, scan: Path, result: Path, source: dict[str, str]) -> Outcome | None:
        """The result that is already there. A person's table counts, since a new result would be read in its place."""
        if result.exists():
            record = markups.read_markups(result)[1] if self.task == "detect" else label_maps.read_record(result)
            if changed := record.differences(source):
                raise OutputError(
                    f"{result} is stale: it came from another {' and '.join(changed)}. Ask to overwrite it."
                )
            if record.untouched:
                return Outcome(scan, result, f"{scan}: already done")
        name = result.name.removesuffix(markups.SUFFIX)
        tables = [result.with_name(name + suffix) for suffix in point_tables.SUFFIXES if name + suffix != TABLE]
        theirs = next((path for path in (result, *tables) if path.exists()), None)
        return Outcome(scan, theirs, f"{scan}: kept {theirs}, which someone made or edited") if theirs else None


_load = lru_cache(maxsize=1)(load_model)
