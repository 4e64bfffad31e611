"""A stored file's parameters, precision and sizes are its model's, however it stores them."""

import os
from pathlib import Path

import handwritten
import numpy as np
import onnx
import onnx_forms
import pytest
import torch
from drawn import picture, write
from helpers import only
from onnx import TensorProto, helper
from onnx_forms import LAYOUTS, NARROWINGS, body, node, saved, stored
from torch import nn

import vitbench
import vitbench_models
from vitbench.subject.sources import onnx_file

pytestmark = pytest.mark.filterwarnings("ignore")
IMAGE, ROW = [1, 3, 8, 8], [1, 32]
MLP = [
    node("MatMul", "x a", "p"),
    node("Add", "p b", "s"),
    node("Relu", "s", "r"),
    node("MatMul", "r c"),
]
MLP_WEIGHTS, MLP_COUNTS = {"a": (32, 48), "b": (48,), "c": (48, 16)}, (2352, 2304)


def marks(counts):
    return " ".join(mark.text for mark in counts.every_mark)


@pytest.mark.parametrize("layout", [None, *LAYOUTS])
@pytest.mark.parametrize("narrowing", [None, *NARROWINGS])
def test_each_way_of_storing_keeps_the_counts_and_states_its_precision(narrowing, layout, tmp_path):
    file = Path(saved(tmp_path, MLP, ROW, opset=21, **MLP_WEIGHTS))
    narrow, precision = NARROWINGS.get(narrowing, (None, None))
    for number, form in enumerate(filter(None, [narrow, LAYOUTS.get(layout)])):
        form(file, file := tmp_path / f"{number}.onnx")
    counts = vitbench.count(str(file))
    assert (counts.params, counts.macs, marks(counts)) == (*MLP_COUNTS, "")
    assert counts.observed.get("precision") == precision


def test_scales_that_are_written_as_arithmetic_are_no_parameters(tmp_path):
    nodes = [
        node("Cast", "q", "f", to=TensorProto.FLOAT),
        node("Sub", "f zero", "centred"),
        node("Mul", "scale centred", "w"),
        node("MatMul"),
    ]
    file = saved(tmp_path, nodes, ROW, q=np.ones((32, 5), np.int8), zero=(5,), scale=(5,))
    counts = vitbench.count(file)
    assert (counts.params, counts.by_module[""].weight_bytes) == (160, 160)
    assert counts.observed["precision"] == "int8" and not marks(counts)


def test_weights_in_branches_and_loops_count_though_they_share_a_name(tmp_path):
    def branch(name, width):
        return body([node("Conv", output=name)], outputs=[name], w=(width, 3, 1, 1))

    step = body(
        [node("Identity", "going", "still"), node("Mul", "state w", "next")],
        [helper.make_empty_tensor_value_info(name) for name in ("turn", "going", "state")],
        ["still", "next"],
        TensorProto.UNDEFINED,
        w=(4, 1, 1),
    )
    nodes = [
        node("If", "yes", "chosen", then_branch=branch("a", 4), else_branch=branch("b", 4)),
        node("Loop", "turns yes chosen", body=step),
    ]
    counts = vitbench.count(saved(tmp_path, nodes, IMAGE, yes=np.array(True), turns=np.array(3)))
    assert (counts.params, counts.marks, counts.uncounted) == (28, (), ("onnx::If",))


def test_a_function_that_is_called_twice_holds_its_weights_once(tmp_path):
    def with_the_function(model):
        nodes = [
            helper.make_node("Constant", [], ["w"], value=stored("w", (32, 32))),
            node("MatMul"),
        ]
        model.functions.append(
            helper.make_function("mine", "F", ["x"], ["y"], nodes, model.opset_import)
        )

    calls = [node("F", "x", "once", domain="mine"), node("F", "once", domain="mine")]
    counts = vitbench.count(saved(tmp_path, calls, ROW, change=with_the_function))
    assert (counts.params, counts.macs) == (1024, 2048)


