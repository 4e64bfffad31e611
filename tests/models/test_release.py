"""State dicts that were saved with a released version still load, and give the same logits.

tests/data/models_v1.json was recorded with release 0.1.0. It must never be made again.
"""

import json
import zlib

import numpy as np
import pytest
import torch
from helpers import ROOT
from test_families import SIZE, SMALL

import vitbench_models

RELEASED = json.loads((ROOT / "tests/data/models_v1.json").read_text())


def value_by_rule(key, shape):
    z = np.random.RandomState(zlib.crc32(key.encode())).standard_normal(shape)
    if key.endswith("num_batches_tracked"):
        return torch.tensor(1)
    if key.endswith("running_var"):
        return torch.tensor(1 + np.abs(z))
    if len(shape) == 1:
        return torch.tensor(0.1 * z + key.endswith("weight"))
    if key.endswith(("weight", "projection")):
        return torch.tensor(z / np.prod(shape[1:]) ** 0.5)
    return torch.tensor(z)


def build(name):
    return vitbench_models.create(name, SIZE, num_classes=10, **SMALL[name]).double().eval()


def logits(model, shapes):
    model.load_state_dict({key: value_by_rule(key, shape) for key, shape in shapes.items()})
    return model(value_by_rule("images", (2, 3, *SIZE)))


@pytest.mark.parametrize("name", RELEASED)
def test_its_state_dicts_load_and_give_the_same_logits(name):
    model, then = build(name), RELEASED[name]
    expected = torch.tensor(then["logits"], dtype=torch.float64)
    torch.testing.assert_close(logits(model, then["shapes"]), expected)
    assert set(then["modules"]) <= dict(model.named_modules()).keys()
