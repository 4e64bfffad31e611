"""A random network, through a random chain of forms, keeps its parameters and MACs or is marked."""

import copy
import tempfile
from pathlib import Path
from typing import NamedTuple

import onnx_forms
import pytest
import torch
from helpers import only
from hypothesis import HealthCheck, Phase, event, example, given, settings
from hypothesis import strategies as st
from safetensors.torch import save_model
from torch import nn

import vitbench
import vitbench_models

pytestmark = pytest.mark.filterwarnings("ignore")
SIDE, WIDTH = 8, 16
IMAGE = (torch.ones(1, 3, SIDE, SIDE),)


class OnTokens(nn.Sequential):
    def forward(self, map_bcyx):
        tokens = map_bcyx.flatten(2).transpose(1, 2)
        for layer in self:
            tokens = layer(tokens)
        return tokens.transpose(1, 2).reshape_as(map_bcyx)


class Attention(nn.Module):
    def __init__(self):
        super().__init__()
        self.qkv = nn.Linear(WIDTH, 3 * WIDTH)

    def forward(self, x):
        parts = self.qkv(x).chunk(3, -1)
        return (parts[0] @ parts[1].transpose(1, 2) / 4).softmax(-1) @ parts[2]


class Gate(nn.Conv2d):
    def forward(self, x):
        return (
            x * self._conv_forward(x.mean((2, 3), keepdim=True), self.weight, self.bias).sigmoid()
        )


class Scaled(nn.Module):
    def __init__(self):
        super().__init__()
        self.gain = nn.Parameter(torch.ones(WIDTH, 1, 1))

    def forward(self, x):
        return x + self.gain * x.relu()


def tied(layer):
    twin = copy.deepcopy(layer)
    twin.weight = layer.weight
    return layer, nn.ReLU(), twin


BLOCKS = {
    "convolution": lambda: nn.Conv2d(WIDTH, WIDTH, 3, padding=1),
    "grouped": lambda: nn.Conv2d(WIDTH, WIDTH, 3, padding=2, dilation=2, groups=4, bias=False),
    "depthwise": lambda: nn.Conv2d(WIDTH, WIDTH, 3, 2, 1, groups=WIDTH),
    "transposed": lambda: nn.ConvTranspose2d(WIDTH, WIDTH, 2, 2),
    "batch norm": lambda: nn.Sequential(nn.Conv2d(WIDTH, WIDTH, 1), nn.BatchNorm2d(WIDTH)),
    "group norm": lambda: nn.GroupNorm(4, WIDTH),
    "prelu": lambda: nn.PReLU(WIDTH),
    "gate": lambda: Gate(WIDTH, WIDTH, 1),
    "layer scale": Scaled,
    "mlp": lambda: OnTokens(
        nn.LayerNorm(WIDTH), nn.Linear(WIDTH, 32), nn.GELU(), nn.Linear(32, WIDTH)
    ),
    "attention": lambda: OnTokens(Attention()),
    "tied convolutions": lambda: nn.Sequential(*tied(nn.Conv2d(WIDTH, WIDTH, 1))),
    "tied linears": lambda: OnTokens(*tied(nn.Linear(WIDTH, WIDTH))),
}


def network(blocks, trained):
    """Untrained, it has equal tensors, which exporters store once."""
    torch.manual_seed(0)
    head = nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(WIDTH, 5)
    model = nn.Sequential(nn.Conv2d(3, WIDTH, 2, 2), *(BLOCKS[name]() for name in blocks), *head)
    for weight in model.parameters() if trained else ():
        weight.data += 0.1 * torch.randn_like(weight)
    return model.eval()


def reloaded(model, folder):
    save_model(model, folder / "weights.safetensors")
    vitbench_models.load_weights(fresh := copy.deepcopy(model), folder / "weights.safetensors")
    return fresh


def quantised(model, folder):
    return torch.ao.quantization.quantize_dynamic(model, {nn.Linear})


def torchscript(convert):
    return lambda model, file: convert(model).save(file)


class Saving(NamedTuple):
    suffix: str
    save: object


