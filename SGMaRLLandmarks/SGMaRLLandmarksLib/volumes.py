"""A volume node as the engine's image."""

from typing import Any

import slicer
import vtk
from slicer.i18n import tr as _

from sgmarl.errors import ImageError
from sgmarl.image import Image, to_grey
from sgmarl.landmarks import flip_ras_lps


def is_warped(volume: Any) -> bool:
    """Whether it lies under a non-linear transform, as a DICOM series with gantry tilt does."""
    parent = volume.GetParentTransformNode()
    return parent is not None and not parent.IsTransformToWorldLinear()


def image_from_volume(volume: Any) -> Image:
    """The volume as it is displayed, in the scene's world frame turned to LPS. Only a warped one is copied."""
    if volume is None or not hasattr(volume, "GetIJKToRASMatrix"):
        raise ImageError(_("Choose a volume to detect landmarks in."))
    if volume.GetImageData() is None or volume.GetImageData().GetPointData().GetScalars() is None:
        raise ImageError(_("The volume {name} has no voxels.").format(name=volume.GetName()))
    if is_warped(volume):
        volume = _hardened(volume)
    ijk_to_local, local_to_world = vtk.vtkMatrix4x4(), vtk.vtkMatrix4x4()
    volume.GetIJKToRASMatrix(ijk_to_local)
    slicer.vtkMRMLTransformNode.GetMatrixTransformBetweenNodes(volume.GetParentTransformNode(), None, local_to_world)
    matrix = slicer.util.arrayFromVTKMatrix(local_to_world) @ slicer.util.arrayFromVTKMatrix(ijk_to_local)
    columns = flip_ras_lps(matrix[:3].T)
    voxels = slicer.util.arrayFromVolume(volume)
    return Image.from_grid(to_grey(voxels) if voxels.ndim > 3 else voxels, columns[:3].T, columns[3])


def _hardened(volume: Any) -> Any:
    """A resampled copy, outside the scene."""
    to_world = vtk.vtkGeneralTransform()
    volume.GetParentTransformNode().GetTransformToWorld(to_world)
    voxels = vtk.vtkImageData()
    voxels.DeepCopy(volume.GetImageData())
    copy = volume.NewInstance()
    copy.CopyOrientation(volume)
    copy.SetAndObserveImageData(voxels)
    copy.ApplyNonLinearTransform(to_world)
    return copy
