import copy
import csv
import json
import math
import sys
import threading

import count_cases
import pytest
import torch
from helpers import NETS, ROOT, cli, source_of
from torch import nn
from torch.nn import functional
from torch.nn.utils import parametrizations
from torch.utils.checkpoint import checkpoint

import vitbench
import vitbench_models
from vitbench import InputError
from vitbench.counting import fvcore_count
from vitbench.subject.subject import Inputs

REFERENCE = list(
    csv.DictReader((ROOT / "tests/data/reference_counts.csv").read_text().splitlines())
)
FAMILIES = [
    *("vit_tiny_patch16", "deit_tiny_distilled", "mixer_s32", "swin_tiny", "t2t_vit_7"),
    *("convit_tiny", "convmixer_1024_20", "maxvit_tiny"),
]


@pytest.mark.parametrize(
    "row", REFERENCE, ids=lambda r: f"{r['name']}-{r['height']}x{r['width']}{r['args']}"
)
def test_reference_counts(row):
    args = {"partition": 7} if row["args"] else {}
    counts = vitbench.count(row["name"], (int(row["height"]), int(row["width"])), **args)
    assert counts.macs == int(row["macs"]) - int(row["macs_input_independent"])
    assert (counts.params, counts.trainable_params) == (
        int(row["params"]),
        int(row["params_trainable"]),
    )
    assert (counts.flops, counts.uncounted) == (2 * counts.macs, ())
    assert "without data" in counts.method


@pytest.mark.parametrize("name", count_cases.CASES)
@pytest.mark.filterwarnings("ignore")
def test_hard_cases(name):
    case, model = count_cases.CASES[name], count_cases.build(name)
    counts = vitbench.count(model, (case.height, case.width))
    assert (counts.params, counts.macs) == (case.params, case.macs)
    assert len(counts.uncounted) == len(case.uncounted)
    assert all(part in found for part, found in zip(case.uncounted, counts.uncounted, strict=True))
    if case.train_macs:
        assert vitbench.count(model, (case.height, case.width), "train").macs == case.train_macs
    assert model(torch.randn(1, 3, case.height, case.width)) is not None


class OnTokens(nn.Module):
    """Runs `function` on (1, 6, 8) tokens that need a gradient. With `real`, values decide a branch."""

    def __init__(self, function, real=False, **parts):
        super().__init__()
        self.function, self.real, self.shift = function, real, nn.Parameter(torch.zeros(8))
        for name, part in parts.items():
            setattr(self, name, part)

    def forward(self, images):
        if self.real and images.isnan().any():
            return None
        return self.function(self, images.reshape(1, 6, 8) + self.shift)


def grouped_query(m, x):
    q, kv = x.view(1, 4, 6, 2), x.view(1, 2, 12, 2)
    return functional.scaled_dot_product_attention(q, kv, kv, enable_gqa=True)


KINDS_OF_FAULT = {
    "grouped query": (grouped_query, {}, 2 * 4 * 6 * 12 * 2),
    "encoder layer": (
        lambda m, x: m.layer(x),
        {"layer": nn.TransformerEncoderLayer(8, 2, 16, batch_first=True)},
        6 * (4 * 64 + 2 * 8 * 16) + 2 * 36 * 8,
    ),
    "addbmm": (lambda m, x: torch.addbmm(x.new_zeros(6, 6), x, x.mT), {}, 6 * 8 * 6),
    "in-place addmm": (lambda m, x: x.new_zeros(6, 6).addmm_(x[0], x[0].T), {}, 6 * 8 * 6),
    "vecdot": (lambda m, x: torch.linalg.vecdot(x, x), {}, 48),
    "dot and mv": (lambda m, x: (x[0] @ x[0, 0]) @ x[0, :, 0], {}, 48 + 6),
    "tensordot": (lambda m, x: torch.tensordot(x, x, ([2], [2])), {}, 6 * 8 * 6),
    "conv3d": (
        lambda m, x: m.conv(x.view(1, 2, 2, 3, 4)),
        {"conv": nn.Conv3d(2, 5, 2)},
        6 * 5 * 2 * 8,
    ),
    "grouped transposed": (
        lambda m, x: m.conv(x),
        {"conv": nn.ConvTranspose1d(6, 4, 3, stride=2, groups=2)},
        8 * 6 * 2 * 3,
    ),
    "gru": (
        lambda m, x: m.rnn(x, x[:, :1])[0],
        {"rnn": nn.GRU(8, 8, batch_first=True)},
        6 * 3 * 8 * 16,
    ),
    "lstm": (
        lambda m, x: m.rnn(x, (x[:, :1], x[:, :1]))[0],
        {"rnn": nn.LSTM(8, 8, batch_first=True)},
        6 * 4 * 8 * 16,
    ),
    "lazy": (lambda m, x: m.fc(x), {"fc": nn.LazyLinear(5)}, 6 * 8 * 5),
    "weight norm": (
        lambda m, x: m.fc(x),
        {"fc": parametrizations.weight_norm(nn.Linear(8, 5))},
        240,
    ),
    "scripted": (lambda m, x: m.fc(x), {"fc": torch.jit.script(nn.Linear(8, 5))}, 240),
    "compiled": (lambda m, x: m.fc(x), {"fc": torch.compile(nn.Linear(8, 5))}, 240),
    "reentrant checkpoint": (
        lambda m, x: checkpoint(m.fc, x, use_reentrant=True),
        {"fc": nn.Linear(8, 5)},
        240,
    ),
    "checkpoint": (
        lambda m, x: checkpoint(m.fc, x, use_reentrant=False),
        {"fc": nn.Linear(8, 5)},
        240,
    ),
    "holds a lock": (lambda m, x: m.fc(x), {"fc": nn.Linear(8, 5), "lock": threading.Lock()}, 240),
}


