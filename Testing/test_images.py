import numpy as np
import pytest
import SimpleITK as sitk
from hypothesis import given
from hypothesis import strategies as st

from sgmarl import Image
from sgmarl.errors import ImageError
from sgmarl.files.images import find_scans, read_image
from sgmarl.files.itk import from_simpleitk, to_simpleitk
from sgmarl.randomness import Random

VOXELS = np.random.default_rng(0).integers(0, 3000, (20, 30, 40)).astype(np.int16)


def write_series(folder, positions, uid="1.2.3", values=None):
    """Axial slices at LPS `positions`, under names that say nothing of their order."""
    folder.mkdir(exist_ok=True)
    writer = sitk.ImageFileWriter()
    writer.KeepOriginalImageUIDOn()
    writer.SetImageIO("GDCMImageIO")
    for index, position in enumerate(positions):
        part = sitk.GetImageFromArray(VOXELS[index] if values is None else np.full((30, 40), values[index], np.int16))
        part.SetSpacing((0.5, 0.5))
        tags = {
            "0008|0060": "CT",
            "0020|000e": uid,
            "0020|0037": "1\\0\\0\\0\\1\\0",
            "0020|0032": "\\".join(map(str, position)),
        }
        for key, value in tags.items():
            part.SetMetaData(key, value)
        writer.SetFileName(str(folder / f"IM{uid[-1]}{index * 7 % 23}"))
        writer.Execute(part)
    return folder


@given(st.integers(0, 2**31), st.sampled_from([".nii.gz", ".nrrd", ".mha"]))
def test_an_oblique_image_survives_its_file(tmp_path_factory, seed, suffix):
    axes = Random(seed).orientations(1, 3)[0].double().numpy() * [0.4, -0.5, 3]
    path = tmp_path_factory.mktemp("image") / f"a{suffix}"
    original = to_simpleitk(Image(VOXELS, axes, np.array([-9.0, 4, 70])))
    sitk.WriteImage(original, path)
    image = read_image(path)
    assert np.array_equal(image.voxels, VOXELS)
    assert image.to_world(np.array([3, 5, 7])) == pytest.approx(
        original.TransformIndexToPhysicalPoint((3, 5, 7)), abs=2e-2
    )


def test_one_slice_and_grey_stored_as_rgb_are_2d_images():
    one = sitk.GetImageFromArray(VOXELS[:1])
    one.SetOrigin((1, 2, 30))
    rgb = sitk.GetImageFromArray(np.stack([VOXELS[0]] * 3, -1), isVector=True)
    assert from_simpleitk(one).height == 30
    assert np.array_equal(from_simpleitk(one).voxels, VOXELS[0]) and np.array_equal(
        from_simpleitk(rgb).voxels, VOXELS[0]
    )


def test_a_time_series_is_refused():
    with pytest.raises(ImageError, match="series of 2 volumes"):
        from_simpleitk(sitk.JoinSeries([sitk.GetImageFromArray(VOXELS)] * 2))


@pytest.mark.parametrize("suffix", [".nii", ".nii.gz", ".nrrd", ".mha", ".tif", ".png", ".jpg"])
@pytest.mark.parametrize("compressed", [False, True])
def test_a_truncated_file_is_refused(tmp_path, suffix, compressed):
    path = tmp_path / f"a{suffix}"
    voxels = VOXELS.reshape(150, 160).astype(np.uint8) if suffix in (".png", ".jpg") else VOXELS
    sitk.WriteImage(sitk.GetImageFromArray(voxels), path, compressed)
    path.write_bytes(path.read_bytes()[: path.stat().st_size * 3 // 4])
    with pytest.raises(ImageError, match="cut short"):
        read_image(path)


def test_a_tilted_series_keeps_each_slice_where_its_header_says(tmp_path):
    positions = [(-5, 0.6 * index, 2 * index) for index in range(6)]
    folder = write_series(tmp_path / "ct", positions)
    for image in (read_image(folder), read_image(folder / "IM37")):
        assert np.array_equal(image.voxels, VOXELS[:6])
        np.testing.assert_allclose(image.to_world(np.array([[0, 0, k] for k in range(6)])), positions, atol=1e-6)


def test_uneven_slices_are_resampled_to_their_true_depths(tmp_path):
    depths = [0, 1, 2, 5, 8, 11]
    image = read_image(write_series(tmp_path / "ct", [(0, 0, depth) for depth in depths], values=np.array(depths) * 10))
    assert image.spacing[2] == 1 and image.voxels[:, 0, 0].tolist() == pytest.approx(list(range(0, 120, 10)))


def test_two_series_are_never_blended(tmp_path):
    write_series(tmp_path / "ct", [(0, 0, depth) for depth in range(4)], "1.2.3")
    write_series(tmp_path / "ct", [(0, 0, depth) for depth in range(4, 9)], "1.2.4")
    with pytest.raises(ImageError, match="2 DICOM series"):
        read_image(tmp_path / "ct")
    assert len(read_image(tmp_path / "ct" / "IM40").voxels) == 5


def test_scans_are_found_below_a_folder_and_keep_the_dots_in_their_names(tmp_path):
    write_series(tmp_path / "dicom", [(0, 0, 0), (0, 0, 1)])
    (tmp_path / "sub").mkdir()
    for name in ("B6.J_.nii.gz", "B6.J__seg.nii.gz", "sub/x.NRRD", "._B6.J_.nii.gz", "notes.txt", "B6.J_.mrk.json"):
        (tmp_path / name).touch()
    assert [scan.name.as_posix() for scan in find_scans(tmp_path)] == ["B6.J_", "dicom", "sub/x"]
