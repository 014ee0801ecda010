"""The trained bundle: networks, labels and calibration, in one file."""

from __future__ import annotations

import copy
import os
from collections.abc import Generator
from dataclasses import asdict, dataclass, field
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeAlias

import torch

from .bundled import DEFAULT_MODEL, bundled_models
from .calibration import Calibration
from .deepssm.shape_model import ShapeModel
from .device import choose_device, fall_back
from .errors import AnatomyNotFoundError, ImageError, ModelFileError, SGMaRLError
from .image import Image
from .landmarks import Detection
from .networks import Networks
from .search import MODES, Mode, finish, search
from .settings import Architecture
from .tensor_file import checksum, read_tensor_file, write_tensor_file
from .trails import Step

if TYPE_CHECKING:
    import SimpleITK

Scan: TypeAlias = "str | os.PathLike[str] | SimpleITK.Image | Image"
# A scan is refused only after a second, wider search for its pose.
EFFORTS = (1, 4)


@dataclass(frozen=True, eq=False)
class Model:
    """Finds one set of landmarks.

    Attributes:
        networks: Always on the CPU, so that they outlive a GPU's failure. A copy does the work on `device`.
        calibrations: One for each mode of correction, because each errs differently.
        provenance: How it was trained. Counts and settings only: never a case's name or path.
        definitions: What a label means, where the model's maker says so.
        about: The maker's "description" and "terms".
    """

    labels: list[str]
    networks: Networks
    calibrations: dict[Mode, Calibration]
    provenance: dict[str, Any]
    definitions: dict[str, str] = field(default_factory=dict)
    about: dict[str, str] = field(default_factory=dict)
    device: torch.device = field(default_factory=lambda: torch.device("cpu"))

    @property
    def dims(self) -> int:
        return self.networks.architecture.dims

    @cached_property
    def checksum(self) -> str:
        return checksum(self._header(), self.networks.packed())

    @cached_property
    def _on_device(self) -> Networks:
        return self.networks if self.device.type == "cpu" else copy.deepcopy(self.networks).move(self.device)

    def detect(self, scan: Scan, correction: bool | Mode = True) -> Detection:
        """Find the landmarks in a file, a DICOM folder or an image.

        Args:
            correction: False leaves the agents' points as they are. "least-squares" corrects without the network.

        Raises:
            ImageError: The scan cannot be read, has other dimensions than the model, or does not show its anatomy.
        """
        return finish(self.search(scan, correction))

    def search(self, scan: Scan, correction: bool | Mode = True) -> Generator[Step, None, Detection]:
        """`detect`, one short step at a time. The detection is the generator's return value."""
        mode: Mode = correction if isinstance(correction, str) else "deepssm" if correction else "off"
        if mode not in MODES:
            raise SGMaRLError(f"There is no correction {mode!r}. Choose one of {', '.join(MODES)}.")
        if not isinstance(scan, Image):
            from .files.images import as_image

            scan = as_image(scan)
        if scan.dims != self.dims:
            raise ImageError(f"This is a {scan.dims}D image, and the model was trained on {self.dims}D images.")
        calibration = self.calibrations[mode]
        for effort in EFFORTS:
            try:
                estimate = yield from search(self._on_device, scan, mode, effort)
            except RuntimeError as error:
                fall_back(self.device, error)
                estimate = yield from search(self.networks, scan, mode, effort)
            if calibration.recognises(estimate):
                break
        else:
            extent = " x ".join(f"{length:.3g}" for length in scan.size * scan.spacing)
            raise AnatomyNotFoundError(
                f"The scan does not show this model's anatomy, or too little of it. The scan measures {extent} mm and "
                f"the anatomy about {self.networks.shape.extent:.3g} mm: check the model and the voxel spacing."
            )
        radii, statuses = calibration.radii(estimate), calibration.statuses(estimate)
        return Detection(list(self.labels), estimate.points, radii, statuses, scan.height, {"model": self.checksum})

    def save(self, path: str | os.PathLike[str]) -> None:
        write_tensor_file(Path(path), "model", self._header(), self.networks.packed())

    def _header(self) -> dict[str, Any]:
        return {
            "labels": self.labels,
            "definitions": self.definitions,
            "about": self.about,
            "architecture": asdict(self.networks.architecture),
            "shape": self.networks.shape.to_json(),
            "calibrations": {mode: asdict(calibration) for mode, calibration in self.calibrations.items()},
            "provenance": self.provenance,
        }


def load_model(name: str | os.PathLike[str] = DEFAULT_MODEL, device: str = "auto") -> Model:
    """Open a bundled model by its name, or a model file. `device` is "auto", "cpu" or "cuda"."""
    path = bundled_models().get(str(name), Path(name))
    if not path.is_file():
        raise ModelFileError(f"{name} is neither a model file nor a bundled model ({', '.join(bundled_models())}).")
    header, tensors = read_tensor_file(path, "model")
    architecture = Architecture(**{**header["architecture"], "steps": tuple(header["architecture"]["steps"])})
    networks = Networks(architecture, ShapeModel.from_json(header["shape"]))
    networks.load_state_dict(tensors)
    calibrations = {mode: Calibration.from_json(values) for mode, values in header["calibrations"].items()}
    labels, provenance = header["labels"], header["provenance"]
    return Model(
        labels, networks, calibrations, provenance, header["definitions"], header["about"], choose_device(device)
    )
