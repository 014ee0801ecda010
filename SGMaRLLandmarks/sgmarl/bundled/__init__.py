"""The models and the sample scan that ship with the engine. Light enough for Slicer to import at start-up."""

from __future__ import annotations

from pathlib import Path

FOLDER = Path(__file__).parent
DEFAULT_MODEL = "mouse-skull"
SAMPLE_SCAN = FOLDER / "mouse-skull-average.nii.gz"


def bundled_models() -> dict[str, Path]:
    """Each bundled model's file, by name."""
    return {path.stem: path for path in sorted(FOLDER.glob("*.safetensors"))}
