"""The agents and their trails, drawn in the slice and 3D views."""

from typing import Any

import numpy as np
import slicer
import vtk
from vtk.util.numpy_support import numpy_to_vtk, numpy_to_vtkIdTypeArray

from sgmarl.trails import PHASE_COLOURS, Step, segments

from .point_lists import to_scene


class TrailView:
    """Nodes that are never saved: one model for all trails, with its colours, and one point list for the agents."""

    def __init__(self) -> None:
        self.steps: list[Step] = []
        self.colours = slicer.vtkMRMLColorTableNode()
        self.colours.SetTypeToUser()
        self.colours.SetNumberOfColors(len(PHASE_COLOURS))
        for index, (phase, colour) in enumerate(PHASE_COLOURS.items()):
            self.colours.SetColor(index, phase, *colour, 1.0)
        _add_unsaved(self.colours)

        self.trails = _add_transient("vtkMRMLModelNode", "vtkMRMLModelDisplayNode", "SGMaRL trails")
        self.trails.SetSelectable(False)
        self.trails.SetAndObservePolyData(vtk.vtkPolyData())
        display = self.trails.GetDisplayNode()
        display.SetLighting(False)
        display.SetActiveScalar("phase", vtk.vtkAssignAttribute.POINT_DATA)
        display.SetAndObserveColorNodeID(self.colours.GetID())
        display.SetScalarRangeFlag(display.UseManualScalarRange)
        display.SetScalarRange(0, len(PHASE_COLOURS) - 1)
        display.SetScalarVisibility(True)
        display.SetLineWidth(2)
        display.SetVisibility2D(True)
        display.SetSliceDisplayModeToProjection()
        display.SetSliceIntersectionThickness(2)

        self.agents = _add_transient("vtkMRMLMarkupsFiducialNode", "vtkMRMLMarkupsFiducialDisplayNode", "SGMaRL agents")
        self.agents.SetLocked(True)
        display = self.agents.GetDisplayNode()
        display.SetPointLabelsVisibility(False)
        display.SetGlyphScale(1.5)
        display.SetSliceProjection(True)

    def show(self, step: Step) -> None:
        self.steps.append(step)
        with slicer.util.NodeModify(self.agents):
            slicer.util.updateMarkupsControlPointsFromArray(self.agents, to_scene(step.points, step.height))
        self.agents.GetDisplayNode().SetSelectedColor(PHASE_COLOURS[step.phase])
        moves = segments(self.steps)
        if not moves:
            return
        ends = to_scene(np.concatenate(list(moves.values())), step.height).reshape(-1, 3)
        phases = np.concatenate([[list(PHASE_COLOURS).index(phase)] * 2 * len(lines) for phase, lines in moves.items()])
        points, lines, mesh = vtk.vtkPoints(), vtk.vtkCellArray(), vtk.vtkPolyData()
        points.SetData(numpy_to_vtk(ends, deep=True))
        lines.SetData(2, numpy_to_vtkIdTypeArray(np.arange(len(ends), dtype=np.int64), deep=True))
        scalars = numpy_to_vtk(phases.astype(np.float32), deep=True)
        scalars.SetName("phase")
        mesh.SetPoints(points)
        mesh.SetLines(lines)
        mesh.GetPointData().SetScalars(scalars)
        self.trails.SetAndObservePolyData(mesh)

    def set_visible(self, visible: bool) -> None:
        for node in (self.trails, self.agents):
            node.SetDisplayVisibility(visible)

    def remove_agents(self) -> None:
        _remove(self.agents.GetDisplayNode(), self.agents)

    def remove(self) -> None:
        self.remove_agents()
        _remove(self.trails.GetDisplayNode(), self.trails, self.colours)


def _add_unsaved(node: Any) -> Any:
    node.SetSaveWithScene(False)
    node.SetHideFromEditors(True)
    return slicer.mrmlScene.AddNode(node)


def _add_transient(node_class: str, display_class: str, name: str) -> Any:
    node = getattr(slicer, node_class)()
    node.SetName(name)
    node.SetAndObserveDisplayNodeID(_add_unsaved(getattr(slicer, display_class)()).GetID())
    return _add_unsaved(node)


def _remove(*nodes: Any) -> None:
    for node in nodes:
        if node is not None and slicer.mrmlScene.IsNodePresent(node):
            slicer.mrmlScene.RemoveNode(node)
