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

from .anatomy.vault import settle_extremes
from .bundled import DEFAULT_MODEL, bundled_models
from .calibration import Calibration
from .deepssm.shape_model import ShapeModel
from .device import choose_device, fall_back
from .errors import AnatomyNotFoundError, ImageError, ModelFileError, SGMaRLError
from .image import Image
from .landmarks import FOUND, UNCERTAIN, Detection
from .networks import Networks
from .population import Population
from .search import MODES, Mode, finish, search
from .settings import COARSE, MIDDLE, Architecture
from .tensor_file import checksum, read_tensor_file, write_tensor_file
from .trails import Step

if TYPE_CHECKING:
    import SimpleITK

Scan: TypeAlias = "str | os.PathLike[str] | SimpleITK.Image | Image"
# A scan is refused only after all these searches for its pose, each a number of probes and the scale they start at.
ATTEMPTS = ((1, COARSE), (1, MIDDLE), (4, COARSE))


@dataclass(frozen=True, eq=False)
class Model:
    """Finds one set of landmarks.

    Attributes:
        networks: Always on the CPU, so that they outlive a GPU's failure. A copy does the work on `device`.
        calibrations: One for each mode of correction, because each errs differently.
        provenance: How it was trained. Counts and settings only: never a case's name or path.
        definitions: What a label means, where the model's maker says so.
        about: The maker's "description", "notice" and "terms", and the "anatomy" that a refusal names.
        has_vault: Whether the labels are those of `head-ct`, so that the vault's extremes are measured on the bone.
        population: The usual range of shapes, where the maker knows it.
    """

    labels: list[str]
    networks: Networks
    calibrations: dict[Mode, Calibration]
    provenance: dict[str, Any]
    definitions: dict[str, str] = field(default_factory=dict)
    about: dict[str, str] = field(default_factory=dict)
    population: Population | None = None
    has_vault: bool = False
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
        for attempt in ATTEMPTS:
            try:
                estimate = yield from search(self._on_device, scan, mode, *attempt)
            except RuntimeError as error:
                fall_back(self.device, error)
                estimate = yield from search(self.networks, scan, mode, *attempt)
            if calibration.recognises(estimate):
                break
        else:
            anatomy = self.about.get("anatomy", "this model's anatomy")
            extent = " x ".join(f"{length:.3g}" for length in scan.size * scan.spacing)
            raise AnatomyNotFoundError(
                f"The scan does not show {anatomy}, or too little of it. The scan measures {extent} mm and "
                f"the anatomy about {self.networks.shape.extent:.3g} mm: check the model and the voxel spacing."
            )
        if self.has_vault:
            estimate = settle_extremes(scan, self.labels, estimate, calibration.sees(estimate))
            yield Step(estimate.points, "navigate", 1.0, scan.height)
        radii, statuses = calibration.radii(estimate), calibration.statuses(estimate)
        warning = (
            self.population.doubt(self.networks.shape, estimate, calibration.sees(estimate)) if self.population else ""
        )
        if warning:
            statuses = [UNCERTAIN if status == FOUND else status for status in statuses]
        notes = scan.height, {"model": self.checksum}, warning, self.definitions
        return Detection(list(self.labels), estimate.points, radii, *notes, statuses=statuses)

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
            "has_vault": self.has_vault,
            "population": self.population and asdict(self.population),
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
    population = header.get("population")
    return Model(
        networks=networks,
        calibrations=calibrations,
        population=population and Population(**population),
        has_vault=header.get("has_vault", False),
        device=choose_device(device),
        **{key: header[key] for key in ("labels", "provenance", "definitions", "about")},
    )
