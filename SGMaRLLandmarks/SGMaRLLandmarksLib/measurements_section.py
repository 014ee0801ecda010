"""The panel's measurements."""

from typing import Any

import slicer
from slicer.i18n import tr as _
from slicer.util import VTKObservationMixin

from sgmarl.errors import SGMaRLError

from .logic import SGMaRLLandmarksLogic


class MeasurementsSection(VTKObservationMixin):
    """Shows the chosen point list's table, and keeps it up to date as points move."""

    def __init__(self, ui: Any, logic: SGMaRLLandmarksLogic) -> None:
        super().__init__()
        self.ui, self.logic = ui, logic
        ui.pointsSelector.setMRMLScene(slicer.mrmlScene)
        ui.measurementsTable.setMRMLScene(slicer.mrmlScene)
        ui.pointsSelector.connect("currentNodeChanged(vtkMRMLNode*)", self._follow)
        ui.frankfortButton.connect("clicked()", self._move)
        self._follow(None)

    def _follow(self, points: Any) -> None:
        self.removeObservers()
        if points is not None:
            for event in (points.PointModifiedEvent, points.PointRemovedEvent, points.TransformModifiedEvent):
                self.addObserver(points, event, self._on_points_changed)
        self._refresh()

    def _on_points_changed(self, points: Any, event: str) -> None:
        self._refresh()

    def _refresh(self) -> None:
        points, table, note = self.ui.pointsSelector.currentNode(), None, ""
        if points is not None and not slicer.mrmlScene.IsClosing():
            try:
                table = self.logic.measure(points)
                note = _("The usual range is a sanity check for adults, not a clinical norm.")
            except SGMaRLError as error:
                note = str(error)
        self.ui.measurementsTable.setMRMLTableNode(table)
        self.ui.measurementsTable.visible = self.ui.frankfortButton.enabled = table is not None
        self.ui.measurementsLabel.text = note

    def _move(self) -> None:
        try:
            self.logic.moveToFrankfort(self.ui.pointsSelector.currentNode())
        except SGMaRLError as error:
            slicer.util.errorDisplay(str(error))
