import json
import logging
import shutil

import numpy as np
import pytest
import SimpleITK as sitk
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.transform import Rotation

import sgmarl
from phantoms import LABELS, heart, phantom, write_hearts, write_markups, write_phantoms
from sgmarl import Detection
from sgmarl.errors import DatasetError, LandmarkFileError, OutputError
from sgmarl.files.datasets import read_cases, read_drawings, read_shapes
from sgmarl.files.label_maps import write_labels
from sgmarl.files.markups import read_markups, write_review
from sgmarl.files.tables import landmark_rows
from sgmarl.review import PointList
from sgmarl.worklist import Worklist, parse_names


def prediction(seed, statuses=("found",) * 6, radius=1.0):
    definitions = {"tip": "Where it ends."}
    return Detection(LABELS, phantom(seed, 3)[1], np.full(6, radius), statuses=list(statuses), definitions=definitions)


def edit(path, change):
    """As any other tool would: the positions, and nothing else."""
    document = json.loads(path.read_text("utf-8"))
    controls = document["markups"][0]["controlPoints"]
    for control, point in zip(controls, change(np.array([control["position"] for control in controls])), strict=True):
        control["position"] = point.tolist()
    path.write_text(json.dumps({"markups": document["markups"]}))


def states(path):
    return [point.state for point in read_markups(path)[0].points]


@given(
    st.lists(st.tuples(st.integers(0, 5), st.sampled_from(["accept", "absent"]) | st.tuples(*[st.floats(-99, 99)] * 3)))
)
def test_any_review_survives_its_file(tmp_path_factory, edits):
    path = tmp_path_factory.mktemp("review") / "scan.mrk.json"
    prediction(0, ["found", "uncertain", "inferred"] * 2).save(path)
    points = read_markups(path)[0]
    for row, action in edits:
        point = points.points[row]
        points = points.changed(
            {row: point.accepted() if action == "accept" else point.moved(None if action == "absent" else action)}
        )
    write_review(points, path)
    again = read_markups(path)[0]
    assert [point._replace(predicted=None) for point in again.points] == [
        point._replace(predicted=None) for point in points.points
    ]
    assert again.points[0].text == "Where it ends."


@given(st.sets(st.integers(0, 5), max_size=3), st.booleans(), st.integers(0, 99))
def test_a_point_that_any_tool_moves_is_corrected_and_a_hardened_transform_corrects_none(
    tmp_path_factory, moved, harden, seed
):
    path, random = tmp_path_factory.mktemp("moved") / "scan.mrk.json", np.random.default_rng(seed)
    prediction(0).save(path)
    drags = np.isin(range(6), list(moved))[:, None] * random.uniform(0.3, 2, (6, 3))
    turn = Rotation.from_rotvec(random.normal(size=3) * harden)
    edit(path, lambda points: turn.apply(points + drags) + 7 * harden)
    assert states(path) == ["corrected" if row in moved else "found" for row in range(6)]
    assert [row[5] for row in landmark_rows("scan", path)] == states(path)


def test_a_list_that_does_not_record_its_predictions_places_opens_whole_and_is_never_refined(tmp_path):
    controls = [
        {"label": "tip", "position": [1, 2, 3], "description": "uncertain (check it), 90% radius 0.512 mm. Mine."}
    ]
    old = read_markups(write_markups(tmp_path / "old.mrk.json", [], [], controlPoints=controls))[0]
    assert old.points[0][:5] == ("tip", (1, 2, 3), False, "uncertain", 0.512)
    assert old.points[0].description == controls[0]["description"]
    with pytest.raises(sgmarl.SGMaRLError, match="older version"):
        old.refined(PointList.of(prediction(0)))
    dragged = PointList((old.points[0]._replace(position=(1, 2, 4)),))
    assert dragged.following(old).points[0].state == "corrected"


def test_a_review_keeps_whatever_else_the_file_holds(tmp_path):
    path = write_markups(
        tmp_path / "a.mrk.json", ["a", "b"], [[1, 2, 3], [4, 5, 6]], coordinateSystem="RAS", display={"opacity": 0.5}
    )
    document = json.loads(path.read_text())
    document["markups"].append({"type": "Curve", "controlPoints": [{"label": "c", "position": [0, 0, 1]}]})
    path.write_text(json.dumps(document))
    points = read_markups(path)[0]
    write_review(points.changed({0: points.points[0].moved((7, 8, 9))}), path)
    first, curve = json.loads(path.read_text())["markups"]
    assert curve == document["markups"][1] and first["display"] == {"opacity": 0.5}
    assert sgmarl.read_landmarks(path).points.tolist() == [[7, 8, 9], [-4, -5, 6]]


