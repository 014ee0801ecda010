import shutil

import numpy as np
import pytest

import sgmarl
from phantoms import LABELS, phantom, write_hearts, write_markups, write_phantoms


@pytest.fixture
def folder(tmp_path):
    return write_phantoms(tmp_path, range(8))


def test_a_clean_set_raises_no_doubt(folder, command):
    status, printed, _ = command("check", folder)
    assert status == 0 and printed.startswith("8 cases, 6 labels: 0 faults, 0 doubts.\nIn 8 of 8 cases: tip, ")


def test_swaps_outliers_and_gaps_are_named(folder):
    write_markups(folder / "patient.1.mrk.json", LABELS, phantom(1)[1][[0, 1, 3, 2, 4, 5]])
    write_markups(folder / "patient.2.mrk.json", LABELS, phantom(2)[1] * [-1, 1])
    write_markups(folder / "patient.3.mrk.json", LABELS, phantom(3)[1] + (np.arange(6) == 4)[:, None] * 12)
    write_markups(folder / "patient.4.mrk.json", LABELS[1:], phantom(4)[1][1:])
    report = sgmarl.check(folder)
    swap, mirror, outlier = report.doubts
    assert swap == "patient.1: =1+1 and crête look swapped." and mirror.startswith("patient.2: left and right")
    assert outlier.startswith("patient.3: far from the usual place: base (")
    assert report.coverage == dict.fromkeys(LABELS, 8) | {"tip": 7} and not report.faults


def test_every_fault_is_listed_and_what_is_left_out(folder, command):
    (folder / "patient.0.nii.gz").write_bytes(b"oops")
    (folder / "patient.1.mrk.json").unlink()
    write_markups(folder / "patient.2.mrk.json", [*LABELS, "lost"], [*phantom(2)[1], [np.nan] * 2])
    status, printed, _ = command("check", folder)
    assert status == 1 and printed.startswith("6 cases, 7 labels: 2 faults")
    assert all(
        words in printed for words in ("patient.0.nii.gz", "No case has 'lost'", "want of a landmark file: patient.1")
    )


def test_label_maps_are_checked_too(tmp_path):
    report = sgmarl.check(write_hearts(tmp_path, range(2)), cardiac=True)
    assert len(report.cases) == 8 and (report.coverage["C"], report.coverage["RV1"]) == (8, 6)


@pytest.mark.data
def test_swapped_sides_are_found_among_real_mice(data, mouse, tmp_path):
    for path in sorted((data / "mouse_skull_ct" / "train").iterdir())[:16]:
        shutil.copy(path, tmp_path)
    partners = mouse.networks.shape.symmetry.partners.numpy()
    left = int(np.flatnonzero(partners > np.arange(len(partners)))[0])
    one, every = np.arange(len(partners)), np.where(partners < 0, np.arange(len(partners)), partners)
    one[[left, partners[left]]] = partners[left], left
    for path, order in zip(sorted(tmp_path.glob("*.mrk.json")), (one, every), strict=False):
        points = sgmarl.read_landmarks(path).points_of(mouse.labels)
        path.unlink()
        write_markups(path, mouse.labels, points[order])
    pair, sides = (doubt for doubt in sgmarl.check(tmp_path).doubts if "swapped" in doubt)
    assert f"{mouse.labels[left]} and {mouse.labels[partners[left]]} look" in pair and "left and right" in sides
