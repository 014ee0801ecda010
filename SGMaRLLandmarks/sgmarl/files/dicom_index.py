"""Which scans a folder's DICOM files make, from their headers alone."""

from __future__ import annotations

import warnings
from collections import Counter, defaultdict
from collections.abc import Iterator
from functools import lru_cache
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

if TYPE_CHECKING:
    import pydicom

# Plans, doses, contours and reports lie among the scans, and some have pixels.
NO_SCANS = ("RTSTRUCT", "RTPLAN", "RTDOSE", "RTRECORD", "SEG", "SR", "PR", "KO", "REG", "DOC")
LOCALIZERS = {"LOCALIZER", "SCOUT", "TOPOGRAM"}
RESULTS = (".json", ".csv", ".gz")


class Frame(NamedTuple):
    """One slice. What the header does not say is None.

    Attributes:
        number: Its place in its file.
        size, spacing: Along a row and along a column, in pixels and mm.
        directions: Of those two axes, as six numbers in LPS.
        position: Of the first pixel, in LPS mm.
    """

    file: Path
    number: int
    size: tuple[int, int]
    spacing: tuple[float, ...] | None
    directions: tuple[float, ...] | None
    position: tuple[float, ...] | None


class Series(NamedTuple):
    """Frames of one series that are alike in size and orientation. `name` tells it from the folder's others."""

    name: str
    frames: list[Frame]
    is_localizer: bool


class Index(NamedTuple):
    """A folder's series, and its DICOM files whose headers cannot be read."""

    series: list[Series]
    damaged: list[Path]

    @property
    def scans(self) -> list[Series]:
        """Beside a volume, a single picture is a localizer or a screenshot, whatever it calls itself."""
        wanted = [series for series in self.series if not series.is_localizer]
        return [series for series in wanted if len(series.frames) > 1] or wanted

    def of(self, file: Path) -> Series | None:
        holders = [series for series in self.series if any(frame.file == file for frame in series.frames)]
        return max(holders, key=lambda series: len(series.frames), default=None)


def is_dicom(path: Path) -> bool:
    if path.name.upper() == "DICOMDIR" or path.name.startswith(".") or not path.is_file():
        return False
    if path.suffix.lower() == ".dcm":
        return True
    try:
        with path.open("rb") as file:
            head = file.read(132)
    except OSError:
        return False
    # Old files have no preamble, and begin with the first elements of group 8.
    return head[128:] == b"DICM" or (
        head[:2] == b"\x08\x00" and head[2:4] in (b"\0\0", b"\5\0", b"\x08\0") and path.suffix != ".raw"
    )


def folder_index(folder: Path) -> Index:
    """It is kept until one of the files changes, but for those that a batch writes beside them."""
    files = (file for file in sorted(folder.iterdir()) if not file.name.startswith(".") and file.suffix not in RESULTS)
    return _folder_index(
        tuple((file, file.stat().st_mtime_ns, file.stat().st_size) for file in files if file.is_file())
    )


def index_around(file: Path) -> Index:
    """A radiograph or a file of many frames needs no neighbours, of which there may be thousands."""
    own = _index([file])
    frames = [frame for series in own.series for frame in series.frames]
    return folder_index(file.parent) if len(frames) == 1 and frames[0].position else own


@lru_cache(maxsize=4)
def _folder_index(stamps: tuple[tuple[Path, int, int], ...]) -> Index:
    return _index([file for file, _, _ in stamps if is_dicom(file)])


def _index(files: list[Path]) -> Index:
    import pydicom  # Slow to import, and most scans are not DICOM.

    groups: dict[Any, list[Series]] = defaultdict(list)
    damaged = []
    for file in files:
        try:
            with warnings.catch_warnings():
                warnings.simplefilter("ignore")
                header = pydicom.dcmread(file, stop_before_pixels=True, force=True)
                if header.get("Modality") in NO_SCANS:
                    continue
                frames, kinds = list(_frames(file, header)), np.atleast_1d(header.get("ImageType") or "").tolist()
                key = header.get("SeriesInstanceUID"), bool(LOCALIZERS & set(kinds))
                name = f"series-{int(header.get('SeriesNumber') or 0)}"
        except Exception:  # pydicom raises whatever its parsing happens to run into.
            damaged.append(file)
            continue
        for frame in frames:
            # A file with many frames, or with no place, is a scan by itself.
            alone = file if len(frames) > 1 or not frame.position else None
            group = groups[(*key, alone)]
            series = next((series for series in group if _alike(series.frames[0], frame)), None)
            if series is None:
                group.append(series := Series(name, [], key[1]))
            series.frames.append(frame)
    return Index(list(_named([series for group in groups.values() for series in group])), damaged)


def _named(every: list[Series]) -> Iterator[Series]:
    """By its file if it has one to itself, and otherwise by its number."""
    sharing = Counter(file for series in every for file in {frame.file for frame in series.frames})
    seen = Counter[str]()
    for series in every:
        file, *others = {frame.file for frame in series.frames}
        own = file.stem if file.suffix.lower() == ".dcm" else file.name
        name = series.name if others or sharing[file] > 1 else own
        seen[name] += 1
        yield series._replace(name=name if seen[name] == 1 else f"{name}-{seen[name]}")


def _alike(first: Frame, second: Frame) -> bool:
    ours, theirs = ([*frame.size, *(frame.spacing or ()), *(frame.directions or ())] for frame in (first, second))
    return len(ours) == len(theirs) and np.allclose(ours, theirs, rtol=0, atol=1e-3)


def _frames(file: Path, header: pydicom.Dataset) -> Iterator[Frame]:
    shared, each = (header.get(f"{kind}FunctionalGroupsSequence") or [] for kind in ("Shared", "PerFrame"))

    def value(number: int, group: str, *names: str) -> tuple[float, ...] | None:
        places = [item for holder in (*each[number : number + 1], *shared) for item in holder.get(group) or []]
        values = (place.get(name) for place in (*places, header) for name in names)
        return next((tuple(map(float, value)) for value in values if value), None)

    count = int(header.get("NumberOfFrames") or 1)
    if not 0 < count < 2**16:
        raise ValueError(count)
    for number in range(count):
        spacing = value(number, "PixelMeasuresSequence", "PixelSpacing", "ImagerPixelSpacing")
        directions = value(number, "PlaneOrientationSequence", "ImageOrientationPatient")
        position = value(number, "PlanePositionSequence", "ImagePositionPatient")
        if position and directions and number and not each:
            # A file of the older kind places only its first frame.
            step = float(header.get("SpacingBetweenSlices") or 0) * np.cross(directions[:3], directions[3:])
            position = tuple((position + number * step).tolist())
        if [len(given or [0] * size) for given, size in ((spacing, 2), (directions, 6), (position, 3))] != [2, 6, 3]:
            raise ValueError(file)
        spacing = spacing[::-1] if spacing and min(spacing) > 0 else None
        yield Frame(file, number, (int(header.Columns), int(header.Rows)), spacing, directions, position)
