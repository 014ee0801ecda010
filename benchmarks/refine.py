"""What pinned points do for the others, on cut mice: python benchmarks/refine.py DATA/mouse_skull_ct/test

A simulated annotator puts the least certain points exactly on their labels. The errors are those of the other points.
"""

import argparse
from collections import defaultdict
from pathlib import Path

import numpy as np

import sgmarl
from sgmarl.files.datasets import read_cases
from views import cropped

NEIGHBOURS = 3


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--model", default="mouse-skull")
    options = parser.parse_args()
    model, errors = sgmarl.load_model(options.model, "cpu"), defaultdict(list)
    for case in (cropped(whole, side) for whole in read_cases(options.folder) for side in range(6)):
        image, truth = case.load(), case.landmarks.points_of(model.labels)
        before, inside = model.detect(image), image.contains(truth)
        order = np.argsort(-before.radii)
        choices = {
            "The 5 least certain inside": order[inside[order]][:5],
            "All inside": np.flatnonzero(inside),
            "The 3 least certain outside": order[~inside[order]][:3],
        }
        for name, rows in choices.items():
            after = model.detect(image, pinned={model.labels[row]: truth[row] for row in rows})
            misses = np.linalg.norm(np.array([before.points, after.points]) - truth, axis=2).T
            free = ~np.isin(range(len(truth)), rows)
            distances = np.linalg.norm(truth[rows, None] - truth, axis=2) + np.where(free, 0, np.inf)
            near = np.isin(range(len(truth)), distances.argsort(1)[:, :NEIGHBOURS])
            for group, chosen in (("inside", inside), ("outside", ~inside), ("near", ~inside & near)):
                errors[name, group] += misses[free & chosen].tolist()
    print(f"| Pinned | Inside | Outside | Outside, and among a pin's {NEIGHBOURS} nearest |\n" + "| --- " * 4 + "|")
    for name in choices:
        pairs = (errors[name, group] for group in ("inside", "outside", "near"))
        print(
            f"| {name} | "
            + " | ".join("{:.3f} → {:.3f}".format(*np.mean(pair, 0)) if pair else "" for pair in pairs)
            + " |"
        )


if __name__ == "__main__":
    main()
