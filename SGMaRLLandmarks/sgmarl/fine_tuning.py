"""Starting a training run from a trained model. The new cases may have other labels, and be of another size."""

from __future__ import annotations

from dataclasses import replace

import numpy as np
import torch

from .anatomy import heart
from .deepssm.shape_model import ShapeModel, fit_shape_model
from .errors import DatasetError, SGMaRLError, some
from .geometry import fit_pose
from .landmarks import Landmarks
from .model import Model
from .networks import Networks
from .settings import Settings
from .training_set import TrainingSet

# At the full rate, the first steps would undo what the base has learnt.
SETTINGS = {"learning_rate": 0.005}
# How many cases the base's shape model counts for.
INHERITED_SHAPES = 30


def adapted(base: Model, data: TrainingSet, settings: Settings) -> Networks:
    """Networks for the cases' labels, which know what the base knows of the labels that both have."""
    dims, shared = data.points.shape[2], [label for label in data.labels if label in base.labels]
    if base.networks.architecture.walkers or settings.preset != "fast":
        raise SGMaRLError("Only the preset fast can be fine-tuned, and only with that preset.")
    if dims != base.dims:
        raise DatasetError(f"The cases are {dims}D, and the model to start from is {base.dims}D.")
    if len(shared) < dims:
        raise DatasetError(
            f"To fine-tune a model, the cases need {dims} of its labels ({some(base.labels)}), and they have "
            f"{len(shared)}. Rename them, or train from nothing."
        )
    shape, scale = _shape_model(base, data)
    steps = tuple(float(f"{step * scale:.3g}") for step in base.networks.architecture.steps)
    networks = Networks(
        replace(base.networks.architecture, landmarks=len(data.labels), steps=steps), shape, settings.seed
    )
    new, old = ([labels.index(label) for label in shared] for labels in (data.labels, base.labels))
    for ours, theirs in zip(networks.agents, base.networks.agents, strict=True):
        ours.convolutions.load_state_dict(theirs.convolutions.state_dict())
        ours.dense.load_state_dict(theirs.dense.state_dict())
        for rows, learnt in zip(ours.head.parameters(), theirs.head.parameters(), strict=True):
            rows.data.view(len(data.labels), -1)[new] = learnt.data.view(len(base.labels), -1)[old]
    # Only DeepSSM's judge of strays carries over: the rest of it is tied to the base's modes.
    for part in ("features", "context", "judge", "head"):
        networks.deepssm.get_submodule(part).load_state_dict(base.networks.deepssm.get_submodule(part).state_dict())
    return networks


def _shape_model(base: Model, data: TrainingSet) -> tuple[ShapeModel, float]:
    """Of the cases and of samples of the base's shape, and the cases' size over the base's.

    It keeps the base's axes, because the agents have only ever seen patches that are turned to those.
    """
    old, random = base.networks.shape, np.random.default_rng(0)
    drawn = np.tensordot(random.normal(size=(INHERITED_SHAPES, len(old.modes))), old.modes.numpy(), 1)
    drawn += random.normal(size=drawn.shape) * old.slack.numpy()
    mean, *samples = (Landmarks(base.labels, old.mean.numpy() + part).points_of(data.labels) for part in [0, *drawn])
    mean = mean.astype(float)
    known = np.isfinite(data.shapes + mean).all(2)
    enough = known.sum(1) >= mean.shape[1]
    source, targets, weights = map(torch.tensor, (np.nan_to_num(mean), data.shapes[enough], 1.0 * known[enough]))
    poses = fit_pose(source, targets, weights, max_scale=100.0)
    scale = float(poses.scale.median()) if enough.any() else 1.0
    shape = fit_shape_model(
        np.concatenate([data.shapes, scale * np.array(samples)]), mean, heart.partners_of(data.labels)
    )
    return replace(shape, upright=old.upright, leeway=max(old.leeway, shape.leeway)), scale


def with_heritage(model: Model, base: Model) -> Model:
    """The base's terms bind what is made of it. Its limits for a population, and its vault rules, may not hold."""
    return replace(
        model,
        definitions={label: base.definitions[label] for label in model.labels if label in base.definitions},
        about={key: base.about[key] for key in ("anatomy", "terms") if key in base.about},
        provenance=model.provenance | {"base": base.checksum},
    )
