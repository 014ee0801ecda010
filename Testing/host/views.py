"""Slice and 3D views, drawn by Slicer's own displayable managers."""

import numpy as np
import slicer
import vtk
from PySide6 import QtGui, QtWidgets
from vtk.util.numpy_support import vtk_to_numpy

SIZE = (560, 430)


class View(QtWidgets.QLabel):
    """Renders with OpenGL on request, and shows the frame."""

    def __init__(self, node, factory, managers, application_logic):
        super().__init__()
        self.setFixedSize(*SIZE)
        self.node, self.renderer, self.window = node, vtk.vtkRenderer(), vtk.vtkRenderWindow()
        self.window.SetOffScreenRendering(True)
        self.window.SetMultiSamples(0)
        self.window.SetSize(*SIZE)
        self.window.AddRenderer(self.renderer)
        self.interactor = vtk.vtkGenericRenderWindowInteractor()
        self.interactor.SetRenderWindow(self.window)
        factory.SetMRMLApplicationLogic(application_logic)
        for manager in managers:
            if not factory.IsDisplayableManagerRegistered(manager):
                factory.RegisterDisplayableManager(manager)
        self.managers = slicer.vtkMRMLDisplayableManagerGroup()
        self.managers.Initialize(factory, self.renderer)
        self.managers.SetMRMLDisplayableNode(node)

    def pixels(self):
        """(rows, columns, 3) of a fresh frame."""
        self.window.Render()
        grabber = vtk.vtkWindowToImageFilter()
        grabber.SetInput(self.window)
        grabber.ReadFrontBufferOff()
        grabber.Update()
        frame = np.ascontiguousarray(
            vtk_to_numpy(grabber.GetOutput().GetPointData().GetScalars()).reshape(*SIZE[::-1], 3)[::-1]
        )
        self.setPixmap(
            QtGui.QPixmap.fromImage(QtGui.QImage(frame.data, *SIZE, 3 * SIZE[0], QtGui.QImage.Format_RGB888))
        )
        return frame


class ThreeDView(View):
    def __init__(self, scene, application_logic):
        self.logic = slicer.vtkMRMLViewLogic()
        self.logic.SetMRMLApplicationLogic(application_logic)
        self.logic.SetMRMLScene(scene)
        node = self.logic.AddViewNode("1")
        node.SetMappedInLayout(True)
        names = ("Camera", "View", "Model", "Markups")
        managers = [f"vtkMRML{name}DisplayableManager" for name in names]
        super().__init__(
            node, slicer.vtkMRMLThreeDViewDisplayableManagerFactory.GetInstance(), managers, application_logic
        )

    def look_at(self, volume, direction=(1, 0.9, 0.15)):
        self.node.SetBoxVisible(False)
        self.node.SetAxisLabelsVisible(False)
        self.node.SetBackgroundColor(0.05, 0.05, 0.08)
        self.node.SetBackgroundColor2(0.16, 0.17, 0.24)
        bounds = np.zeros(6)
        volume.GetRASBounds(bounds)
        centre, camera = bounds.reshape(3, 2).mean(1), self.renderer.GetActiveCamera()
        camera.SetFocalPoint(centre)
        camera.SetPosition(centre + np.array(direction) * 1.3 * np.ptp(bounds.reshape(3, 2), axis=1).max())
        camera.SetViewUp(0, 0, 1)
        self.renderer.ResetCameraClippingRange(bounds)


class SliceView(View):
    def __init__(self, scene, application_logic, name, orientation):
        self.logic = slicer.vtkMRMLSliceLogic()
        self.logic.SetMRMLApplicationLogic(application_logic)
        self.logic.SetMRMLScene(scene)
        application_logic.GetSliceLogics().AddItem(self.logic)
        node = self.logic.AddSliceNode(name)
        node.SetMappedInLayout(True)
        self.orientation = orientation
        managers = [
            "vtkMRMLModelSliceDisplayableManager",
            "vtkMRMLMarkupsDisplayableManager",
            "vtkMRMLSegmentationsDisplayableManager2D",
        ]
        super().__init__(
            node, slicer.vtkMRMLSliceViewDisplayableManagerFactory.GetInstance(), managers, application_logic
        )
        self.mapper, self.actor = vtk.vtkImageMapper(), vtk.vtkActor2D()
        self.mapper.SetColorWindow(255)
        self.mapper.SetColorLevel(127.5)
        self.actor.SetMapper(self.mapper)
        self.actor.GetProperty().SetDisplayLocationToBackground()
        self.renderer.AddViewProp(self.actor)

    def look_at(self, volume):
        self.node.SetOrientation(self.orientation)
        self.logic.ResizeSliceNode(*SIZE)
        self.logic.GetSliceCompositeNode().SetBackgroundVolumeID(volume.GetID())
        self.logic.FitSliceToAll()

    def pixels(self):
        connection = self.logic.GetImageDataConnection()
        self.actor.SetVisibility(connection is not None)
        self.mapper.SetInputConnection(connection)
        return super().pixels()