PACKED = np.ones((32, 4), np.uint8)


@pytest.mark.parametrize(
    ("nodes", "weights", "words"),
    [
        ([node("Packed", domain="mine")], {"w": PACKED}, "Packed may unpack"),
        ([node("Engine", "x", domain="mine", blob=b"x" * 9999)], {}, "in its attributes"),
        (
            [node("BitwiseAnd", "q low", "b"), node("Cast", "b", "w", to=1), node("MatMul")],
            {"q": PACKED, "low": np.array(15, np.uint8)},
            "BitwiseAnd may unpack",
        ),
        (
            [node("ConstantOfShape", "s", "w"), node("MatMul")],
            {"s": np.array([32, 4])},
            "as it runs",
        ),
    ],
)
def test_what_cannot_be_read_in_full_is_marked(nodes, weights, words, tmp_path):
    counts = vitbench.count(saved(tmp_path, nodes, ROW, **weights))
    assert any(words in mark.text and mark.touches("params") for mark in counts.marks)


WRITTEN_OUT = {name: mix for name, (mix, _) in handwritten.COUNTED.items()} | handwritten.MARKED


@pytest.mark.parametrize("name", [*WRITTEN_OUT, *handwritten.FREE])
def test_a_contraction_that_is_written_out_is_marked_and_gates_and_norms_are_not(name, tmp_path):
    model = handwritten.Net((WRITTEN_OUT | handwritten.FREE)[name]).eval()
    newer = name in ("along edges", "unfolded")  # the older exporter is quicker, and lacks these
    torch.onnx.export(model, (torch.ones(1, 3, 16, 16),), tmp_path / "net.onnx", dynamo=newer)
    assert bool(vitbench.count(str(tmp_path / "net.onnx")).uncounted) == (name in WRITTEN_OUT)


class WithExtras(nn.Sequential):
    def __init__(self, *more):
        super().__init__(nn.Conv2d(3, 8, 1), *more, nn.Linear(8, 4))
        self.register_buffer("mean", torch.rand(1, 3, 1, 1))
        self.gain = nn.Parameter(torch.tensor(2.0))

    def forward(self, x):
        return super().forward(x - self.mean) * self.gain + torch.arange(4.0)


@pytest.mark.parametrize("newer", [False, pytest.param(True, marks=pytest.mark.slow)])
def test_a_trained_transformers_file_has_its_parameters_unmarked(newer, tmp_path):
    model = vitbench_models.create("deit_tiny", 32, depth=1).eval()
    for weight in model.parameters():
        weight.data += torch.randn_like(weight)
    torch.onnx.export(model, (torch.ones(1, 3, 32, 32),), tmp_path / "net.onnx", dynamo=newer)
    counts = vitbench.count(str(tmp_path / "net.onnx"))
    assert (counts.params, marks(counts)) == (vitbench.count(model, 32).params, "")


def test_torchs_exporter_says_which_tensors_are_parameters(tmp_path):
    def counted(model, **options):
        torch.onnx.export(model.eval(), (torch.ones(IMAGE),), tmp_path / "net.onnx", **options)
        return vitbench.count(str(tmp_path / "net.onnx"))

    counts = counted(WithExtras(), verbose=False)
    assert (counts.params, marks(counts)) == (32 + 36 + 1, "")
    assert "folding" in marks(counted(WithExtras(nn.BatchNorm2d(8)), verbose=False))
    twice = nn.Sequential(nn.LayerNorm(8), nn.LayerNorm(8))  # it stores their ones once
    assert "folding" in marks(counted(twice, dynamo=False))


