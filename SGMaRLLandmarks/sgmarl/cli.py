"""The command `sgmarl`. Each command imports what it needs, so that `--help` is instant."""

from __future__ import annotations

import argparse
import gc
import io
import json
import logging
import os
import sys
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, NoReturn

from . import __version__
from .bundled import DEFAULT_MODEL, bundled_models
from .errors import OutputError, SGMaRLError
from .settings import PRESETS, Settings

if TYPE_CHECKING:
    from .scan_job import Outcome
    from .training import Progress

PROGRESS_SECONDS = 10


def run() -> NoReturn:
    """The whole process. Importing torch makes very many objects, of which none is garbage or needs taking apart."""
    gc.set_threshold(200_000)
    status = main()
    gc.freeze()
    sys.exit(status)


def main(arguments: Sequence[str] | None = None) -> int:
    options = _parser().parse_args(arguments)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    logging.basicConfig(format="%(message)s")
    logging.getLogger("sgmarl").setLevel(logging.INFO)
    try:
        if getattr(options, "spacing", None) is not None:
            from .spacing import parse_spacing

            options.spacing = parse_spacing(options.spacing)
        status = int(options.run(options))
        sys.stdout.flush()
        return status
    except SGMaRLError as error:
        print(f"sgmarl: {error}", file=sys.stderr)
        return 1
    except BrokenPipeError:
        # The reader, such as `head`, has seen enough. Python would complain again when it flushes at exit.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 1
    except KeyboardInterrupt:
        advice = " The same command with --resume goes on from the last checkpoint." if options.run is _train else ""
        print(f"sgmarl: stopped.{advice}", file=sys.stderr)
        return 130


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        "sgmarl", description="Find anatomical landmarks, also beyond the edge of the scan."
    )
    parser.add_argument("--version", action="version", version=__version__)
    commands = parser.add_subparsers(required=True, metavar="COMMAND")
    device = argparse.ArgumentParser(add_help=False)
    device.add_argument("--device", choices=("auto", "cpu", "cuda"), default="auto", help="default: auto")
    model = argparse.ArgumentParser(add_help=False)
    model.add_argument("--model", default=DEFAULT_MODEL, metavar="NAME_OR_FILE", help=f"default: {DEFAULT_MODEL}")

    spacing = argparse.ArgumentParser(add_help=False)
    spacing.add_argument("--spacing", metavar="MM", help="the voxels' size, in place of the files': 0.2 or 0.4x0.4x3")
    frame = argparse.ArgumentParser(add_help=False)
    frame.add_argument("--frame", type=str.upper, choices=("RAS", "LPS"), help="of tables with columns x, y, z")

    def command(run: Callable[[argparse.Namespace], int], *parents: argparse.ArgumentParser) -> argparse.ArgumentParser:
        child = commands.add_parser(run.__name__[1:], help=run.__doc__, description=run.__doc__, parents=parents)
        child.set_defaults(run=run)
        return child

    demo = command(_demo, device)
    demo.add_argument("-o", "--output", type=Path, default=Path("demo"), metavar="DIR", help="default: demo")
    demo.add_argument("--model", choices=list(bundled_models()), default=DEFAULT_MODEL, help="default: %(default)s")

    batch = argparse.ArgumentParser(add_help=False, parents=[spacing])
    batch.add_argument(
        "inputs", nargs="+", type=Path, metavar="INPUT", help="image files, DICOM folders, or folders of either"
    )
    batch.add_argument("-o", "--output", type=Path, required=True, metavar="DIR")
    batch.add_argument("--no-correction", action="store_true", help="leave the agents' points uncorrected by DeepSSM")
    batch.add_argument("--overwrite", action="store_true", help="replace existing results, edited ones too")
    spread = batch.add_mutually_exclusive_group()
    spread.add_argument("--jobs", type=int, default=1, metavar="N", help="local processes (default: 1)")
    spread.add_argument("--scheduler", metavar="ADDRESS", help="of a trusted Dask cluster that sees the same files")
    command(_detect, batch, model, device)
    command(_segment, batch, device).add_argument("--model", required=True, metavar="FILE", help="from train --cardiac")

    cases = argparse.ArgumentParser(add_help=False, parents=[spacing, frame])
    cases.add_argument(
        "folder", type=Path, metavar="FOLDER", help="images NAME.*, each with its NAME.mrk.json, .fcsv or .csv"
    )
    cases.add_argument("--labels", type=Path, metavar="DIR", help="where the labels are, if not beside the images")
    cases.add_argument("--unreviewed", action="store_true", help="take predictions that nobody has reviewed for labels")
    command(_check, cases).add_argument("--cardiac", action="store_true", help="check the label maps NAME_seg.nii.gz")

    train = command(_train, cases, device)
    train.add_argument("-o", "--output", type=Path, required=True, metavar="MODEL.safetensors")
    train.add_argument("--from", dest="base", metavar="NAME_OR_FILE", help="a model to fine-tune")
    train.add_argument("--preset", choices=PRESETS, help="default: fast. paper is the method as published")
    train.add_argument("--shapes", type=Path, metavar="FOLDER", help="landmark files for the shape model to learn from")
    train.add_argument("--cardiac", action="store_true", help="learn to segment, from label maps NAME_seg.nii.gz")
    budget = train.add_mutually_exclusive_group()
    budget.add_argument("--minutes", type=float, metavar="M", help="wall-clock budget, validation included")
    budget.add_argument("--steps", type=int, metavar="N", help=f"a repeatable budget (default: {Settings.steps})")
    train.add_argument("--seed", type=int, metavar="N", help=f"default: {Settings.seed}")
    train.add_argument("--resume", action="store_true", help="go on from MODEL.safetensors.checkpoint")
    train.add_argument("--overwrite", action="store_true", help="replace an existing model or checkpoint")

    evaluate = command(_evaluate, cases, model, device)
    evaluate.add_argument("--within", type=float, nargs="+", metavar="MM", help="distances for the success rates")
    evaluate.add_argument("--json", action="store_true", help="print JSON, with each case's errors too")

    measure = command(_measure, frame)
    measure.add_argument("inputs", nargs="+", type=Path, metavar="LANDMARKS", help="landmark files, or folders of them")
    measure.add_argument("-o", "--output", type=Path, metavar="TABLE.csv", help="also write a new table")
    measure.add_argument("--json", action="store_true", help="print JSON, with the planes and the Frankfort transform")

    command(_models)
    return parser


