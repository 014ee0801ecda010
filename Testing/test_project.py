import ast
import json
import os
import re
import shutil
import subprocess
import sys
import xml.etree.ElementTree as ElementTree

import pytest

from conftest import ROOT

MODULE = ROOT / "SGMaRLLandmarks"


def python(code):
    return subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout.split()


def test_cmake_lists_every_file_of_the_module():
    listed = set(re.findall(r"^  (\S+\.\w+)$", (MODULE / "CMakeLists.txt").read_text(), re.MULTILINE))
    files = [path.relative_to(MODULE).as_posix() for path in MODULE.rglob("*") if path.is_file()]
    assert listed == {name for name in files if not re.search(r"__pycache__|egg-info|CMakeLists", name)}
    assert [path.name for path in MODULE.glob("*.py")] == ["SGMaRLLandmarks.py"]


def test_the_engine_needs_no_file_library_and_the_help_no_torch():
    assert not {"SimpleITK", "matplotlib", "vtk", "slicer"} & set(
        python("import sgmarl.training, sys; print(*sys.modules)")
    )
    assert "torch" not in python("import sgmarl.cli, sys; print(*sys.modules)")


def test_the_demo_runs_from_a_wheel_outside_the_checkout(tmp_path):
    source = tmp_path / "source"
    shutil.copytree(ROOT, source, ignore=shutil.ignore_patterns(".*", "*.egg-info", "build", "demo"))
    install = ["install", "--quiet", "--no-deps", "--no-index", "--no-build-isolation", "--target", tmp_path / "site"]
    subprocess.run([sys.executable, "-m", "pip", *install, source], check=True)
    shutil.rmtree(source)
    code = "import sgmarl.cli; print(sgmarl.cli.__file__); raise SystemExit(sgmarl.cli.main(['demo']))"
    environment = {**os.environ, "PYTHONPATH": str(tmp_path / "site")}
    result = subprocess.run([sys.executable, "-c", code], cwd=tmp_path, env=environment, capture_output=True, text=True)
    assert result.returncode == 0 and result.stdout.startswith(str(tmp_path / "site"))
    assert list((tmp_path / "demo").glob("*.mrk.json"))


@pytest.mark.data
def test_the_module_uses_only_names_that_slicer_5_10_has(data):
    names = json.loads((data.parent / "slicer-5.10-names.json").read_text())
    too_new = {*names["only_in_slicer_core"]["classes"]}.union(*names["only_in_slicer_core"]["methods"].values())
    utilities = {name.split(".")[0] for name in names["python"]["util"]}
    sources = [*MODULE.glob("*.py"), *MODULE.glob("SGMaRLLandmarksLib/*.py")]
    used = [
        node
        for path in sources
        for node in ast.walk(ast.parse(path.read_text("utf-8")))
        if isinstance(node, ast.Attribute)
    ]
    assert not too_new & {node.attr for node in used}
    assert {node.attr for node in used if ast.unparse(node.value) == "slicer.util"} <= utilities
    for widget in ElementTree.parse(MODULE / "Resources" / "UI" / "SGMaRLLandmarks.ui").iter("widget"):
        if not widget.get("class").startswith("Q"):
            properties = {item.get("name") for item in widget.findall("property")} - {"toolTip", "minimumSize"}
            assert properties <= set(names["qt_classes"][widget.get("class")]["properties"])