def test_an_accepted_guess_keeps_its_caveat_and_an_accepted_doubt_loses_it(detection):
    statuses = [{"G": "inferred", "Op": "uncertain"}.get(label, "found") for label in detection.labels]
    points = PointList.of(Detection(detection.labels, detection.points, detection.radii, statuses=statuses))
    assert points.accepted().open_count == 1
    assert sgmarl.measure(points.accepted(["G", "Op"]).landmarks)["Cranial length"].caveat == "inferred: G"


def test_unreviewed_points_are_no_labels_unless_asked_for(tmp_path, caplog, command, flat_model_file):
    folder = write_phantoms(tmp_path / "cases", range(100, 103))
    sgmarl.detect_batch(folder, tmp_path / "results", flat_model_file)
    with pytest.raises(DatasetError, match="only 18 predicted points in 3 files that nobody has reviewed"):
        sgmarl.train(folder, labels=tmp_path / "results", steps=1)
    path = tmp_path / "results" / "patient.100.mrk.json"
    write_review(read_markups(path)[0].accepted(LABELS[:2]), path)
    edit(path, lambda points: points + (np.arange(6) == 5)[:, None] * [0.5, 0, 0])
    with caplog.at_level(logging.WARNING):
        (case,) = read_cases(folder, labels=tmp_path / "results")
    assert case.landmarks.placed.tolist() == [True, True, False, False, False, True]
    assert "Left out 15 predicted points in 3 files" in caplog.text and list(read_shapes(path.parent)) == [case.name]
    for options, count in (([], 3), (["--unreviewed"], 18)):
        printed = command("evaluate", folder, "--labels", path.parent, "--model", flat_model_file, "--json", *options)[
            1
        ]
        assert json.loads(printed)["all"]["count"] == count


def test_unreviewed_label_maps_are_no_labels_until_someone_changes_them(tmp_path, caplog):
    folder = write_hearts(tmp_path, range(3))
    for seed in (0, 1):
        image, labels = heart(seed)
        write_labels(
            folder / f"subject{seed}_frame01_seg.nii.gz", sgmarl.Image(labels, image.axes, image.origin), {}, True
        )
    edited = sitk.ReadImage(folder / "subject1_frame01_seg.nii.gz")
    edited[48, 48, 2] = 2
    sitk.WriteImage(edited, folder / "subject1_frame01_seg.nii.gz")
    assert [drawing.name for drawing in read_drawings(folder)] == ["subject1_frame01", "subject2_frame01"]
    assert "Left out 1 predicted label maps" in caplog.text and len(read_drawings(folder, unreviewed=True)) == 3


def test_a_worklist_puts_the_least_certain_first_and_resumes(tmp_path):
    folder = write_phantoms(tmp_path, range(5))
    (folder / "patient.4.mrk.json").unlink()
    for seed, statuses, radius in ((1, ["found"] * 6, 1), (2, ["found"] * 6, 2), (3, ["uncertain"] + ["found"] * 5, 1)):
        prediction(seed, statuses, radius).save(folder / f"patient.{seed}.mrk.json", overwrite=True)
    worklist = Worklist(folder, names={"extra": "One more."})
    assert [entry.name[-1] for entry in worklist.entries] == list("43210") and not worklist.entries[-1].is_done
    assert Worklist(folder).entries[-1].is_done
    worklist.save(worklist.open(2).accepted())
    resumed = Worklist(folder)
    assert resumed.entries[resumed.index].name == "patient.2" and resumed.names == {"extra": "One more."}
    assert states(folder / "patient.2.mrk.json") == ["accepted"] * 6 + ["unplaced"]


def test_a_worklist_never_overwrites_what_someone_else_has_saved(tmp_path):
    worklist = Worklist(write_phantoms(tmp_path, range(2)))
    points = worklist.open(0)
    shutil.copy(tmp_path / "patient.1.mrk.json", tmp_path / "patient.0.mrk.json")
    with pytest.raises(OutputError, match="changed by someone else"):
        worklist.save(points)
    assert (tmp_path / "patient.0.mrk.json").read_bytes() == (tmp_path / "patient.1.mrk.json").read_bytes()


@pytest.mark.parametrize("text", ["a\nb c\n", "a, b c", " a ;b c;", "a\tb c", "\r\n a:\r\n\r\nb c \r\n"])
def test_names_are_read_as_people_type_them(text):
    assert parse_names(text) == {"a": "", "b c": ""}


def test_names_take_definitions_and_no_repeats():
    assert parse_names("N: nasion: the root, of the nose\nS\tsella") == {
        "N": "nasion: the root, of the nose",
        "S": "sella",
    }
    with pytest.raises(LandmarkFileError, match="'a' more than once"):
        parse_names("a\na")
