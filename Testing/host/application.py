"""The scene, its logics, a main window, and the Python names that only the application defines."""

import sys
import time
import types
import unittest
from pathlib import Path

import slicer
import vtk
from PySide6 import QtCore, QtTest, QtUiTools, QtWidgets

from . import python_qt
from .mrml_widgets import qMRMLNodeComboBox, qMRMLTableView
from .python_qt import swallowing, unwrap, wrap
from .views import SliceView, ThreeDView

MODULE_FOLDER = Path(__file__).parents[2] / "SGMaRLLandmarks"


class Application:
    """One for each process, like the real one."""

    def __init__(self, temporary_folder):
        self.qt = QtWidgets.QApplication.instance() or QtWidgets.QApplication([])
        self.errors, self.messages, self.chosen_files = [], [], []
        self.scene = slicer.vtkMRMLScene()
        self.io, cache = slicer.vtkDataIOManager(), slicer.vtkCacheManager()
        cache.SetRemoteCacheDirectory(str(temporary_folder))
        self.io.SetCacheManager(cache)
        self.scene.SetDataIOManager(self.io)
        self.scene.SetCacheManager(cache)
        self.logic = slicer.vtkSlicerApplicationLogic()
        self.logic.SetMRMLScene(self.scene)
        self.logic.SetHomeDirectory(str(temporary_folder))
        self.logic.SetShareDirectory("share")
        Path(temporary_folder, "share", "ColorFiles").mkdir(parents=True)
        self.logic.SetTemporaryPath(str(temporary_folder))
        self.logic.SetSliceLogics(vtk.vtkCollection())
        slicer.vtkMRMLSliceNode.AddDefaultSliceOrientationPresets(self.scene)
        self.colors = self._add_logic("Colors", slicer.vtkSlicerColorLogic())
        self.logic.SetColorLogic(self.colors)
        self.volumes = self._add_logic("Volumes", slicer.vtkSlicerVolumesLogic())
        self.markups = self._add_logic("Markups", slicer.vtkSlicerMarkupsLogic())
        self.segmentations = self._add_logic("Segmentations", slicer.vtkSlicerSegmentationsModuleLogic())
        self._define_names()

        self.three_d = ThreeDView(self.scene, self.logic)
        planes = {"Red": "Axial", "Green": "Coronal", "Yellow": "Sagittal"}
        self.slices = [SliceView(self.scene, self.logic, *plane) for plane in planes.items()]
        self.views = [self.slices[0], self.three_d, *self.slices[1:]]
        self.window = QtWidgets.QWidget()
        self.grid = QtWidgets.QGridLayout(self.window)
        self.grid.setSpacing(3)
        for index, view in enumerate(self.views):
            self.grid.addWidget(view, index // 2, 1 + index % 2)
        self.window.show()
        self.panels = []

    def _add_logic(self, name, logic):
        logic.SetMRMLApplicationLogic(self.logic)
        logic.SetMRMLScene(self.scene)
        self.logic.SetModuleLogic(name, logic)
        return logic

    def _define_names(self):
        def error_display(text, windowTitle=None, parent=None, standardButtons=None, detailedText=None):
            self.errors.append(text if detailedText is None else detailedText)

        slicer.mrmlScene = self.scene
        slicer.app = types.SimpleNamespace(processEvents=self.qt.processEvents)
        slicer.util.errorDisplay = error_display
        slicer.util.showStatusMessage = lambda message, duration=0: self.messages.append(message)
        slicer.util.loadUI, slicer.util.childWidgetVariables = _load_ui, _child_widgets
        slicer.util.loadVolume = self.load_volume
        slicer.util.VTKObservationMixin = _ObservationMixin
        sys.modules["qt"] = python_qt.make_module(self.chosen_files)
        sys.modules["slicer.i18n"] = types.SimpleNamespace(tr=lambda text: text, translate=lambda context, text: text)
        sys.modules["slicer.ScriptedLoadableModule"] = types.SimpleNamespace(
            ScriptedLoadableModule=_Module,
            ScriptedLoadableModuleWidget=_Widget,
            ScriptedLoadableModuleLogic=_Logic,
            ScriptedLoadableModuleTest=_Test,
        )

    def load_volume(self, path):
        volume = self.volumes.AddArchetypeVolume(str(path), Path(path).name.split(".")[0], 0)
        for view in self.views:
            view.look_at(volume)
        return volume

    def open_module(self):
        """What selecting the module does. Returns its widget."""
        from SGMaRLLandmarks import SGMaRLLandmarksWidget

        panel = QtWidgets.QWidget()
        panel.setFixedWidth(560)
        QtWidgets.QVBoxLayout(panel)
        for earlier in self.panels:
            earlier.hide()
        self.panels.append(panel)
        self.grid.addWidget(panel, 0, 0, 2, 1)
        widget = SGMaRLLandmarksWidget(wrap(panel))
        widget.setup()
        widget.enter()
        self.qt.processEvents()
        return widget

    def click(self, control):
        """With the mouse, so that a disabled or hidden control does nothing."""
        target = unwrap(control)
        assert target.isVisible()
        QtTest.QTest.mouseClick(target, QtCore.Qt.LeftButton, pos=QtCore.QPoint(8, target.height() // 2))

    def wait_until(self, condition, seconds=120):
        """Run the event loop, one round at a time."""
        deadline = time.monotonic() + seconds
        while not condition():
            assert time.monotonic() < deadline, "it did not happen"
            self.qt.processEvents()
            time.sleep(0.001)

    def screenshot(self, path):
        for view in self.views:
            view.pixels()
        self.qt.processEvents()
        assert self.window.grab().save(str(path))


def _load_ui(path):
    loader = QtUiTools.QUiLoader()
    loader.registerCustomWidget(qMRMLNodeComboBox)
    loader.registerCustomWidget(qMRMLTableView)
    return wrap(loader.load(path))


def _child_widgets(widget):
    children = unwrap(widget).findChildren(QtWidgets.QWidget)
    return types.SimpleNamespace(**{child.objectName(): wrap(child) for child in children if child.objectName()})


class _ObservationMixin:
    def __init__(self):
        self._observed = []

    def addObserver(self, subject, event, method):
        self._observed.append((subject, subject.AddObserver(event, swallowing(method))))

    def removeObservers(self):
        while self._observed:
            subject, tag = self._observed.pop()
            subject.RemoveObserver(tag)


class _Module:
    def __init__(self, parent):
        self.parent = parent


class _Widget:
    def __init__(self, parent=None):
        super().__init__()
        self.parent, self.layout = parent, parent.layout()

    def setup(self):
        """The application adds its developer section here."""

    def resourcePath(self, filename):
        return str(MODULE_FOLDER / "Resources" / filename)


class _Logic:
    def getParameterNode(self):
        name = type(self).__name__.removesuffix("Logic")
        node = slicer.mrmlScene.GetSingletonNode(name, "vtkMRMLScriptedModuleNode")
        if node is None:
            node = slicer.vtkMRMLScriptedModuleNode()
            node.SetSingletonTag(name)
            node = slicer.mrmlScene.AddNode(node)
        return node


class _Test(unittest.TestCase):
    def delayDisplay(self, message):
        slicer.util.showStatusMessage(message)
