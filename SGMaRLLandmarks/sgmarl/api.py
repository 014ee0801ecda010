"""Training and evaluation on folders, as the command line, Python and Slicer all call them."""

from __future__ import annotations

import os
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path

from .bundled import DEFAULT_MODEL
from .checkpoint import Checkpoint
from .errors import OutputError, SGMaRLError
from .evaluation import Evaluation, evaluate_cases
from .files.datasets import read_cases
from .model import Model, load_model
from .settings import Settings
from .training import Progress, train_on_cases


def train(
    folder: str | os.PathLike[str],
    output: str | os.PathLike[str] | None = None,
    *,
    preset: str = "fast",
    minutes: float | None = None,
    steps: int | None = None,
    seed: int | None = None,
    device: str = "auto",
    resume: bool = False,
    overwrite: bool = False,
    progress: Callable[[Progress], None] | None = None,
) -> Model:
    """Train on a folder in which each image `NAME.*` has its landmarks in `NAME.mrk.json`.

    Args:
        output: Where to save the model. `OUTPUT.checkpoint` is kept beside it until the run has finished.
        minutes, steps: The budget, one or the other. Only a number of steps gives a repeatable model.
        resume: Go on from the checkpoint, with the budget and the seed that the run began with.
        overwrite: Replace a model or a checkpoint that is already at `output`.
        progress: Called about once a second.
    """
    if preset != "fast":
        raise SGMaRLError(f"There is no preset {preset!r}. The only one is 'fast'.")
    if minutes is not None and steps is not None:
        raise SGMaRLError("Give the budget in minutes or in steps, not both.")
    given = {
        name: value for name, value in {"minutes": minutes, "steps": steps, "seed": seed}.items() if value is not None
    }
    path = None if output is None else Path(output)
    checkpoint_path = None if path is None else path.with_name(f"{path.name}.checkpoint")
    resumed = _resumed(checkpoint_path, given) if resume else None
    settings = replace(Settings(**resumed.settings) if resumed else Settings(), **given)  # type: ignore[arg-type]
    if path and path.is_dir():
        raise OutputError(f"{path} is a folder. Name a file for the model, such as {path / 'model.safetensors'}.")
    if path and path.exists() and not (overwrite or resume):
        raise OutputError(f"{path} exists. Choose another name, or ask to overwrite it.")
    if checkpoint_path and checkpoint_path.exists() and not (overwrite or resume):
        raise OutputError(f"{checkpoint_path} holds an unfinished run. Resume it, or ask to overwrite it.")

    model = train_on_cases(read_cases(folder), settings, device, checkpoint_path, resumed, progress)
    if path and checkpoint_path:
        model.save(path)
        checkpoint_path.unlink(missing_ok=True)
    return model


def _resumed(path: Path | None, given: dict[str, float]) -> Checkpoint:
    if path is None or not path.exists():
        raise SGMaRLError(f"There is nothing to resume: {path or 'the checkpoint of an output file'} does not exist.")
    checkpoint = Checkpoint.load(path)
    for name, value in given.items():
        if checkpoint.settings[name] != value:
            raise SGMaRLError(f"The run in {path} did not begin with {name} = {value}. Leave {name} out to resume it.")
    return checkpoint


def evaluate(
    folder: str | os.PathLike[str],
    model: Model | str | os.PathLike[str] = DEFAULT_MODEL,
    *,
    device: str = "auto",
    within: Sequence[float] | None = None,
) -> Evaluation:
    """Detect in every labelled scan of a folder, and compare with its landmarks.

    Args:
        within: Distances in mm for the success rates. By default 2, 2.5, 3 and 4, times the power of ten that
            suits the anatomy's size.
    """
    return evaluate_cases(model if isinstance(model, Model) else load_model(model, device), read_cases(folder), within)