IN_TORCH = {"reloaded": reloaded, "quantised": quantised}
TORCHSCRIPT = {
    "scripted": Saving(".pt", torchscript(torch.jit.script)),
    "traced": Saving(".pt", torchscript(lambda model: torch.jit.trace(model, IMAGE))),
    "frozen": Saving(".pt", torchscript(lambda m: torch.jit.freeze(torch.jit.trace(m, IMAGE)))),
}
EXPORTS = {
    "pt2": Saving(".pt2", lambda m, file: torch.export.save(torch.export.export(m, IMAGE), file)),
    "onnx": Saving(".onnx", lambda m, file: torch.onnx.export(m, IMAGE, file, verbose=False)),
    "older onnx": Saving(".onnx", lambda m, file: torch.onnx.export(m, IMAGE, file, dynamo=False)),
}
OF_ONNX = {
    "optimised": onnx_forms.optimised,
    **{name: form for name, (form, _) in onnx_forms.NARROWINGS.items()},
    **onnx_forms.LAYOUTS,
}


@st.composite
def chains(draw, savings):
    def maybe(names):
        return draw(st.lists(st.sampled_from(sorted(names)), max_size=1))

    saving = draw(st.sampled_from(savings))
    if "onnx" not in saving:
        return [*maybe(IN_TORCH if saving in TORCHSCRIPT else ["reloaded"]), saving], None
    forms = [*maybe(onnx_forms.NARROWINGS), *maybe(["optimised"]), *maybe(onnx_forms.LAYOUTS)]
    return [*maybe(["reloaded"]), saving, *forms], draw(
        st.sampled_from([None, "onnxruntime", "openvino"])
    )


def stages(model, chain, folder):
    """What there is to count after each form."""
    for number, name in enumerate(chain):
        if name in IN_TORCH:
            yield (model := IN_TORCH[name](model, folder))
        elif saving := (TORCHSCRIPT | EXPORTS).get(name):
            saving.save(model, file := folder / f"{number}{saving.suffix}")
            yield str(file)
        else:
            try:
                OF_ONNX[name](file, file := folder / f"{number}.onnx")
            except Exception:  # that tool's own limit
                event(f"{name} refused")
                return
            yield str(file)


def check(blocks, trained, chain, runtime):
    model = network(blocks, trained)
    expected = vitbench.count(model, SIDE)
    assert not expected.every_mark
    with tempfile.TemporaryDirectory() as folder:
        for form in stages(model, chain, Path(folder)):
            counts = vitbench.count(form, SIDE)
            for figure in ("params", "macs"):
                marked = any(mark.touches(figure) for mark in counts.every_mark)
                event(f"{figure} {'marked' if marked else 'exact'}")
                assert marked or getattr(counts, figure) == getattr(expected, figure), (
                    figure,
                    form,
                )
            # A mark on everything would pass the above. Older tools lose shapes in quantising.
            lost_shapes = "dynamic int8" in chain and counts.uncounted == ("onnx::MatMul",)
            assert counts.macs == expected.macs or lost_shapes
        if runtime:
            record = only(models=form, resolutions=SIDE, runtime=runtime, metrics="memory")
            assert record.status in ("ok", "unsupported"), record.reason
            assert (record.counts.params, record.counts.macs) == (counts.params, counts.macs)


def seeded(examples):
    return settings(
        max_examples=examples,
        derandomize=True,
        database=None,
        deadline=None,
        phases=[Phase.generate],
        suppress_health_check=list(HealthCheck),
    )


networks = st.lists(st.sampled_from(sorted(BLOCKS)), min_size=1, max_size=4)


@seeded(15)
@example(["depthwise", "tied linears"], False, (["older onnx", "static int8"], None))
@example(["tied linears"], True, (["older onnx", "dynamic int8", "optimised"], None))
@example(["layer scale"], True, (["quantised", "traced"], None))
@example(["prelu"], False, (["older onnx", "fp16", "function"], None))
@given(networks, st.booleans(), chains(["older onnx", *TORCHSCRIPT, "older onnx"]))
def test_quick_forms(blocks, trained, chain):
    check(blocks, trained, *chain)


@pytest.mark.slow
@seeded(40)
@given(networks, st.booleans(), chains(["onnx", *EXPORTS, "onnx"]))
def test_exported_forms(blocks, trained, chain):
    check(blocks, trained, *chain)
