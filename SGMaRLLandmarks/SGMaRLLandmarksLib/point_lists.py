"""Markups point lists. A detection looks as its file does when Slicer loads it."""

from collections import Counter
from typing import Any

import numpy as np
import slicer
from slicer.i18n import tr as _

from sgmarl.errors import MeasurementError
from sgmarl.files import markups
from sgmarl.landmarks import FOUND, Detection, Landmarks, flip_ras_lps, in_space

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
    rows = zip(
        found.labels, to_scene(found.points, found.height), found.statuses, markups.descriptions_of(found), strict=True
    )
    with slicer.util.NodeModify(node):
        for label, point, status, description in rows:
            index = node.AddControlPointWorld(point.tolist(), label)
            node.SetNthControlPointDescription(index, description)
            node.SetNthControlPointSelected(index, status == FOUND)
            node.SetNthControlPointAssociatedNodeID(index, volume.GetID())
    return node


def read_point_list(node: Any) -> Landmarks:
    """The points as they are displayed, in LPS, with the statuses that their descriptions give."""
    if node is None or not hasattr(node, "GetNumberOfControlPoints"):
        raise MeasurementError(_("Choose a point list."))
    indices = range(node.GetNumberOfControlPoints())
    labels = [node.GetNthControlPointLabel(index).strip() for index in indices]
    for label, count in Counter(labels).items():
        if count > 1:
            raise MeasurementError(_("The label {label} appears more than once. Rename one.").format(label=label))
    points = np.full((len(labels), 3), np.nan)
    for index in indices:
        if node.GetNthControlPointPositionStatus(index) == node.PositionDefined:
            node.GetNthControlPointPositionWorld(index, points[index])
    statuses = [markups.status_in(node.GetNthControlPointDescription(index)) for index in indices]
    return Landmarks(labels, flip_ras_lps(points), statuses=statuses)
