"""Build the demo's sample: the average of a folder's scans, each warped onto the mean of their landmarks.

python Resources/average_scan.py FOLDER OUTPUT.nii.gz --spacing MM
"""

import argparse
from pathlib import Path

import numpy as np
import SimpleITK as sitk
import torch

from sgmarl import Image
from sgmarl.deepmaq.patches import Level, field_of_view, sample_patches
from sgmarl.deepmaq.pyramid import build_pyramid
from sgmarl.deepssm.shape_model import fit_shape_model
from sgmarl.files.datasets import read_cases
from sgmarl.files.itk import to_simpleitk
from sgmarl.geometry import fit_pose

MARGIN = 0.45


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("output", type=Path)
    parser.add_argument("--spacing", type=float, required=True)
    options = parser.parse_args()
    cases = read_cases(options.folder)
    shapes = np.array([case.landmarks.points_of(cases[0].landmarks.labels) for case in cases])
    shape = fit_shape_model(shapes)
    # Longest axis along P, the plane of symmetry across L. The order is a rotation: it changes no handedness.
    mean = shape.mean @ torch.tensor([[0.0, 1, 0], [1, 0, 0], [0, 0, -1]])
    low, high = mean.amin(0) - MARGIN * shape.size, mean.amax(0) + MARGIN * shape.size
    axes = [torch.arange(float(a), float(b), options.spacing) for a, b in zip(low, high, strict=True)]
    grid = torch.cartesian_prod(*axes[::-1]).flip(1)

    def kernel(points: torch.Tensor) -> torch.Tensor:
        return (-((torch.cdist(points, mean) / (0.6 * shape.size)) ** 2)).exp()

    influence = kernel(grid) @ torch.linalg.inv(kernel(mean) + 0.05 * torch.eye(len(mean)))
    total, count = torch.zeros(len(grid)), torch.zeros(len(grid))
    for case, points in zip(cases, torch.tensor(shapes, dtype=torch.float32), strict=True):
        image, pose = case.load(), fit_pose(mean, points, torch.ones(len(mean)))
        level = Level(build_pyramid(image, [options.spacing]), [field_of_view(image)], torch.device("cpu"))
        offsets = (grid + influence @ (pose.undo(points) - mean)).T
        values, inside = sample_patches(level, torch.tensor([0]), pose.shift, pose.frame[None], offsets)
        total += (values * inside)[0]
        count += inside[0]
    # Dividing by at least half the cases fades out what only a few scans cover, so that no one subject shows.
    average = (total / count.clamp(min=len(cases) / 2)).view([len(axis) for axis in axes[::-1]])
    voxels = (average * 160).round().clamp(0, 255).byte().numpy()
    sitk.WriteImage(to_simpleitk(Image(voxels, np.eye(3) * options.spacing, low.double().numpy())), options.output)


if __name__ == "__main__":
    main()