@pytest.mark.parametrize(
    ("last", "weights"),
    [
        (node("Reshape", "c s"), {"s": np.array([1, 4, 64])}),
        (node("Add", "c table"), {"table": (1, 4, 8, 8)}),
        (node("Gather", "c at", axis=2), {"at": np.array([7])}),
    ],
)
def test_a_size_at_which_it_cannot_run_gets_no_count(last, weights, tmp_path):
    nodes = [node("Conv", output="c"), last]
    file = saved(tmp_path, nodes, ["n", 3, "h", "w"], w=(4, 3, 1, 1), **weights)
    assert only(models=file, resolutions=8, metrics="macs").counts.macs == 768
    record = only(models=file, resolutions=4, metrics="macs")
    assert (record.status, record.counts) == ("unsupported", None)
    assert "cannot run on 1x3x4x4" in record.reason


@pytest.mark.parametrize("runtime", ["onnxruntime", "openvino"])
def test_a_half_file_with_like_named_axes_and_channels_last_runs_on_images(runtime, tmp_path):
    nodes = [node("Transpose", "x", "t", perm=[0, 3, 1, 2]), node("Conv", "t w")]
    weight = np.ones((4, 3, 1, 1), np.float16)
    file = saved(tmp_path, nodes, ["?", "?", "?", 3], TensorProto.FLOAT16, 21, w=weight)
    write(tmp_path, {"photos/a.png": picture(0, 1)})
    keys = {"resolutions": ["8x12"], "batch_sizes": 2, "images": str(tmp_path / "photos")}
    record = only(models=file, metrics="memory", runtime=runtime, **keys)
    assert (record.status, record.ran.precision, record.counts.macs) == ("ok", "fp16", 96 * 12)
    assert record.fidelity.error < 0.01 and "real images" in record.fidelity.method


def as_in_2018(model):
    model.ir_version = 3
    for tensor in model.graph.initializer:
        model.graph.input.append(helper.make_tensor_value_info(tensor.name, 1, tensor.dims))


@pytest.mark.parametrize(
    ("opset", "change"),
    [(9, as_in_2018), (11, None), (18, onnx_forms.as_constants), (18, onnx_forms.as_a_function)],
)
def test_an_old_or_unusual_file_can_be_quantised(opset, change, tmp_path):
    file = saved(tmp_path, [node("Conv")], IMAGE, opset=opset, change=change, w=(8, 3, 3, 3))
    record = only(models=file, metrics="memory", precision="int8")
    assert (record.status, record.int8_share, record.warnings()) == ("ok", 1, [])


@pytest.mark.parametrize("link", [os.symlink, os.link])
def test_weights_may_be_links(link, tmp_path):
    file = saved(tmp_path, [node("Conv")], ["n", 3, "h", "w"], opset=20, w=(8, 3, 3, 3))
    (tmp_path / "model").mkdir()
    onnx_forms.with_external_data(file, linked := tmp_path / "model/net.onnx")
    link((data := tmp_path / "model/net.onnx.data").rename(tmp_path / "blob"), data)
    for precision in ("fp32", "int8"):
        record = only(models=str(linked), metrics="memory", precision=precision)
        assert (record.status, record.counts.params) == ("ok", 216) and record.fidelity.error < 0.1


def test_weights_outside_the_files_folder_are_refused(tmp_path):
    def elsewhere(model):
        onnx.external_data_helper.set_external_data(model.graph.initializer[0], "../other")
        model.graph.initializer[0].ClearField("raw_data")

    with pytest.raises(vitbench.InputError, match="outside its folder"):
        vitbench.count(saved(tmp_path, [node("MatMul")], ROW, change=elsewhere, w=(32, 2)))


@pytest.mark.parametrize("runtime", ["onnxruntime", "openvino"])
def test_load_time_leaves_out_our_own_reading_of_the_file(runtime, tmp_path, monkeypatch):
    from vitbench.worker import runtimes

    serve = runtimes.serve

    def without_reading(*args):
        with monkeypatch.context() as patch:
            patch.setattr(onnx_file, "read", lambda file: pytest.fail("read while it was timed"))
            return serve(*args)

    monkeypatch.setattr(runtimes, "serve", without_reading)
    file = saved(tmp_path, MLP, ROW, opset=21, **MLP_WEIGHTS)
    assert only(models=file, metrics="memory", runtime=runtime).deployment.load_s > 0
