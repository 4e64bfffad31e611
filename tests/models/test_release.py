"""Release 0.1.0's state dicts and public names keep working.

tests/data/models_v1.json is what this file printed when run as a script with that release
installed. It must never be regenerated with a later one.
"""

import inspect
import json
import zlib

import numpy as np
import pytest
import torch
from test_families import SIZE, SMALL, every_family

import vitbench_models
from vitbench_models import attention, distillation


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


def arguments(thing):
    return list(inspect.signature(thing).parameters) if inspect.isfunction(thing) else []


def public_names():
    """Each name, and each attribute of a class, with its arguments."""
    found = {}
    for module in (vitbench_models, attention, attention.masks, distillation):
        for name in getattr(module, "__all__", vars(module)):
            thing = getattr(module, name)
            if name[0] == "_" or not getattr(thing, "__module__", "").startswith("vitbench_"):
                continue
            path = f"{module.__name__}.{name}"
            found[path] = arguments(thing)
            for member in dir(thing) if inspect.isclass(thing) else ():
                if member == "__init__" or not (
                    member[0] == "_" or hasattr(torch.nn.Module, member)
                ):
                    found[f"{path}.{member}"] = arguments(getattr(thing, member))
    return found


@pytest.fixture(scope="module")
def released(data):
    return json.loads((data / "models_v1.json").read_text())


@every_family
def test_its_state_dicts_load_and_give_the_same_logits(name, released):
    model, then = build(name), released[name]
    expected = torch.tensor(then["logits"], dtype=torch.float64)
    torch.testing.assert_close(logits(model, then["shapes"]), expected)
    assert set(then["modules"]) <= dict(model.named_modules()).keys()


def test_its_public_names_keep_their_arguments(released):
    now = public_names()
    assert vitbench_models.names() == released["names"]
    for name, then in released["public"].items():
        assert now[name][: len(then)] == then, name


if __name__ == "__main__":
    record = {"names": vitbench_models.names(), "public": public_names()}
    for name in SMALL:
        model = build(name)
        shapes = {key: list(value.shape) for key, value in model.state_dict().items()}
        modules = list(dict(model.named_modules()))
        record[name] = {
            "shapes": shapes,
            "modules": modules,
            "logits": logits(model, shapes).tolist(),
        }
    print(json.dumps(record))
