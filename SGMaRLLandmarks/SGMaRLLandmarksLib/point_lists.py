"""A detection as a markups point list, looking as its file does when Slicer loads it."""

from typing import Any

import numpy as np
import slicer

from sgmarl.files import markups
from sgmarl.landmarks import FOUND, Detection, flip_ras_lps, in_space

from .volumes import is_warped


def to_scene(points: np.ndarray, height: float) -> np.ndarray:
    """(..., 3) RAS coordinates of the engine's (..., dims) LPS points."""
    return flip_ras_lps(in_space(points, height))


def add_point_list(found: Detection, volume: Any) -> Any:
    """Always a new node: an earlier one may hold someone's corrections."""
    scene = slicer.mrmlScene
    node = scene.AddNewNodeByClass(
        "vtkMRMLMarkupsFiducialNode", scene.GenerateUniqueName(f"{volume.GetName()} landmarks")
    )
    node.CreateDefaultDisplayNodes()
    # Under the volume's linear transform the points follow the volume, and their file matches the volume's file.
    if not is_warped(volume):
        node.SetAndObserveTransformNodeID(volume.GetTransformNodeID())
    display = node.GetDisplayNode()
    display.SetSelectedColor(markups.FOUND_COLOUR)
    display.SetColor(markups.DOUBT_COLOUR)
    display.SetGlyphScale(markups.GLYPH_SCALE)
    display.SetTextScale(markups.TEXT_SCALE)
    display.SetPointLabelsVisibility(True)
    rows = zip(found.labels, to_scene(found.points, found.height), found.statuses, found.radii, strict=True)
    with slicer.util.NodeModify(node):
        for label, point, status, radius in rows:
            index = node.AddControlPointWorld(point.tolist(), label)
            node.SetNthControlPointDescription(index, markups.describe(status, radius))
            node.SetNthControlPointSelected(index, status == FOUND)
            node.SetNthControlPointAssociatedNodeID(index, volume.GetID())
    return node
