"""Detection and training for Slicer's console, and for the panel."""

from __future__ import annotations

import os
from collections.abc import Callable, Generator, Iterable, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import lru_cache
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple, TypeAlias, TypeVar, cast

import slicer
from slicer.i18n import tr as _
from slicer.ScriptedLoadableModule import ScriptedLoadableModuleLogic

import sgmarl
from sgmarl.bundled import DEFAULT_MODEL
from sgmarl.errors import Cancelled, ImageError, SGMaRLError

from .console import console_progress
from .requirements import require_engine

Result = TypeVar("Result")
if TYPE_CHECKING:
    from sgmarl import Detection, Landmarks
    from sgmarl.checking import Report
    from sgmarl.review import PointList
    from sgmarl.scan_job import Outcome
    from sgmarl.trails import Step

    AnyModel: TypeAlias = sgmarl.Model | str | os.PathLike[str]
    # None stands for a step that is not ready yet.
    Steps: TypeAlias = Generator[Step | None, None, Result]

VOLUME_ROLE, SIGNATURE = "SGMaRLVolume", "SGMaRL.Model"
SCAN_CLASSES = ("vtkMRMLScalarVolumeNode", "vtkMRMLVectorVolumeNode")


class VolumeOutcome(NamedTuple):
    """Like a batch's `Outcome`, with nodes for files. `result` is None if it failed."""

    scan: Any
    result: Any
    message: str
    number: int
    total: int


