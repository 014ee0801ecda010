"""Harder versions of a labelled scan."""

import itertools
from functools import partial

import numpy as np
import SimpleITK as sitk

from sgmarl import Image, Landmarks
from sgmarl.files.itk import from_simpleitk, to_simpleitk
from sgmarl.landmarks import Case
from sgmarl.randomness import Random


def turned(case: Case, seed: int) -> Case:
    """The subject in a random orientation, resampled linearly onto an upright grid that holds all of the scan."""
    image = case.load()
    rotation = Random(seed).orientations(1, 3)[0].double().numpy()
    corners = image.to_world(np.array(list(itertools.product(*[(0, size - 1) for size in image.size])))) @ rotation.T
    spacing = float(np.median(image.spacing))
    size = np.ceil(np.ptp(corners, axis=0) / spacing).astype(int) + 1
    back = sitk.AffineTransform(rotation.T.ravel().tolist(), [0.0] * 3)
    grid = {"outputOrigin": corners.min(0).tolist(), "outputSpacing": [spacing] * 3, "size": size.tolist()}
    resampled = sitk.Resample(to_simpleitk(image), transform=back, defaultPixelValue=float(image.voxels.min()), **grid)
    landmarks = Landmarks(case.landmarks.labels, case.landmarks.points @ rotation.T)
    return Case(f"{case.name} turned {seed}", landmarks, partial(from_simpleitk, resampled))


def cropped(case: Case, side: int, share: float = 1 / 3) -> Case:
    """The scan without one side, so that `share` of the landmarks are outside it."""

    def load() -> Image:
        return case.load().cut_off(case.landmarks.points, share, side)

    return Case(f"{case.name} side {side}", case.landmarks, load)
