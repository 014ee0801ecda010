"""One detection through each interface that users call: xvfb-run -a python benchmarks/interfaces.py SCAN [MODEL]"""

import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1] / "SGMaRLLandmarks"))
sys.path.insert(0, str(Path(__file__).parents[1] / "Testing"))

import sgmarl
from host.application import Application
from sgmarl.bundled import DEFAULT_MODEL
from sgmarl.files.images import read_image


def report(name: str, action: Callable[[], object]) -> None:
    seconds = []
    for _ in range(6):
        started = time.perf_counter()
        action()
        seconds.append(time.perf_counter() - started)
    print(f"{name}: {statistics.median(seconds[1:]):.2f} s", flush=True)


def main(scan: str, name: str = DEFAULT_MODEL) -> None:
    model, image = sgmarl.load_model(name, "cpu"), read_image(Path(scan))
    report("API, loaded scan", lambda: model.detect(image))
    with tempfile.TemporaryDirectory() as folder:
        application = Application(folder)
        volume, panel = application.load_volume(scan), application.open_module()
        panel.ui.modelSelector.currentText = name
        report("Logic class", lambda: panel.logic.detect(volume, name))

        def click() -> None:
            application.click(panel.ui.detectButton)
            application.wait_until(lambda: panel.ui.detectButton.enabled)

        report("Panel, trails on", click)
        application.click(panel.ui.trailsSwitch)
        report("Panel, trails off", click)
        command = [sys.executable, "-m", "sgmarl", "detect", scan, "-o", folder, "--model", name, "--overwrite"]
        report(
            "Command line, with start-up and reading", lambda: subprocess.run(command, check=True, capture_output=True)
        )


if __name__ == "__main__":
    main(*sys.argv[1:])
