"""A model in any form has its plain figures, or a mark."""

import copy
import io

import pytest
import research_nets
import torch
from helpers import only, verdict_on
from hypothesis import assume, given, settings
from hypothesis import strategies as st
from torch import nn
from torch.ao import quantization

import vitbench
from vitbench.results import flat

pytestmark = pytest.mark.filterwarnings("ignore")
SIDE = 8
LAYERS = (nn.Conv2d, nn.Linear)


def of(name, **keys):
    return only(**{"models": f"research_nets.py:{name}", "metrics": "memory"} | keys)


def image():
    return torch.randn(1, 3, SIDE, SIDE)


@st.composite
def networks(draw):
    torch.manual_seed(draw(st.integers(0, 99)))
    layers, width = [], 3
    for _ in range(draw(st.integers(1, 2))):
        groups = draw(st.sampled_from([1, width]))
        kernel, wider = draw(st.sampled_from([1, 3])), groups * draw(st.integers(2, 4))
        layers += [
            nn.Conv2d(width, wider, kernel, draw(st.integers(1, 2)), 1, groups=groups),
            nn.ReLU(),
        ]
        if draw(st.booleans()):
            layers.append(nn.BatchNorm2d(wider))
        width = wider
    hidden = draw(st.sampled_from([16, 32]))
    first, second = (nn.Linear(hidden, hidden, draw(st.booleans())) for _ in range(2))
    if draw(st.booleans()):
        second.weight = first.weight
    head = (
        nn.AdaptiveAvgPool2d(2),
        nn.Flatten(),
        nn.Linear(4 * width, hidden),
        first,
        nn.ReLU(),
        second,
    )
    return nn.Sequential(*layers, *head).eval()


def stubbed(model, config):
    model = nn.Sequential(quantization.QuantStub(), *model, quantization.DeQuantStub())
    model.qconfig = config
    return model


def static(model):
    observed = quantization.prepare(stubbed(model, quantization.get_default_qconfig("x86")).eval())
    observed(image())
    return quantization.convert(observed)


def aware(model):
    return quantization.prepare_qat(
        stubbed(model, quantization.get_default_qat_qconfig("x86")).train()
    )


def by_torchao(config):
    def quantised(model):
        from torchao import quantization as torchao

        torchao.quantize_(model, getattr(torchao, config)())
        return model

    return quantised


def reloaded(model):
    file = io.BytesIO()
    torch.export.save(torch.export.export(model, (image(),)), file)
    return torch.export.load(io.BytesIO(file.getvalue())).module()


def lazy(model):
    model[0] = nn.LazyConv2d(
        *(
            getattr(model[0], key)
            for key in ("out_channels", "kernel_size", "stride", "padding", "dilation", "groups")
        )
    )
    return model


class Sparse(nn.Module):
    def __init__(self, linear, layout):
        super().__init__()
        self.weight = nn.Parameter(
            linear.weight.detach().to_sparse(layout=layout).clone(), requires_grad=False
        )
        self.bias = linear.bias

    def forward(self, x):
        return torch.sparse.mm(self.weight, x.T).T + self.bias


def sparse(layout):
    def converted(model):
        model[-4] = Sparse(model[-4], layout)
        return model

    return converted


class InAList(nn.Module):
    def __init__(self, model):
        super().__init__()
        self.layers = list(model)

    def forward(self, x):
        for layer in self.layers:
            x = layer(x)
        return x


class InAClosure(nn.Module):
    def __init__(self, model):
        super().__init__()
        self.forward = lambda x: model(x)


def unregistered(register):
    def converted(model):
        weight = model[-4].weight.detach()
        del model[-4].weight
        register(model[-4], "weight", weight)
        return model

    return converted


def in_onednn(model):
    from torch.utils import mkldnn

    model[-4] = mkldnn.to_mkldnn(model[-4])
    return model


# Each form, and the layers whose weights it narrows to a byte.
FORMS = {
    "dynamic int8": (lambda model: quantization.quantize_dynamic(model, {nn.Linear}), nn.Linear),
    "static int8": (static, LAYERS),
    "scripted int8": (lambda model: torch.jit.script(static(model)), LAYERS),
    "quantisation-aware": (aware, ()),
    "torchao weights": (by_torchao("Int8WeightOnlyConfig"), nn.Linear),
    "torchao dynamic": (by_torchao("Int8DynamicActivationInt8WeightConfig"), nn.Linear),
    "scripted": (torch.jit.script, ()),
    "traced": (lambda model: torch.jit.trace(model, image()), ()),
    "frozen": (lambda model: torch.jit.freeze(torch.jit.script(model)), ()),
    "optimised": (lambda model: torch.jit.optimize_for_inference(torch.jit.script(model)), ()),
    "exported": (reloaded, ()),
    "compiled": (lambda model: torch.compile(model, backend="eager"), ()),
    "lazy": (lazy, ()),
    "sparse COO": (sparse(torch.sparse_coo), ()),
    "sparse CSR": (sparse(torch.sparse_csr), ()),
    "oneDNN": (in_onednn, ()),
    "in a list": (InAList, ()),
    "in a closure": (InAClosure, ()),
    "in a buffer": (unregistered(nn.Module.register_buffer), ()),
    "in an attribute": (unregistered(setattr), ()),
}
ALWAYS_MARKED = ("frozen", "optimised", "oneDNN", "in a closure", "in a buffer", "in an attribute")


