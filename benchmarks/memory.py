"""Peak memory of `sgmarl detect` on scans of 700³ voxels, start-up included: python benchmarks/memory.py

The scans are the bundled samples. A head fills its scan, and a mouse lies in a corner of one at its own voxel size.
"""

import os
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1] / "Testing"))

SIDE = 700
SCANS = {
    "head-ct": ("int16", ["a.nii.gz", "a.nrrd", "dicom", "frames.dcm"]),
    "mouse-skull": ("uint8", ["a.nii", "a.mha"]),
}


def write(model: str, path: Path) -> int:
    """Returns the bytes of the voxels."""
    import numpy as np
    import SimpleITK as sitk

    from dicoms import write_frames, write_series
    from sgmarl import Image
    from sgmarl.bundled import sample_scan
    from sgmarl.files.images import read_image
    from sgmarl.files.itk import to_simpleitk

    sample = read_image(sample_scan(model))
    voxels, axes = sample.voxels.astype(SCANS[model][0]), sample.axes
    if model == "head-ct":
        for axis, size in enumerate(voxels.shape):
            voxels = voxels.take(np.arange(SIDE) * size // SIDE, axis)
        axes = axes * sample.size / SIDE
    image = Image(np.pad(voxels, [(0, SIDE - size) for size in voxels.shape]), axes, sample.origin)
    if path.name in ("dicom", "frames.dcm"):
        write_series(path, image) if path.name == "dicom" else write_frames(path, image)
    else:
        sitk.WriteImage(to_simpleitk(image), path, compressionLevel=1)
    return image.voxels.nbytes


def main() -> None:
    print("| Model | Scan | Voxels, MB | Peak, MB | Times | Seconds |\n" + "| --- " * 6 + "|")
    for model, (kind, names) in SCANS.items():
        for name in names:
            # A child's peak counts what its parent held when it was started, so the scan is made elsewhere.
            with tempfile.TemporaryDirectory() as folder, ProcessPoolExecutor(1) as pool:
                size, started = pool.submit(write, model, Path(folder, name)).result() / 1e6, time.perf_counter()
                command = [sys.executable, "-m", "sgmarl", "detect", name, "-o", "out", "--model", model]
                _, status, usage = os.wait4(subprocess.Popen(command, cwd=folder, stdout=subprocess.DEVNULL).pid, 0)
                peak, seconds = (
                    usage.ru_maxrss * 1024 / 1e6,
                    "failed" if status else f"{time.perf_counter() - started:.1f}",
                )
            print(
                f"| `{model}` | `{name}`, {kind} | {size:.0f} | {peak:.0f} | {peak / size:.2f} | {seconds} |",
                flush=True,
            )


if __name__ == "__main__":
    main()
