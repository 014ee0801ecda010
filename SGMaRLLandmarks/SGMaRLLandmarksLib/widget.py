"""The panel."""

from __future__ import annotations

import traceback
from collections.abc import Callable, Generator
from pathlib import Path
from typing import TYPE_CHECKING, Any

import qt
import slicer
from slicer.i18n import tr as _
from slicer.ScriptedLoadableModule import ScriptedLoadableModuleWidget
from slicer.util import VTKObservationMixin

from sgmarl.anatomy.heart import is_cardiac
from sgmarl.bundled import DEFAULT_MODEL, bundled_models, peek
from sgmarl.errors import SGMaRLError
from sgmarl.landmarks import Detection

from .logic import SGMaRLLandmarksLogic
from .measurements_section import MeasurementsSection
from .search_runner import SearchRunner

if TYPE_CHECKING:
    from sgmarl import Segmentation
    from sgmarl.trails import Step

    from .trail_view import TrailView

DEVICES = ("auto", "cpu", "cuda")
# The whole search takes less time than the eye needs to follow it.
WATCHING_MILLISECONDS = 2000


class SGMaRLLandmarksWidget(ScriptedLoadableModuleWidget, VTKObservationMixin):
    """The choices live in the parameter node, so that they are saved with the scene."""

    def __init__(self, parent: Any = None) -> None:
        self.runner = SearchRunner(self._on_step, self._on_done, self._on_error)
        self.searched: Any = None
        self.live_trails: TrailView | None = None
        self.last_trails: TrailView | None = None
        self.restoring, self.progress = False, 0.0
        VTKObservationMixin.__init__(self)
        ScriptedLoadableModuleWidget.__init__(self, parent)

    def setup(self) -> None:
        ScriptedLoadableModuleWidget.setup(self)
        self.logic = SGMaRLLandmarksLogic()
        panel = slicer.util.loadUI(self.resourcePath("UI/SGMaRLLandmarks.ui"))
        self.layout.addWidget(panel)
        self.ui = ui = slicer.util.childWidgetVariables(panel)
        ui.volumeSelector.setMRMLScene(slicer.mrmlScene)
        for name in bundled_models():
            ui.modelSelector.addItem(name, name)
        for title, device in zip((_("Automatic"), _("CPU"), _("GPU (CUDA)")), DEVICES, strict=True):
            ui.deviceSelector.addItem(title, device)

        ui.volumeSelector.connect("currentNodeChanged(vtkMRMLNode*)", self._store_choices)
        for selector in (ui.modelSelector, ui.deviceSelector):
            selector.connect("currentIndexChanged(int)", self._store_choices)
        for switch in (ui.correctionSwitch, ui.trailsSwitch):
            switch.connect("toggled(bool)", self._store_choices)
        ui.openModelButton.connect("clicked()", self._open_model)
        ui.detectButton.connect("clicked()", self._detect)
        ui.segmentButton.connect("clicked()", self._segment)
        ui.cancelButton.connect("clicked()", self._cancel)
        self.measurements = MeasurementsSection(ui, self.logic)
        scene = slicer.mrmlScene
        self.addObserver(scene, scene.StartCloseEvent, self._on_scene_closing)
        self.addObserver(scene, scene.EndCloseEvent, self._on_scene_changed)
        self.addObserver(scene, scene.EndImportEvent, self._on_scene_changed)
        self._restore_choices()

    def enter(self) -> None:
        self._restore_choices()

    def exit(self) -> None:
        self._cancel()

    def cleanup(self) -> None:
        self._cancel()
        self._replace_last_trails(None)
        self.removeObservers()
        self.measurements.removeObservers()

    def _on_scene_closing(self, scene: Any, event: str) -> None:
        self._cancel()
        self._replace_last_trails(None)
        self.ui.statusLabel.text = ""

    def _on_scene_changed(self, scene: Any, event: str) -> None:
        self._restore_choices()

    def _restore_choices(self) -> None:
        ui, node = self.ui, self.logic.getParameterNode()
        self.restoring = True
        try:
            if node.GetNodeReference("Volume") is not None:
                ui.volumeSelector.setCurrentNode(node.GetNodeReference("Volume"))
            self._select_model(node.GetParameter("Model") or DEFAULT_MODEL)
            ui.deviceSelector.currentIndex = max(0, ui.deviceSelector.findData(node.GetParameter("Device")))
            ui.correctionSwitch.checked = node.GetParameter("Correction") != "off"
            ui.trailsSwitch.checked = node.GetParameter("Trails") != "off"
        finally:
            self.restoring = False
        self._update()

    def _store_choices(self, changed: Any) -> None:
        # While a scene loads, the selector jumps to its first volume before the stored choices can be read.
        if not self.restoring and not slicer.mrmlScene.IsBatchProcessing():
            ui, node = self.ui, self.logic.getParameterNode()
            with slicer.util.NodeModify(node):
                node.SetNodeReferenceID("Volume", ui.volumeSelector.currentNodeID or None)
                node.SetParameter("Model", ui.modelSelector.currentData)
                node.SetParameter("Device", ui.deviceSelector.currentData)
                node.SetParameter("Correction", "on" if ui.correctionSwitch.checked else "off")
                node.SetParameter("Trails", "on" if ui.trailsSwitch.checked else "off")
        if self.runner.busy and not slicer.mrmlScene.IsNodePresent(self.searched):
            self._cancel()
        self._update()

    def _select_model(self, model: str) -> None:
        selector = self.ui.modelSelector
        if selector.findData(model) < 0:
            selector.addItem(Path(model).name, model)
        selector.currentIndex = selector.findData(model)

    def _open_model(self) -> None:
        path = qt.QFileDialog.getOpenFileName(self.parent, _("Open a model"), "", _("Models") + " (*.safetensors)")
        if path:
            self._select_model(path)

    def _update(self) -> None:
        ui, busy = self.ui, self.runner.busy
        for control in (
            ui.volumeSelector,
            ui.modelSelector,
            ui.openModelButton,
            ui.deviceSelector,
            ui.correctionSwitch,
        ):
            control.enabled = not busy
        ui.detectButton.enabled = not busy and ui.volumeSelector.currentNode() is not None
        header = peek(ui.modelSelector.currentData)
        ui.noticeLabel.text = header.get("about", {}).get("notice", "")
        ui.segmentButton.visible = is_cardiac(header.get("labels", []))
        ui.segmentButton.enabled = ui.detectButton.enabled
        ui.cancelButton.enabled = ui.progressBar.visible = busy
        for trails in filter(None, (self.live_trails, self.last_trails)):
            trails.set_visible(ui.trailsSwitch.checked and (trails is self.live_trails or not busy))

    def _detect(self) -> None:
        self._start(self.logic.search)

    def _segment(self) -> None:
        self._start(self.logic.searchContours)

    def _start(self, search: Callable[..., Generator[Step, None, Any]]) -> None:
        ui = self.ui
        self.searched = ui.volumeSelector.currentNode()
        choices = ui.modelSelector.currentData, ui.deviceSelector.currentData, ui.correctionSwitch.checked
        self.runner.start(search(self.searched, *choices))
        ui.progressBar.value, self.progress = 0, 0.0
        ui.statusLabel.text = _("Loading the model…")
        self._update()

    def _on_step(self, step: Step) -> None:
        phases = {
            "pose": _("Finding the anatomy and its pose…"),
            "navigate": _("The agents are navigating…"),
            "correct": _("DeepSSM is correcting the shape…"),
        }
        self.ui.statusLabel.text = phases[step.phase]
        advance, self.progress = max(0.0, step.progress - self.progress), step.progress
        self.runner.pace(round(WATCHING_MILLISECONDS * advance) if self.ui.trailsSwitch.checked else 0)
        self.ui.progressBar.value = round(100 * step.progress)
        if self.live_trails is None and self.ui.trailsSwitch.checked:
            from .trail_view import TrailView

            self.live_trails = TrailView()
        if self.live_trails:
            self.live_trails.show(step)

    def _on_done(self, result: tuple[Any, Detection | Segmentation]) -> None:
        node, found = result
        if not isinstance(found, Detection):
            self._end(found.summary())
            return
        if self.live_trails:
            self.live_trails.remove_agents()
        self._replace_last_trails(self.live_trails)
        self.live_trails = None
        counts = {status: found.statuses.count(status) for status in ("found", "uncertain", "inferred")}
        summary = _("{found} found, {uncertain} to check, {inferred} outside the scan.").format(**counts)
        self._end(f"{summary} {found.warning}".strip())
        self.ui.pointsSelector.setCurrentNode(node)

    def _on_error(self, error: Exception) -> None:
        expected = isinstance(error, SGMaRLError)
        message = str(error) if expected else _("Detection failed: {error}").format(error=error)
        self._end(message)
        slicer.util.errorDisplay(message, detailedText=None if expected else "".join(traceback.format_exception(error)))

    def _cancel(self) -> None:
        if self.runner.busy:
            self.runner.stop()
            self._end(_("Cancelled."))

    def _end(self, message: str) -> None:
        if self.live_trails:
            self.live_trails.remove()
        self.searched = self.live_trails = None
        self.ui.statusLabel.text = message
        self._update()

    def _replace_last_trails(self, trails: TrailView | None) -> None:
        if self.last_trails:
            self.last_trails.remove()
        self.last_trails = trails
