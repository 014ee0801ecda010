from dataclasses import replace

import numpy as np
import pytest
import SimpleITK as sitk

import sgmarl
from phantoms import LABELS, phantom, write_markups, write_phantoms
from sgmarl.errors import DatasetError
from sgmarl.files.itk import to_simpleitk

NEW_LABELS = ["between", *LABELS[:0:-1]]


def enlarged(seed):
    """Half as large again, with a new landmark in place of an old one, and in another order."""
    image, points = phantom(seed)
    return sgmarl.Image(image.voxels, image.axes * 1.5, image.origin * 1.5), 1.5 * np.array(
        [points[1:3].mean(0), *points[:0:-1]]
    )


def test_a_few_steps_adapt_a_model_to_other_labels_and_another_size(flat_model_file, tmp_path, command):
    for seed in range(20, 25):
        image, points = enlarged(seed)
        sitk.WriteImage(to_simpleitk(image), tmp_path / f"{seed}.nrrd")
        write_markups(tmp_path / f"{seed}.mrk.json", NEW_LABELS, points)
    base = replace(
        sgmarl.load_model(flat_model_file), about={"terms": "Mine.", "notice": "Old."}, definitions={"base": "Low."}
    )
    base.save(tmp_path / "base.safetensors")
    assert (
        command(
            "train",
            tmp_path,
            "-o",
            tmp_path / "new.safetensors",
            "--from",
            tmp_path / "base.safetensors",
            "--steps",
            50,
        )[0]
        == 0
    )
    model, (image, points) = sgmarl.load_model(tmp_path / "new.safetensors"), enlarged(100)
    errors = np.linalg.norm(model.detect(image).points - points, axis=1)
    assert model.labels == NEW_LABELS and errors[1:].mean() < 1.5 and errors[0] < 6
    assert (model.about, model.definitions, model.provenance["base"]) == (
        {"terms": "Mine."},
        {"base": "Low."},
        base.checksum,
    )


def test_a_cancelled_run_resumes_to_the_same_model_and_only_from_the_same_base(flat_model_file, tmp_path):
    def cancel(progress):
        raise sgmarl.Cancelled

    folder, output = write_phantoms(tmp_path / "cases", range(3)), tmp_path / "model.safetensors"
    with pytest.raises(sgmarl.Cancelled):
        sgmarl.train(folder, output, base=flat_model_file, steps=3, progress=cancel)
    with pytest.raises(DatasetError, match="model to start from have changed"):
        sgmarl.train(folder, output, resume=True)
    resumed = sgmarl.train(folder, output, base=flat_model_file, resume=True)
    assert resumed.checksum == sgmarl.train(folder, base=flat_model_file, steps=3).checksum


@pytest.mark.parametrize(("dims", "message"), [(2, "cases are 2D"), (3, "need 3 of its labels")])
def test_a_base_that_does_not_suit_the_cases_is_refused(tmp_path, dims, message):
    with pytest.raises(DatasetError, match=message):
        sgmarl.train(write_phantoms(tmp_path, range(2), dims), base="head-ct", steps=1)