@pytest.mark.parametrize("real", [False, True])
@pytest.mark.parametrize("kind", KINDS_OF_FAULT)
def test_each_kind_of_product_with_and_without_data(kind, real):
    function, parts, macs = KINDS_OF_FAULT[kind]
    model = OnTokens(function, real, **parts)
    inference, training = (vitbench.count(model, 4, mode) for mode in ("inference", "train"))
    assert (inference.macs, training.macs) == (macs, 3 * macs)
    assert inference.uncounted == training.uncounted == ()


def test_training_pays_only_for_gradients_that_are_needed():
    frozen = OnTokens(lambda m, x: m.fc(x), fc=nn.Linear(8, 5).requires_grad_(False))
    unused = OnTokens(lambda m, x: (m.fc(x), x)[1], fc=nn.Linear(8, 5))
    assert [vitbench.count(model, 4, "train").macs for model in (frozen, unused)] == [480, 240]


@pytest.mark.parametrize(
    ("function", "named"),
    [
        (lambda m, x: torch.cdist(x, x), "dist"),
        (lambda m, x: torch.linalg.svdvals(x), "svd"),
        (lambda m, x: torch.from_numpy(x.detach().numpy() @ x.detach().numpy()[0].T), "numpy"),
    ],
)
def test_work_without_a_formula_is_named(function, named):
    assert any(named in name for name in vitbench.count(OnTokens(function), 4).uncounted)


@pytest.mark.parametrize("real", [False, True])
def test_the_callers_model_is_left_as_it_was(real):
    def forward(m, x):
        m.seen.append(x)
        return m.lazy(m.norm(x))

    model = OnTokens(forward, real, norm=nn.BatchNorm1d(6), lazy=nn.LazyLinear(2), seen=[])
    model.norm.eval()
    before, rng = copy.deepcopy(model.norm.state_dict()), torch.get_rng_state()
    for mode in ("inference", "train"):
        assert vitbench.count(model, 4, mode).params == 8 + 12 + 18
    torch.testing.assert_close(model.norm.state_dict(), before)
    assert (model.training, model.norm.training, model.seen, model.shift.grad) == (
        True,
        False,
        [],
        None,
    )
    assert isinstance(model.lazy, nn.LazyLinear)
    assert torch.equal(torch.get_rng_state(), rng)


@pytest.mark.parametrize("backend", ["sdpa", "math", "flex"])
def test_macs_are_the_papers_whichever_backend_runs(backend):
    model = vitbench_models.create("convit_tiny", attention=backend)
    counts = vitbench.count(model)
    assert counts.macs == 1252360320 - 4609920
    assert counts.executed_macs - counts.macs == (0 if backend == "math" else 10 * 196 * 28 * 192)
    assert counts.built["attention"] == model.blocks[0].attn.backend == backend


@pytest.mark.parametrize("name", ["vit_tiny_patch16", "timm:vit_tiny_patch16_224"])
def test_kinds_and_modules(name):
    counts = vitbench.count(name, 448)
    n, d = 785, 192
    assert counts.by_kind == {
        "attention_scores": 12 * n * n * d,
        "attention_mixing": 12 * n * n * d,
        "projection": 12 * 4 * n * d * d + d * 1000,
        "mlp": 12 * 8 * n * d * d,
        "convolution": 784 * 768 * d,
        "other": 0,
    }
    mlp = counts.by_module["blocks.3.mlp"]
    assert (mlp.macs, mlp.activations, mlp.output_shape) == (8 * n * d * d, 5 * n * d, (1, n, d))
    assert counts.other_elements["softmax"] == 12 * 3 * n * n


