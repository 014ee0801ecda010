"""Harder versions of a labelled scan."""

import itertools

import numpy as np
import SimpleITK as sitk

from sgmarl import Image, Landmarks
from sgmarl.landmarks import Case
from sgmarl.randomness import Random


def resampled(image: Image, directions: np.ndarray, spacing: float | np.ndarray) -> Image:
    """The scan, in place, interpolated linearly onto a grid along the (3, 3) `directions` that holds all of it."""
    corners = image.to_world(np.array(list(itertools.product(*[(0, size - 1) for size in image.size])))) @ directions
    axes, origin = directions * spacing, directions @ corners.min(0)
    size = np.ceil(np.ptp(corners, axis=0) / spacing).astype(int) + 1
    to_index = sitk.AffineTransform(
        (np.linalg.inv(image.axes) @ axes).ravel().tolist(), image.to_index(origin).tolist()
    )
    source, air = sitk.GetImageFromArray(image.voxels), max(float(image.voxels.min()), -1024)
    voxels = sitk.Resample(source, size.tolist(), to_index, defaultPixelValue=air)
    return Image(sitk.GetArrayFromImage(voxels), axes, origin)


def turned(case: Case, seed: int, spacing: float | None = None) -> Case:
    """The subject in a random orientation, on an upright grid."""
    image, rotation = case.load(), Random(seed).orientations(1, 3)[0].double().numpy()
    image = Image(image.voxels, rotation @ image.axes, rotation @ image.origin)
    image = resampled(image, np.eye(3), spacing or float(np.median(image.spacing)))
    return Case(
        f"{case.name} turned {seed}",
        Landmarks(case.landmarks.labels, case.landmarks.points @ rotation.T),
        lambda: image,
    )


def cropped(case: Case, side: int, share: float = 1 / 3) -> Case:
    """The scan without one side, so that `share` of the landmarks are outside it."""

    def load() -> Image:
        return case.load().cut_off(case.landmarks.points, share, side)

    return Case(f"{case.name} side {side}", case.landmarks, load)
