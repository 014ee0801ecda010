"""The models and the sample scans that ship with the engine. Light enough for Slicer to import at start-up."""

from __future__ import annotations

import json
from pathlib import Path

FOLDER = Path(__file__).parent
DEFAULT_MODEL = "head-ct"


def sample_scan(model: str = DEFAULT_MODEL) -> Path:
    """A bundled model's sample: an average of many training scans."""
    return FOLDER / f"{model}-average.nii.gz"


def bundled_models() -> dict[str, Path]:
    """Each bundled model's file, by name."""
    return {path.stem: path for path in sorted(FOLDER.glob("*.safetensors"))}


def model_notice(name: str) -> str:
    """What a bundled model's users must know, or "". Read by hand, because safetensors may not be installed."""
    if name not in bundled_models():
        return ""
    with bundled_models()[name].open("rb") as file:
        head = json.loads(file.read(int.from_bytes(file.read(8), "little")))
    return str(json.loads(head["__metadata__"]["sgmarl"])["header"]["about"].get("notice", ""))
