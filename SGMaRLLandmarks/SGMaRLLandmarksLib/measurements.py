"""A point list's craniometry, as a table node and a transform node."""

from typing import Any

import numpy as np
import slicer
import vtk

from sgmarl.anatomy.craniometry import COLUMNS, Craniometry
from sgmarl.landmarks import flip_ras_lps

from .point_lists import read_point_list

TABLE_ROLE, FRANKFORT_MARK = "SGMaRLMeasurements", "SGMaRL.Frankfort"


def update_table(points: Any) -> Any:
    """Fill the point list's table, making it the first time. It is locked, because the next update rewrites it."""
    rows = Craniometry(read_point_list(points)).rows()
    node = points.GetNodeReference(TABLE_ROLE)
    if node is None:
        node = slicer.mrmlScene.AddNewNodeByClass("vtkMRMLTableNode", f"{points.GetName()} measurements")
        node.SetLocked(True)
        node.SetUseColumnTitleAsColumnHeader(True)
        points.SetNodeReferenceID(TABLE_ROLE, node.GetID())
    table = vtk.vtkTable()
    for title, cells in zip(COLUMNS, zip(*rows, strict=True), strict=True):
        column = vtk.vtkStringArray()
        column.SetName(title)
        for cell in cells:
            column.InsertNextValue(cell)
        table.AddColumn(column)
    node.SetAndObserveTable(table)
    return node


def move_to_frankfort(points: Any) -> Any:
    """Put the points and their volume under a transform into the Frankfort position, above any that they have."""
    signs = np.diag([*flip_ras_lps(np.ones(3)), 1])
    matrix = signs @ Craniometry(read_point_list(points)).to_frankfort() @ signs
    volume = slicer.mrmlScene.GetNodeByID(points.GetNthControlPointAssociatedNodeID(0))
    roots = [_root(node) for node in (points, volume) if node is not None]
    transform = roots[0]
    if transform.GetAttribute(FRANKFORT_MARK):
        matrix = matrix @ slicer.util.arrayFromTransformMatrix(transform)
    else:
        transform = slicer.mrmlScene.AddNewNodeByClass("vtkMRMLLinearTransformNode", f"{points.GetName()} Frankfort")
        transform.SetAttribute(FRANKFORT_MARK, "yes")
    slicer.util.updateTransformMatrixFromArray(transform, matrix)
    for root in roots:
        if root is not transform:
            root.SetAndObserveTransformNodeID(transform.GetID())
    return transform


def _root(node: Any) -> Any:
    return node if node.GetParentTransformNode() is None else _root(node.GetParentTransformNode())