def bytes_beside_the_weights(form, model, converted):
    """Scales, zero points, observers and sparse indices, counted from torch's own containers."""
    if form.startswith("sparse"):
        flat, count = model[-4].out_features, model[-4].weight.numel()
        return 16 * count if "COO" in form else 8 * (count + flat + 1)
    if form.startswith("torchao"):
        weights = {id(m.weight): m.weight for m in converted.modules() if isinstance(m, nn.Linear)}
        return sum(
            t.nbytes for w in weights.values() for t in (w.scale, w.zero_point) if t is not None
        )
    return sum(b.nbytes for b in converted.buffers()) - sum(b.nbytes for b in model.buffers())


@pytest.mark.parametrize("form", FORMS)
@settings(max_examples=6)
@given(networks())
def test_a_form_has_the_plain_figures_or_a_mark(form, model):
    convert, narrowed = FORMS[form]
    converted = convert(copy.deepcopy(model))
    try:
        convert(copy.deepcopy(model))(image())
    except RuntimeError:
        assume(False)  # torch itself cannot run this network in this form
    plain, found = (vitbench.count(each, SIDE) for each in (model, converted))
    marked = {metric for mark in found.every_mark for metric in mark.metrics}
    assert found.macs == plain.macs or (form == "optimised" and "macs" in marked)
    is_tied = model[-1].weight is model[-3].weight
    assert ("params" in marked) == (form in ALWAYS_MARKED or (is_tied and narrowed != ()))
    if "params" not in marked:
        assert found.params == plain.params
        saved = sum(3 * layer.weight.numel() for layer in model if isinstance(layer, narrowed))
        beside = 0 if form == "in a list" else bytes_beside_the_weights(form, model, converted)
        assert found.by_module[""].weight_bytes == plain.by_module[""].weight_bytes - saved + beside


@pytest.mark.parametrize(
    ("name", "params", "macs", "weight_bytes", "precision", "marked"),
    [
        ("frozen", 3_157_002, 3_155_968, 12_628_008, "fp32", True),
        ("dynamic_int8", 3_157_002, 3_155_968, 3_160_104, "int8", False),
        ("lazy", 3_157_002, 3_155_968, 12_628_008, "fp32", False),
        ("exported", 954, 49_312, 3816, "fp32", False),
        ("scripted", 954, 49_312, 3816, "fp32", False),
        ("odd_kind", 954, 49_312, 3816, "fp32", False),
    ],
)
def test_a_forms_row(name, params, macs, weight_bytes, precision, marked):
    row = flat.row(of(name, metrics=["memory", "latency"]))
    assert (row["reason"], row["params"], row["macs"], row["precision"]) == (
        None,
        params,
        macs,
        precision,
    )
    assert row["weight_bytes"] == weight_bytes and row["activation_bytes"] < 2**16
    assert bool(row["warnings"]) == marked


@pytest.mark.parametrize(
    ("name", "mode", "macs"),
    [
        ("Deformable", "train", 532_992),
        ("Experts", "inference", 118_784),
        ("quantisation_aware", "inference", 49_312),
    ],
)
def test_operators_that_were_missing(name, mode, macs):
    counts = of(name, mode=mode, metrics="macs").counts
    assert (counts.macs, counts.every_mark) == (macs, ())


def test_predictions_and_fvcore_see_through_wrappers():
    assert of("scripted", metrics="predicted_memory").predicted_memory.peak_bytes == 24_296
    assert of("compiled", metrics="fvcore").fvcore.total == 50_336
    lazily, plainly = (
        of(name, metrics="predicted_memory").predicted_memory for name in ("lazy", "wide")
    )
    assert lazily == plainly
    assert of("dynamic_int8", metrics=["fvcore", "predicted_memory"]).missing.keys() == {
        "fvcore",
        "predicted_memory",
    }


def test_a_captured_graph_cannot_be_trained():
    assert {of(name, mode="train").status for name in ("exported", "frozen")} == {"unsupported"}


def test_a_pattern_counts_a_tied_weight_once():
    claim = {"kind": "value", "model": "research_nets.py:tied", "metric": "params", "module": "1.*"}
    assert verdict_on(claim | {"equals": 1024}).verdict == "holds"


@pytest.mark.parametrize(
    ("model", "module", "equals", "verdict"),
    [
        ("torchvision:swin_t", "features.1.0.attn.qkv", "56*56*96*288", "holds"),
        ("research_nets.py:scripted", "1", "0", "inconclusive"),
    ],
)
def test_a_module_that_is_never_called_does_not_cost_zero(model, module, equals, verdict):
    assert (
        verdict_on({"kind": "formula", "model": model, "module": module, "equals": equals}).verdict
        == verdict
    )


def test_fixed_filters_and_pruning_masks_are_no_stray_weights():
    from torch.nn.utils import prune

    model = research_nets.small()
    prune.random_unstructured(model[0], "weight", 0.5)
    for each in (model, "timm:resnetblur18", "timm:convit_tiny"):
        assert vitbench.count(each).every_mark == ()
