"""The error on test mice after 3, 5, 10 and 32 labelled scans: python benchmarks/learning_loop.py DATA/mouse_skull_ct

Every model starts from nothing, because the bundled one has seen all the training scans.
"""

import argparse
from pathlib import Path

import numpy as np

import sgmarl
from baselines.fitting import Budget
from paper.folders import write_cases
from paper.study import Study
from sgmarl.files.datasets import read_cases


def trained(study: Study, count: int) -> sgmarl.Model:
    """On the first `count` scans of one shuffled order, so that each set holds the smaller ones."""
    cases = read_cases(study.data / "train")
    chosen = [cases[index] for index in np.random.default_rng(0).permutation(len(cases))[:count]]
    return study.model(f"scans-{count}", lambda: write_cases(study.work / str(count), chosen))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--counts", type=int, nargs="+", default=[3, 5, 10, 32])
    parser.add_argument("--minutes", type=float, default=5)
    parser.add_argument("--work", type=Path, default=Path(__file__).parents[1] / "runs" / "loop")
    options = parser.parse_args()
    study = Study(options.data, options.work, Budget(options.minutes))
    lines = [
        "| Labelled scans | Steps | Mean error, mm | Within 0.4 mm | In the radius | Refused |",
        "| --- " * 6 + "|",
    ]
    for count in options.counts:
        model = trained(study, count)
        result = sgmarl.evaluate(options.data / "test", model, within=[0.4])
        figures = result.statistics()
        lines.append(
            f"| {count} | {model.provenance['steps']:,} | {figures['mean']:.3f} | {figures['success']['0.4']:.1%} "
            f"| {figures['coverage']:.1%} | {len(result.failures)} |"
        )
    print("\n".join(lines))


if __name__ == "__main__":
    main()
