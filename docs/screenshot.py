"""Retake the pictures of the panel: make screenshot"""

import tempfile
from pathlib import Path

import slicer
import vtk

from host.application import Application
from sgmarl.bundled import sample_scan

DOCS = Path(__file__).parent


def add_bone_surface(volume, threshold):
    """What a user would turn on in the Volume Rendering module."""
    surface, to_ras, placed = vtk.vtkFlyingEdges3D(), vtk.vtkMatrix4x4(), vtk.vtkTransformPolyDataFilter()
    surface.SetInputData(volume.GetImageData())
    surface.SetValue(0, threshold)
    surface.ComputeScalarsOff()
    volume.GetIJKToRASMatrix(to_ras)
    transform = vtk.vtkTransform()
    transform.SetMatrix(to_ras)
    placed.SetInputConnection(surface.GetOutputPort())
    placed.SetTransform(transform)
    placed.Update()
    model = slicer.mrmlScene.AddNewNodeByClass("vtkMRMLModelNode", "bone")
    model.SetAndObservePolyData(placed.GetOutput())
    model.CreateDefaultDisplayNodes()
    model.GetDisplayNode().SetColor(0.9, 0.86, 0.76)


with tempfile.TemporaryDirectory() as folder:
    application = Application(folder)
    volume = application.load_volume(sample_scan())
    # Cut off the lower jaw, to show inferred points.
    voxels = slicer.util.arrayFromVolume(volume)
    first = round(0.36 * len(voxels))
    slicer.util.updateVolumeFromArray(volume, voxels[first:].copy())
    volume.SetOrigin(*volume.GetOrigin()[:2], volume.GetOrigin()[2] + first * volume.GetSpacing()[2])
    add_bone_surface(volume, 220)
    panel = application.open_module()
    application.click(panel.ui.detectButton)
    application.wait_until(lambda: panel.ui.progressBar.value >= 78)
    panel.runner.timer.stop()
    application.screenshot(DOCS / "searching.png")
    panel.runner.timer.start()
    application.wait_until(lambda: not panel.runner.busy)
    application.screenshot(DOCS / "panel.png")
