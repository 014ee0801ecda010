"""Rebuild the bundled `mouse-skull` model: python Resources/mouse-skull/recipe.py DATA/mouse_skull_ct/train"""

import argparse
import resource
import sys
import time
from dataclasses import replace
from pathlib import Path

import sgmarl
from sgmarl.bundled import FOLDER

ABOUT = {
    "description": "Micro-CT of the adult mouse head, in any pose. "
    "Scans and landmarks: Maga, Tustison and Avants, 2017.",
    "terms": "GPL-3.0. Research software, not a medical device.",
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("-o", "--output", type=Path, default=FOLDER / "mouse-skull.safetensors")
    options = parser.parse_args()
    started = time.monotonic()
    model = sgmarl.train(options.folder, device="cpu", progress=lambda progress: print(progress, flush=True))
    replace(model, about=ABOUT).save(options.output)
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)
    print(f"Trained in {(time.monotonic() - started) / 60:.1f} minutes, with a peak of {peak / 1e9:.2f} GB.")
    print(f"Mean validation error: {model.provenance['validation_error']['mean']} mm")


if __name__ == "__main__":
    main()
