"""SGMaRL beside its peers, on the same test scans and the same cores: time, peak memory and error.

Models that are not yet in --work are trained first, each for the same time. Each method has a process to itself.
"""

import argparse
import multiprocessing
import resource
import statistics
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

NAMES = {
    "sgmarl": "SGMaRL",
    "quarter": "SGMaRL, trained for a quarter of the time",
    "heatmap": "Heatmap U-Net",
    "atlases": "Five atlases, ANTs SyN",
    "paper": "The preset `paper`, untrained, 100 steps an agent",
}
CONTESTS = {"cephalograms": ("sgmarl", "quarter", "heatmap"), "mouse_skull_ct": tuple(NAMES)}
# A method that is quicker than this is run again, so that its time is not that of a first call.
REPEAT_SECONDS = 5


def prepare(options: argparse.Namespace, data: str, method: str):
    from baselines.contestants import CONTESTANTS
    from baselines.fitting import Budget
    from paper.study import Study

    return CONTESTANTS[method](Study(options.data, options.work, Budget(options.minutes)), data)


def train(options: argparse.Namespace, data: str, method: str) -> None:
    prepare(options, data, method)


def measure(options: argparse.Namespace, data: str, method: str) -> tuple[float, float, list[float]]:
    """The median seconds for a loaded scan, the process's peak in MB, and each scan's mean error in mm."""
    import numpy as np

    (detect, cases), seconds, errors = prepare(options, data, method), [], []
    for case in cases[: options.scans]:
        image = case.load()
        truth = case.landmarks.points[:, : image.dims]
        for _ in range(2):
            started = time.perf_counter()
            points = detect(image, truth)
            if (taken := time.perf_counter() - started) > REPEAT_SECONDS:
                break
        seconds.append(taken)
        errors.append(float(np.linalg.norm(points - truth, axis=1).mean()))
    return statistics.median(seconds), peak_megabytes(), errors


def peak_megabytes() -> float:
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e6


def apart(function, *arguments):
    """Call it in a new process. That one's peak counts what this one holds, so this one imports little."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(function, *arguments).result()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, metavar="DATA", help="holds cephalograms and mouse_skull_ct")
    parser.add_argument("--work", type=Path, default=Path(__file__).parents[1] / "runs", help="default: runs")
    parser.add_argument("--minutes", type=float, default=10, help="of each training. Default: 10")
    parser.add_argument("--sets", nargs="+", choices=CONTESTS, default=list(CONTESTS))
    parser.add_argument("--methods", nargs="+", choices=NAMES, default=list(NAMES))
    parser.add_argument("--scans", type=int, help="only the first so many test scans, or 0 only to train")
    options = parser.parse_args()
    entries = [(data, method) for data in options.sets for method in CONTESTS[data] if method in options.methods]
    for entry in entries:
        apart(train, options, *entry)
    if options.scans == 0:
        return
    print("| Scans | Method | Seconds | Times the first | Peak, MB | Error, mm |\n" + "| --- " * 6 + "|")
    firsts = {}
    for data, method in entries:
        seconds, peak, errors = apart(measure, options, data, method)
        error = f"{statistics.mean(errors):.3f} ± {statistics.pstdev(errors):.3f}"
        times = seconds / firsts.setdefault(data, seconds)
        cells = f"{len(errors)} `{data}`", NAMES[method], f"{seconds:.3f}", f"{times:.1f}", f"{peak:.0f}", error
        print(f"| {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
