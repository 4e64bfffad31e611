"""What is built decides whether two models are the same, and not the text that builds it."""

import json
import subprocess
import sys

import pytest
import torch
from drawn import picture, write
from helpers import HERE, only, source_of, suite_of
from torch import nn

from vitbench.counting import identities
from vitbench.schema.identity import RANDOM, Identity
from vitbench.subject.source import Source

pytestmark = pytest.mark.filterwarnings("ignore")
NET = """
import torch
from torch import nn
SHIFT = torch.tensor(0.5)
class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.a, self.b = nn.Conv2d(3, 3, 3, padding=1), nn.Conv2d(3, 3, 3, padding=1)
        self.norm = nn.BatchNorm2d(3, eps=1e-5)
        self.register_buffer("mean", torch.full((1, 3, 1, 1), 0.25))
    def forward(self, x):
        y = self.a(x - self.mean).relu()
        z = self.b(y)
        return self.norm(z + y).transpose(2, 3) * 2 + SHIFT
"""
EDITS = [
    ("import torch", "import torch  # a comment", []),
    ("y = self.a(x - self.mean).relu()", "t = x - self.mean; y = self.a(t).relu()", []),
    ("relu", "tanh", ["graph"]),
    ("* 2", "* 3", ["graph"]),
    ("eps=1e-5", "eps=1e-3", ["graph"]),
    ("z + y", "z + x", ["graph"]),
    ("self.b(y)", "self.a(y)", ["graph"]),
    ("transpose(2, 3)", "transpose(2, 2)", ["graph"]),
    ("0.25", "0.75", ["weights"]),
    ("tensor(0.5)", "tensor(0.6)", ["weights"]),
]


@pytest.fixture(autouse=True)
def no_bytecode(monkeypatch):
    """Python would miss an edit that keeps a file's size within one second."""
    monkeypatch.setattr(sys, "dont_write_bytecode", True)


def identity_of(folder, values=True, **keys):
    source = Source(suite_of(**{"resolutions": 8} | keys).plan.cases[0], folder)
    found = identities.outline(source)
    return (found.with_weights_of(source.build()) if values else found).identity


def of_text(folder, text, **keys):
    (folder / "net.py").write_text(text)
    return identity_of(folder, **{"models": "net.py:Net"} | keys)


@pytest.mark.parametrize(("old", "new", "parts"), EDITS)
def test_an_edit_changes_the_part_that_it_touches(tmp_path, old, new, parts):
    assert old in NET
    assert of_text(tmp_path, NET.replace(old, new)).differences(of_text(tmp_path, NET)) == parts


def test_weights_that_were_never_built_are_unknown(tmp_path):
    on_shapes, whole = of_text(tmp_path, NET, values=False), of_text(tmp_path, NET)
    assert on_shapes.weights is None and whole.weights and on_shapes.graph == whole.graph
    assert whole.differences(on_shapes) == whole.differences(None) == []
    assert identities.outline(source_of("mixer_s32")).identity.weights == RANDOM


def test_a_checkpoint_is_its_values(tmp_path):
    def saved(bias, epoch):
        state = {"weight": torch.ones(4, 3, 1, 1), "bias": torch.full((4,), bias)}
        torch.save({"model": state, "epoch": epoch}, tmp_path / "w.pth")
        models = [{"name": f"{HERE}/turn_nets.py:Plain", "weights": "w.pth"}]
        return identity_of(tmp_path, values=False, models=models)

    assert saved(0.0, 1) == saved(0.0, 2)
    assert saved(0.0, 1).differences(saved(1.0, 1)) == ["weights"]


def test_images_are_part_of_the_inputs(tmp_path):
    def shown(content):
        write(tmp_path, {"photos/a.png": content})
        return of_text(tmp_path, NET, images="photos")

    assert shown(picture(0, 1)).differences(shown(picture(1, 1))) == ["inputs"]


def test_a_file_has_a_graph_and_weights(tmp_path):
    def exported(activation, seed):
        torch.manual_seed(seed)
        model = nn.Sequential(nn.Conv2d(3, 4, 1), activation).eval()
        torch.jit.script(model).save(tmp_path / "net.pt")
        torch.onnx.export(model, (torch.ones(1, 3, 8, 8),), tmp_path / "net.onnx", dynamo=False)
        return [identity_of(tmp_path, models=name) for name in ("net.pt", "net.onnx")]

    first = exported(nn.ReLU(), 0)
    for edited, parts in [
        ((nn.ReLU(), 0), []),
        ((nn.Tanh(), 0), ["graph"]),
        ((nn.ReLU(), 1), ["weights"]),
    ]:
        assert list(map(Identity.differences, first, exported(*edited))) == [parts, parts]


def test_it_is_the_same_however_the_case_is_run():
    found = {
        only(models="nets.py:tiny", metrics="memory", **keys).identity
        for keys in ({}, {"precision": "bf16", "cast": "weights"}, {"batch_sizes": 2})
    }
    assert len(found) == 1 and all(dict(found.pop()).values())


@pytest.mark.slow
def test_it_is_the_same_in_another_process():
    names = ["nets.py:tiny", "swin_tiny", "timm:resnet18"]
    script = (
        "import json; from helpers import source_of; from vitbench.counting import identities;"
        f"print(json.dumps([dict(identities.outline(source_of(n)).identity) for n in {names}]))"
    )
    printed = subprocess.check_output([sys.executable, "-c", script], cwd=HERE)
    assert json.loads(printed) == [dict(identities.outline(source_of(n)).identity) for n in names]