class SGMaRLLandmarksLogic(ScriptedLoadableModuleLogic):
    """Needs no widget. Every fault that a user can mend is raised as a `sgmarl.SGMaRLError`."""

    def loadModel(self, model: AnyModel = DEFAULT_MODEL, device: str = "auto") -> sgmarl.Model:
        """A bundled model by its name, or a model file. The last two stay loaded until their files change."""
        require_engine()
        if not isinstance(model, str | os.PathLike):
            return model
        return _load_model(os.fspath(model), device, Path(model).stat().st_mtime_ns if Path(model).is_file() else 0)

    def detect(
        self, volumeNode: Any, model: AnyModel = DEFAULT_MODEL, device: str = "auto", correction: bool = True
    ) -> Any:
        """Find the landmarks in a volume as it is displayed, and return them as a new markups point list."""
        return _finish(self.search(volumeNode, model, device, correction))[0]

    def search(self, volumeNode: Any, model: AnyModel, device: str, correction: bool) -> Steps[tuple[Any, Detection]]:
        """`detect`, one short step at a time. The scene is untouched until the last step."""
        from .point_lists import add_detection

        loaded = self.loadModel(model, device)
        found = yield from self._find(volumeNode, loaded, correction)
        return _signed(add_detection(found, volumeNode), volumeNode, loaded, correction), found

    def refine(
        self,
        markupsNode: Any,
        model: AnyModel = DEFAULT_MODEL,
        device: str = "auto",
        correction: bool = True,
        volumeNode: Any = None,
    ) -> Any:
        """Detect a point list's open points again, in place, with the accepted and corrected ones pinned.

        Args:
            volumeNode: Needed only for a list that was not detected in this scene.
        """
        from .point_lists import write_points

        volume = volumeNode or self.volumeOf(markupsNode)
        write_points(markupsNode, _finish(self.searchAgain(markupsNode, volume, model, device, correction))[0])
        return markupsNode

    def searchAgain(
        self, markupsNode: Any, volumeNode: Any, model: AnyModel, device: str, correction: bool
    ) -> Steps[tuple[PointList, Detection]]:
        """`refine`, one short step at a time. It returns the new points, and changes nothing."""
        from .point_lists import local_points, read_points, read_world

        pinned = read_world(markupsNode)
        found = yield from self._find(volumeNode, self.loadModel(model, device), correction, pinned)
        # Read again, because a person may have moved a point meanwhile.
        return read_points(markupsNode).refined(local_points(found, markupsNode)), found

    def accept(self, markupsNode: Any, labels: Iterable[str] | None = None) -> None:
        """Mark these points as accepted by a person: by default, all that are open and inside the scan."""
        from .point_lists import read_points, write_points

        write_points(markupsNode, read_points(markupsNode).accepted(labels))

    def setSpacing(self, volumeNode: Any, spacing: float | Sequence[float]) -> None:
        """Give a volume its true voxel size in mm: one number, or one for each axis."""
        from .volumes import set_spacing

        set_spacing(volumeNode, spacing)

    def volumeOf(self, node: Any) -> Any:
        """The volume that a result was found in, or None."""
        return node and node.GetNodeReference(VOLUME_ROLE)

    def _find(
        self, volume: Any, model: sgmarl.Model, correction: bool, pinned: Landmarks | None = None
    ) -> Steps[Detection]:
        from sgmarl.landmarks import INFERRED

        from .point_lists import to_scene
        from .volumes import covers, is_warped

        found = yield from _on_volume(volume, lambda image: model.search(image, correction, pinned))
        if is_warped(volume):
            rows = zip(found.statuses, covers(volume, to_scene(found.points, found.height)), strict=True)
            found = replace(found, statuses=[status if inside else INFERRED for status, inside in rows])
        return found

    def segment(self, volumeNode: Any, model: AnyModel, device: str = "auto", correction: bool = True) -> Any:
        """Draw the heart in a short-axis volume with a cardiac model, and return it as a new segmentation node."""
        return _finish(self.searchContours(volumeNode, model, device, correction))[0]

    def searchContours(
        self, volumeNode: Any, model: AnyModel, device: str, correction: bool
    ) -> Steps[tuple[Any, sgmarl.Segmentation]]:
        """`segment`, one short step at a time. The scene is untouched until the last step."""
        loaded = self.loadModel(model, device)
        from .segmentations import add_segmentation

        result = yield from _on_volume(volumeNode, lambda image: loaded.search_contours(image, correction))
        return _signed(add_segmentation(result, volumeNode), volumeNode, loaded, correction), result

    def detectVolumes(
        self,
        volumeNodes: Iterable[Any] | None = None,
        model: AnyModel = DEFAULT_MODEL,
        device: str = "auto",
        correction: bool = True,
    ) -> list[VolumeOutcome]:
        """Detect in each of these volumes, or of the scene's, that has no result of this model yet.

        A cardiac model segments them.
        """
        outcomes = []
        with suppress(Cancelled), console_progress() as show:
            for outcome in self.searchVolumes(volumeNodes, model, device, correction):
                outcomes += [outcome] if outcome else []
                show(outcome)
        return outcomes

    def searchVolumes(
        self, volumeNodes: Iterable[Any] | None, model: AnyModel, device: str, correction: bool
    ) -> Generator[VolumeOutcome | None, None, None]:
        """`detectVolumes`, one short step at a time."""
        from .search_runner import watched

        loaded = self.loadModel(model, device)
        search = self.searchContours if loaded.is_cardiac else self.search
        kind = "vtkMRMLSegmentationNode" if loaded.is_cardiac else "vtkMRMLMarkupsFiducialNode"
        volumes = _scene_volumes() if volumeNodes is None else list(volumeNodes)
        if not volumes:
            raise SGMaRLError(_("There is no volume to detect landmarks in."))
        signed = (
            node
            for node in slicer.util.getNodesByClass(kind)
            if node.GetAttribute(SIGNATURE) == _signature(loaded, correction)
        )
        done = {self.volumeOf(node): node for node in signed}
        for number, volume in enumerate(volumes, 1):
            node, message = done.get(volume), _("already done")
            if node is None:
                try:
                    steps = watched(search(volume, loaded, device, correction), lambda step: None)
                    node, result = yield from cast("Generator[None, None, tuple[Any, Detection]]", steps)
                    message = result.summary()
                except SGMaRLError as error:
                    message = str(error)
            yield VolumeOutcome(volume, node, f"{volume.GetName()}: {message}", number, len(volumes))

    def measure(self, markupsNode: Any) -> Any:
        """The craniometric measurements of a `head-ct` point list, as its table node."""
        from .measurements import measure, update_table

        return update_table(markupsNode, measure(markupsNode))

    def moveToFrankfort(self, markupsNode: Any) -> Any:
        """Turn a `head-ct` point list and its volume into the Frankfort position. Returns the transform node."""
        from .measurements import move_to_frankfort

        return move_to_frankfort(markupsNode)

    def exportMeasurements(self, markupsNode: Any, path: str | os.PathLike[str]) -> None:
        """Write the measurements as CSV, as `sgmarl measure` does."""
        from sgmarl.anatomy.craniometry import write_measurements

        from .measurements import measure

        write_measurements(Path(path), {markupsNode.GetName(): measure(markupsNode)})

    def detectBatch(self, inputs: Any, output: str | os.PathLike[str], **options: Any) -> list[Outcome]:
        """As `sgmarl detect`, with the options of `sgmarl.detect_batch`. The scene is untouched."""
        require_engine()
        with console_progress() as show:
            return sgmarl.detect_batch(inputs, output, **{"progress": show, **options})

    def segmentBatch(
        self, inputs: Any, output: str | os.PathLike[str], model: AnyModel, **options: Any
    ) -> list[Outcome]:
        """As `sgmarl segment`, with the options of `sgmarl.segment_batch`. The scene is untouched."""
        require_engine()
        with console_progress() as show:
            return sgmarl.segment_batch(inputs, output, model, **{"progress": show, **options})

    def check(self, folder: str | os.PathLike[str], **options: Any) -> Report:
        """As `sgmarl check`, with the options of `sgmarl.check`."""
        require_engine(cardiac_training=options.get("cardiac", False))
        return sgmarl.check(folder, **options)

    def train(
        self, folder: str | os.PathLike[str], output: str | os.PathLike[str] | None = None, **options: Any
    ) -> sgmarl.Model:
        """As `sgmarl train`, with the options of `sgmarl.train`. Returns the model, which `detect` accepts."""
        require_engine(cardiac_training=options.get("cardiac", False))
        with console_progress() as show:
            return sgmarl.train(folder, output, **{"progress": show, **options})


@lru_cache(maxsize=2)
def _load_model(name: str, device: str, modified: int) -> sgmarl.Model:
    return sgmarl.load_model(name, device)


def _finish(steps: Steps[Result]) -> Result:
    require_engine()
    from sgmarl.search import finish

    return finish(steps)  # type: ignore[arg-type]


def _on_volume(volume: Any, search: Callable[[sgmarl.Image], Generator[Step, None, Result]]) -> Steps[Result]:
    from .search_runner import aside
    from .volumes import read_volume

    result = yield from aside(search((yield from read_volume(volume))))
    if not slicer.mrmlScene.IsNodePresent(volume):
        raise ImageError(_("The volume is no longer in the scene."))
    return result


def _scene_volumes() -> list[Any]:
    volumes = slicer.util.getNodesByClass("vtkMRMLScalarVolumeNode")
    return [node for node in volumes if node.GetClassName() in SCAN_CLASSES and not node.GetHideFromEditors()]


def _signature(model: sgmarl.Model, correction: bool) -> str:
    return f"{model.checksum} {'on' if correction else 'off'}"


def _signed(node: Any, volume: Any, model: sgmarl.Model, correction: bool) -> Any:
    node.SetNodeReferenceID(VOLUME_ROLE, volume.GetID())
    node.SetAttribute(SIGNATURE, _signature(model, correction))
    return node
