"""Check CUDA against the CPU, and time it. The GPU machine needs only torch, numpy and safetensors.

python benchmarks/gpu.py pack FOLDER cases.npz    # where SimpleITK and the data are
python benchmarks/gpu.py run cases.npz            # on the GPU
"""

import argparse
import sys
import time
from functools import partial
from pathlib import Path

import numpy as np

sys.path.insert(0, str(Path(__file__).parents[1] / "SGMaRLLandmarks"))

from sgmarl import Image, Landmarks, Model, load_model
from sgmarl.bundled import DEFAULT_MODEL
from sgmarl.landmarks import Case
from sgmarl.settings import Settings
from sgmarl.training import train_on_cases


def pack(folder: Path, archive: Path) -> None:
    from sgmarl.files.datasets import read_cases

    arrays = {}
    for index, case in enumerate(read_cases(folder)):
        image = case.load()
        parts = {"voxels": image.voxels, "axes": image.axes, "origin": image.origin}
        parts |= {"labels": np.array(case.landmarks.labels), "points": case.landmarks.points}
        arrays |= {f"{index}.{name}": array for name, array in parts.items()}
    np.savez_compressed(archive, **arrays)


def unpack(archive: Path) -> list[Case]:
    arrays = dict(np.load(archive))
    return [
        Case(
            str(index),
            Landmarks(arrays[f"{index}.labels"].tolist(), arrays[f"{index}.points"]),
            partial(Image, *(arrays[f"{index}.{name}"] for name in ("voxels", "axes", "origin"))),
        )
        for index in range(sum(name.endswith(".voxels") for name in arrays))
    ]


def compare(on_gpu: Model, on_cpu: Model, cases: list[Case]) -> None:
    gaps, repeats, seconds = [], [], []
    for case in cases:
        image = case.load()
        first = on_gpu.detect(image)
        started = time.perf_counter()
        second = on_gpu.detect(image)
        seconds.append(time.perf_counter() - started)
        repeats.append(np.array_equal(first.points, second.points))
        gaps.append(np.linalg.norm(first.points - on_cpu.detect(image).points, axis=1).max() / image.spacing.min())
    print(f"Largest distance from the CPU's points: {max(gaps):.4f} voxels, over {len(cases)} scans")
    print(f"Identical when repeated: {sum(repeats)} of {len(cases)}")
    print(f"Detection on a loaded scan: median {1000 * np.median(seconds):.0f} ms")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("action", choices=("pack", "run"))
    parser.add_argument("paths", type=Path, nargs="+")
    parser.add_argument("--model", default=DEFAULT_MODEL)
    parser.add_argument("--steps", type=int, default=Settings.steps, help="of training, or 0 to leave it out")
    options = parser.parse_args()
    if options.action == "pack":
        pack(*options.paths)
        return

    import logging

    import torch

    class Fail(logging.Handler):
        def emit(self, record: logging.LogRecord) -> None:
            sys.exit(f"These would not be the GPU's figures: {record.getMessage()}")

    logging.getLogger("sgmarl.device").addHandler(Fail())
    on_gpu, cases = load_model(options.model, "cuda"), unpack(*options.paths)
    print(f"{torch.cuda.get_device_name()}, torch {torch.__version__}")
    compare(on_gpu, load_model(options.model, "cpu"), cases)
    if options.steps:
        started = time.perf_counter()
        model = train_on_cases(cases, Settings(steps=options.steps), "cuda")
        error = model.provenance["validation_error"]["mean"]
        print(f"Training, {options.steps} steps: {time.perf_counter() - started:.0f} s, validation error {error} mm")


if __name__ == "__main__":
    main()
