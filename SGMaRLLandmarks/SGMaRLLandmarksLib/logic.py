"""Detection and training for Slicer's console, and for the panel."""

from __future__ import annotations

import os
from collections.abc import Callable, Generator
from dataclasses import replace
from functools import lru_cache
from pathlib import Path
from typing import TYPE_CHECKING, Any

import slicer
from slicer.ScriptedLoadableModule import ScriptedLoadableModuleLogic

import sgmarl
from sgmarl.bundled import DEFAULT_MODEL
from sgmarl.landmarks import INFERRED

from .requirements import require_engine

if TYPE_CHECKING:
    from sgmarl.batch import Outcome
    from sgmarl.trails import Step


class SGMaRLLandmarksLogic(ScriptedLoadableModuleLogic):
    """Needs no widget. Every fault that a user can mend is raised as a `sgmarl.SGMaRLError`."""

    def loadModel(
        self, model: sgmarl.Model | str | os.PathLike[str] = DEFAULT_MODEL, device: str = "auto"
    ) -> sgmarl.Model:
        """A bundled model by its name, or a model file. The last two stay loaded until their files change."""
        require_engine()
        if not isinstance(model, str | os.PathLike):
            return model
        return _load_model(os.fspath(model), device, Path(model).stat().st_mtime_ns if Path(model).is_file() else 0)

    def detect(
        self,
        volumeNode: Any,
        model: sgmarl.Model | str | os.PathLike[str] = DEFAULT_MODEL,
        device: str = "auto",
        correction: bool = True,
    ) -> Any:
        """Find the landmarks in a volume as it is displayed, and return them as a new markups point list."""
        require_engine()
        from sgmarl.search import finish

        return finish(self.search(volumeNode, model, device, correction))[0]

    def search(
        self, volumeNode: Any, model: sgmarl.Model | str | os.PathLike[str], device: str, correction: bool
    ) -> Generator[Step, None, tuple[Any, sgmarl.Detection]]:
        """`detect`, one short step at a time. The scene is untouched until the last step."""
        from .point_lists import add_point_list, to_scene
        from .volumes import covers, image_from_volume, is_warped

        image = image_from_volume(volumeNode)
        found = yield from self.loadModel(model, device).search(image, correction)
        if is_warped(volumeNode):
            rows = zip(found.statuses, covers(volumeNode, to_scene(found.points, found.height)), strict=True)
            found = replace(found, statuses=[status if inside else INFERRED for status, inside in rows])
        return add_point_list(found, volumeNode), found

    def segment(
        self,
        volumeNode: Any,
        model: sgmarl.Model | str | os.PathLike[str],
        device: str = "auto",
        correction: bool = True,
    ) -> Any:
        """Draw the heart in a short-axis volume with a cardiac model, and return it as a new segmentation node."""
        require_engine()
        from sgmarl.search import finish

        return finish(self.searchContours(volumeNode, model, device, correction))[0]

    def searchContours(
        self, volumeNode: Any, model: sgmarl.Model | str | os.PathLike[str], device: str, correction: bool
    ) -> Generator[Step, None, tuple[Any, sgmarl.Segmentation]]:
        """`segment`, one short step at a time. The scene is untouched until the last step."""
        from .segmentations import add_segmentation
        from .volumes import image_from_volume

        image = image_from_volume(volumeNode)
        result = yield from self.loadModel(model, device).search_contours(image, correction)
        return add_segmentation(result, volumeNode), result

    def measure(self, markupsNode: Any) -> Any:
        """The craniometric measurements of a `head-ct` point list, as its table node."""
        from .measurements import update_table

        return update_table(markupsNode)

    def moveToFrankfort(self, markupsNode: Any) -> Any:
        """Turn a `head-ct` point list and its volume into the Frankfort position. Returns the transform node."""
        from .measurements import move_to_frankfort

        return move_to_frankfort(markupsNode)

    def detectBatch(self, inputs: Any, output: str | os.PathLike[str], **options: Any) -> list[Outcome]:
        """As `sgmarl detect`, with the options of `sgmarl.detect_batch`. The scene is untouched."""
        require_engine()
        options.setdefault("progress", _status_bar(lambda outcome: outcome.message))
        return sgmarl.detect_batch(inputs, output, **options)

    def segmentBatch(
        self, inputs: Any, output: str | os.PathLike[str], model: sgmarl.Model | str | os.PathLike[str], **options: Any
    ) -> list[Outcome]:
        """As `sgmarl segment`, with the options of `sgmarl.segment_batch`. The scene is untouched."""
        require_engine()
        options.setdefault("progress", _status_bar(lambda outcome: outcome.message))
        return sgmarl.segment_batch(inputs, output, model, **options)

    def train(
        self, folder: str | os.PathLike[str], output: str | os.PathLike[str] | None = None, **options: Any
    ) -> sgmarl.Model:
        """As `sgmarl train`, with the options of `sgmarl.train`. Returns the model, which `detect` accepts."""
        require_engine(cardiac_training=options.get("cardiac", False))
        options.setdefault("progress", _status_bar(str))
        return sgmarl.train(folder, output, **options)


@lru_cache(maxsize=2)
def _load_model(name: str, device: str, modified: int) -> sgmarl.Model:
    return sgmarl.load_model(name, device)


def _status_bar(describe: Callable[[Any], str]) -> Callable[[Any], None]:
    def show(progress: Any) -> None:
        slicer.util.showStatusMessage(describe(progress), 3000)
        slicer.app.processEvents()

    return show