@pytest.mark.parametrize("name", FAMILIES)
def test_fvcore_agrees_once_it_has_the_handlers_it_lacks(name):
    from fvcore.nn.jit_handles import get_shape

    def same_padding(inputs, outputs):
        return math.prod(get_shape(outputs[0])) * math.prod(get_shape(inputs[1])[1:])

    not_products = dict.fromkeys(
        ("aten::layer_norm", "aten::batch_norm", "aten::adaptive_avg_pool2d"), lambda *_: 0
    )
    model, images = vitbench_models.create(name, (64, 96)), torch.randn(1, 3, 64, 96)
    ours = vitbench.count(model, (64, 96)).macs
    handlers = {"aten::_convolution_mode": same_padding, **not_products}
    assert fvcore_count.analyse(model, Inputs((images,), {}), handlers).total == ours


@pytest.mark.parametrize("name", ["deit_small", "swin_tiny", "convmixer_1024_20", "t2t_vit_t_14"])
def test_stock_fvcore_gives_the_figure_that_papers_quote(name):
    row = next(row for row in REFERENCE if row["name"] == name and row["fvcore_total"])
    found = fvcore_count.count(source_of(name))
    assert found.total == int(row["fvcore_total"])
    assert ("aten::_convolution_mode" in found.skipped) == ("convmixer" in name)


def test_fvcore_sees_timms_fused_attention():
    assert fvcore_count.count(source_of("timm:deit_small_patch16_224")).total == 4608338304


@pytest.mark.parametrize(
    ("name", "size", "macs"),
    [
        ("timm:convmixer_1024_20_ks9_p14", 448, 23791116288),
        ("timm:swin_tiny_patch4_window7_224", 256, 7345441536),
        ("torchvision:vit_b_16", 384, 55484350464),
        (f"{NETS}:tiny", 8, 4 * (48 * 4 + 4 * 2)),
        ("nets:tiny", 8, 4 * (48 * 4 + 4 * 2)),
    ],
)
def test_other_peoples_models_are_built_at_the_size_asked_for(name, size, macs):
    assert vitbench.count(name, size).macs == macs


@pytest.mark.parametrize("name", ["swin_tiny", "timm:swin_tiny_patch4_window7_224"])
def test_what_was_built_is_recorded(name):
    built = vitbench.count(name, 256).built
    assert built["window"] == "7x7"
    assert built["padding"].startswith("64x64 to 70x70")


def test_a_transformers_model_needs_only_its_config(tmp_path):
    config = {
        "model_type": "vit",
        "architectures": ["ViTForImageClassification"],
        "num_labels": 1000,
    }
    (tmp_path / "config.json").write_text(json.dumps(config))
    native, larger = (vitbench.count(f"hf:{tmp_path}", side) for side in (224, 448))
    assert native.macs == 17_563_828_224
    assert larger.macs == vitbench.count("vit_base_patch16", 448).macs
    assert native.by_kind == vitbench.count("vit_base_patch16").by_kind
    assert "interpolated" in larger.built["note"]


@pytest.mark.parametrize(
    ("name", "args", "message"),
    [
        ("timm:resnt50", {}, "Did you mean resnet50"),
        ("torchvision:swin_tiny", {}, "Did you mean swin_t"),
        ("tim:resnet50", {}, "Did you mean timm"),
        (f"{NETS}:tinny", {}, "Did you mean tiny"),
        ("missing.py:build", {}, "no file"),
        ("swin_tiny", {"windw": 8}, "Did you mean window"),
        ("os:getcwd", {}, "not an nn.Module"),
    ],
)
def test_a_wrong_name_is_explained(name, args, message):
    with pytest.raises(InputError, match=message):
        vitbench.count(name, **args)


def test_a_missing_extra_names_its_install_command(monkeypatch):
    monkeypatch.setitem(sys.modules, "timm", None)
    with pytest.raises(InputError, match=r"pip install '\.\[timm\]'"):
        vitbench.count("timm:resnet50")


def test_many_sizes_are_counted_side_by_side_and_in_order():
    sides = range(32, 32 * 14, 32)
    done = cli("count", "mixer_s32", "-r", ",".join(map(str, sides)), "--json")
    macs = [row["macs"] for row in json.loads(done.stdout)]
    assert macs == [512_000 + (1002426368 - 512_000) * side**2 // 224**2 for side in sides]


def test_the_count_command():
    done = cli(
        "count",
        "deit_tiny",
        f"{NETS}:Fourier",
        "-r",
        "224",
        "-r",
        "230",
        "--json",
        "--fit",
        "100MB",
    )
    ok, refused, fourier, _ = json.loads(done.stdout)
    assert done.returncode == 0
    assert (ok["macs"], ok["latency_ms"], ok["peak_memory_bytes"]) == (1253683200, None, None)
    assert ok["batch_size"] > 1 and 95e6 < ok["predicted_peak_memory_bytes"] <= 100e6
    assert (refused["status"], refused["macs"]) == ("unsupported", None)
    assert "fft" in fourier["uncounted"]
