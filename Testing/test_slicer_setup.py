"""First use. pip is real, and sees nothing but a folder that the test fills."""

import os
import subprocess
import sys
import types
import zipfile
from importlib.machinery import ModuleSpec

import pytest

from conftest import ROOT
from sgmarl.bundled import sample_scan

pytestmark = pytest.mark.slicer


def test_the_panel_opens_without_torch_and_says_what_it_needs(application, tmp_path):
    code = f"""
import os, sys
sys.path.insert(0, {str(ROOT / "Testing")!r})
sys.modules["torch"] = sys.modules["safetensors"] = None
from host.application import Application
application = Application({str(tmp_path)!r})
import SGMaRLLandmarks
print([name for name in sys.modules if name.startswith(("sgmarl.files", "SimpleITK", "SGMaRLLandmarksLib.panel"))])
application.load_volume({str(sample_scan())!r})
ui = application.open_module().ui
print(ui.setupBox.visible, ui.detectButton.enabled, ui.needsLabel.text)
application.click(ui.installButton)
print(ui.installLabel.text, flush=True)
os._exit(0)
"""
    printed = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout
    assert printed.startswith("[]\nTrue False This module needs:\nPyTorch: about 200 MB")
    assert "safetensors: under 1 MB" in printed and "Extensions Manager" in printed


def write_wheel(folder, name):
    files = {
        f"{name}.py": "",
        f"{name}-1.dist-info/METADATA": f"Metadata-Version: 2.1\nName: {name}\nVersion: 1\nRequires-Dist: numpy<1\n",
        f"{name}-1.dist-info/WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
        f"{name}-1.dist-info/RECORD": "",
    }
    with zipfile.ZipFile(folder / f"{name}-1-py3-none-any.whl", "w") as wheel:
        for path, text in files.items():
            wheel.writestr(path, text)


def test_installing_says_what_to_do_offline_and_then_shows_progress(application, panel, tmp_path, monkeypatch):
    def pip_install(requirements):
        """As Slicer's, which prints each line."""
        local = ["--isolated", "install", "--no-index", "--find-links", tmp_path, "--target", tmp_path / "site"]
        command = [sys.executable, "-m", "pip", "--disable-pip-version-check", *local, *requirements]
        result = subprocess.run(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)
        print(result.stdout)
        result.check_returncode()

    def install_torch(askConfirmation):
        print("Downloading torch\nProgress 50 of 200")
        seen.append((ui.installLabel.text, ui.installBar.value, ui.installBar.visible, ui.installButton.enabled))
        pip_install(["--no-deps", "large_probe"])

    ui, seen, environment = panel.ui, [], dict(os.environ)
    extension = types.ModuleType("PyTorchUtils")
    extension.__spec__ = ModuleSpec("PyTorchUtils", None)
    extension.PyTorchUtilsLogic = lambda: types.SimpleNamespace(installTorch=install_torch)
    monkeypatch.setitem(sys.modules, "PyTorchUtils", extension)
    monkeypatch.setattr("slicer.util.pip_install", pip_install)
    monkeypatch.setattr("SGMaRLLandmarksLib.requirements.TORCH", "large_probe")
    monkeypatch.setattr("SGMaRLLandmarksLib.requirements.SMALL_PACKAGES", ("small_probe",))
    monkeypatch.syspath_prepend(tmp_path / "site")
    application.load_volume(sample_scan())
    panel.enter()
    application.click(ui.installButton)
    assert "offline" in ui.installLabel.text and "--find-links wheels large_probe small_probe" in ui.installLabel.text
    assert not ui.detectButton.enabled
    for name in ("small_probe", "large_probe"):
        write_wheel(tmp_path, name)
    application.click(ui.installButton)
    assert seen == [("Downloading torch", 25, True, False)] and dict(os.environ) == environment
    assert not ui.setupBox.visible and ui.detectButton.enabled