def _demo(options: argparse.Namespace) -> int:
    """Detect in the bundled sample scan, and draw the result."""
    from .demo import run_demo

    print(run_demo(options.output, options.model, options.device))
    return 0


def _detect(options: argparse.Namespace) -> int:
    """Write a markups file for each scan, and one table."""
    from .batch import detect_batch

    return _run_batch(detect_batch, options)


def _segment(options: argparse.Namespace) -> int:
    """Write a label map of the heart for each short-axis scan."""
    from .batch import segment_batch

    return _run_batch(segment_batch, options)


def _run_batch(batch: Callable[..., list[Outcome]], options: argparse.Namespace) -> int:
    def show(outcome: Outcome) -> None:
        print(
            outcome.message if outcome.result else f"sgmarl: {outcome.message}",
            file=sys.stdout if outcome.result else sys.stderr,
            flush=True,
        )

    outcomes = batch(
        options.inputs,
        options.output,
        options.model,
        device=options.device,
        correction=not options.no_correction,
        overwrite=options.overwrite,
        spacing=options.spacing,
        jobs=options.jobs,
        scheduler=options.scheduler,
        progress=show,
    )
    return 0 if all(outcome.result for outcome in outcomes) else 1


def _arguments(options: argparse.Namespace) -> dict[str, Any]:
    """The options of a command that has its function's own names."""
    return {name: value for name, value in vars(options).items() if name not in ("run", "json")}


def _check(options: argparse.Namespace) -> int:
    """Look for gaps, swapped labels and outliers in a folder of labelled scans."""
    from .checking import check

    report = check(**_arguments(options))
    print(report)
    return 1 if report.faults else 0


def _train(options: argparse.Namespace) -> int:
    """Train a model on a folder of labelled scans."""
    from .api import train

    due = 0.0

    def show(progress: Progress) -> None:
        nonlocal due
        if progress.seconds >= due or progress.fraction == 1:
            print(progress, flush=True)
            due = progress.seconds + PROGRESS_SECONDS

    model = train(progress=show, **_arguments(options))
    errors = model.provenance["validation_error"]
    print(f"Validation error of each landmark, on {model.provenance['validation_cases']} cases kept from the networks:")
    width = max(map(len, [*model.labels, "mean"]))
    for label, error in [*zip(model.labels, errors["landmarks"], strict=True), ("mean", errors["mean"])]:
        print(f"  {label:{width}}  {'not labelled in these cases' if error is None else f'{error:.3f} mm'}")
    print(f"Saved {options.output}")
    return 0


def _evaluate(options: argparse.Namespace) -> int:
    """Measure a model's errors on a folder of labelled scans."""
    from .api import evaluate

    evaluation = evaluate(**_arguments(options))
    print(json.dumps(evaluation.to_json(), indent=1) if options.json else evaluation)
    return 1 if evaluation.failures else 0


def _measure(options: argparse.Namespace) -> int:
    """Craniometric distances and angles from head-ct landmarks."""
    from .anatomy.craniometry import measure, write_measurements
    from .files.landmark_files import find_landmark_files

    if options.output and options.output.exists():
        raise OutputError(f"{options.output} exists. Choose another name.")
    results, status = {}, 0
    for path in (path for root in options.inputs for path in find_landmark_files(root) or [root]):
        try:
            results[str(path)] = measure(path, options.frame)
        except SGMaRLError as error:
            print(f"sgmarl: {error}", file=sys.stderr)
            status = 1
    if options.json:
        print(json.dumps({name: result.to_json() for name, result in results.items()}, indent=1))
    elif results:
        print("\n\n".join(f"{name}\n{result}" for name, result in results.items()))
    if options.output and results:
        write_measurements(options.output, results)
    return status


def _models(options: argparse.Namespace) -> int:
    """List the bundled models."""
    from .model import load_model

    for name, path in bundled_models().items():
        model = load_model(path, "cpu")
        default = ", the default" if name == DEFAULT_MODEL else ""
        print(f"{name}: {len(model.labels)} landmarks, {model.dims}D, {path.stat().st_size / 1e6:.1f} MB{default}")
        for line in filter(None, map(model.about.get, ("description", "notice", "terms"))):
            print(f"  {line}")
    return 0
