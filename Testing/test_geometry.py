import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from sgmarl import Image
from sgmarl.deepmaq.augmentation import Warp
from sgmarl.deepmaq.patches import Level, field_of_view, lattice, sample_patches
from sgmarl.deepmaq.pyramid import intensity_window, shrink
from sgmarl.geometry import fit_pose
from sgmarl.randomness import Random

CPU = torch.device("cpu")
seeds, dimensions = st.integers(0, 2**31), st.sampled_from([2, 3])


def ramp(seed, dims):
    """An oblique, sheared and perhaps flipped image whose value is a known linear function of position."""
    random = np.random.default_rng(seed)
    axes = np.linalg.qr(random.normal(size=(dims, dims)))[0] * random.uniform(0.5, 1.5, dims)
    axes += random.uniform(-0.1, 0.1, (dims, dims))
    size, origin, slope = (
        random.integers(24, 36, dims),
        random.uniform(-50, 50, dims),
        random.uniform(-1, 1, dims) / 400,
    )
    world = np.stack(np.indices(size[::-1])[::-1], -1) @ axes.T + origin
    return Image((world @ slope + 1).astype(np.float32), axes, origin), slope


@given(seeds, dimensions)
def test_a_known_similarity_is_recovered_despite_missing_points(seed, dims):
    random = Random(seed)
    source, rotation = random.normal(12, dims), random.orientations(1, dims)[0]
    target, weights = 1.3 * source @ rotation.T + 7, torch.ones(12)
    target[0], weights[0] = torch.nan, 0
    pose = fit_pose(source, target, weights)
    assert torch.allclose(pose.frame, 1.3 * rotation, atol=1e-4)
    assert torch.allclose(pose.undo(target)[1:], source[1:], atol=1e-4)


@given(seeds, dimensions)
def test_a_pose_never_mirrors(seed, dims):
    source = Random(seed).normal(12, dims)
    assert torch.linalg.det(fit_pose(source, source.flip(1), torch.ones(12)).rotation) == pytest.approx(1, abs=1e-4)


@pytest.mark.parametrize("dims", [2, 3])
def test_random_orientations_favour_no_direction(dims):
    rotations = Random(0).orientations(20000, dims)
    assert torch.allclose(rotations @ rotations.mT, torch.eye(dims), atol=1e-4)
    assert rotations.mean(0).abs().max() < 0.02


@given(seeds, dimensions)
def test_patches_of_stacked_scans_show_the_value_at_each_physical_point(seed, dims):
    images, slopes = zip(ramp(seed, dims), ramp(seed + 1, dims), strict=True)
    level = Level(images, [field_of_view(image) for image in images], CPU)
    centres = torch.tensor(np.array([image.to_world(image.size * 0.2) for image in images])).float()
    frames, offsets = 2.5 * Random(seed).orientations(2, dims), lattice(8, dims, CPU)
    values, inside = sample_patches(level, torch.arange(2), centres, frames, offsets)
    for image, slope, world, row, mask in zip(
        images, slopes, centres[:, None] + (frames @ offsets).mT, values, inside, strict=True
    ):
        indices = image.to_index(world.numpy())
        between = ((indices >= 0) & (indices <= image.size - 1)).all(1)
        np.testing.assert_allclose(row[between], (world.numpy() @ slope + 1)[between], atol=1e-4)
        assert (mask.numpy() != image.contains(world.numpy())).sum() <= 1


@given(seeds, dimensions)
def test_shrinking_keeps_values_in_place(seed, dims):
    image, slope = ramp(seed, dims)
    small = shrink(image, 3.0)
    index = small.size // 2
    assert small.voxels.size < image.voxels.size / 3
    assert small.voxels[tuple(index[::-1])] == pytest.approx(small.to_world(index) @ slope + 1, abs=1e-5)


@given(seeds, dimensions, st.integers(0, 3))
def test_a_cut_leaves_the_asked_share_outside_and_the_rest_in_place(seed, dims, side):
    image, slope = ramp(seed, dims)
    points = image.to_world(np.linspace(2, image.size - 3, 30))
    part = image.cut_off(points, 1 / 3, side)
    assert (~part.contains(points)).sum() in (9, 10, 11)
    assert part.voxels.flat[0] == pytest.approx(part.origin @ slope + 1, abs=1e-5)


@given(seeds, dimensions)
def test_targets_follow_a_warped_patch(seed, dims):
    random = Random(seed)
    warp, points = Warp.draw(4, dims, 16, 0.25, random), 5 * random.normal(4, dims, 9)
    assert (warp.apply(points) - points).abs().max() > 0.05
    assert torch.allclose(warp.apply(warp.undo(points)), points, atol=0.03)


def test_the_window_ignores_units_padding_air_and_metal():
    random = np.random.default_rng(0)
    head = random.choice([-1000, 40, 1200], (40, 40, 40), p=[0.5, 0.4, 0.1]) + random.normal(0, 10, (40, 40, 40))
    window = intensity_window(head)
    assert window == pytest.approx((-1000, 1200), abs=25)
    assert intensity_window(0.6 * head + 1000) == pytest.approx(0.6 * np.array(window) + 1000)
    with_metal = np.where(random.random(head.shape) < 0.002, 30000, head)
    for variant in (with_metal, *(np.pad(head, 3, constant_values=value) for value in (-3024, -1000, np.nan))):
        assert intensity_window(variant) == pytest.approx(window, abs=25)
