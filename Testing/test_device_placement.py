"""With "meta" as torch's default device, a tensor that is made without naming its device cannot mix with the rest.

That is the fault that breaks a GPU run, and it shows here without a GPU.
"""

import numpy as np
import torch

from phantoms import phantom
from sgmarl import search as search_module
from sgmarl.deepmaq.environment import Environment
from sgmarl.deepmaq.patches import lattice
from sgmarl.networks import Networks
from sgmarl.scout import Scout
from sgmarl.settings import COARSE, MIDDLE, Settings
from sgmarl.trainer import Trainer


def test_the_search_keeps_its_tensors_on_the_models_device(model, sample, monkeypatch):
    scout = Scout(model.networks, sample)
    monkeypatch.setattr(search_module, "Scout", lambda *arguments: scout)
    for start in (COARSE, MIDDLE):
        expected = search_module.finish(search_module.search(model.networks, sample, start=start))
        lattice.cache_clear()
        with torch.device("meta"):
            estimate = search_module.finish(search_module.search(model.networks, sample, start=start))
        np.testing.assert_array_equal(estimate.points, expected.points)


def test_training_keeps_its_tensors_on_the_models_device(model):
    architecture, shape = model.networks.architecture, model.networks.shape
    scans = [(phantom(0, 3)[0], 0.3 * shape.mean.double().numpy())]
    environment = Environment(scans, shape, architecture, Settings(batch=8, cut_axis=2), torch.device("cpu"))
    trainer = Trainer(Networks(architecture, shape), environment)
    with torch.device("meta"):
        trainer.prepare(1)
        assert trainer.step(0, 0.5).isfinite()
    assert {tensor.device.type for tensor in trainer.state_dict().values()} == {"cpu"}
