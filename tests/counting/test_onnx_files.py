"""An .onnx file as a model."""

from dataclasses import replace

import numpy as np
import pytest
from helpers import HERE, measure, only, suite_of
from onnx_forms import node, saved

import vitbench
from vitbench.subject.source import Source
from vitbench.worker.exporting import graphs

pytestmark = pytest.mark.filterwarnings("ignore")


@pytest.mark.parametrize(
    ("operator", "shape", "weights", "macs"),
    [
        (node("Conv", group=2), [1, 4, 8, 8], {"w": (6, 2, 3, 3)}, 6 * 36 * 18),
        (node("ConvTranspose", strides=[2, 2]), [1, 4, 8, 8], {"w": (4, 5, 2, 2)}, 4 * 64 * 20),
        (node("Gemm", transB=1), ["n", 7], {"w": (5, 7)}, 35),
        (node("Gemm", transA=1), [1, 7], {"w": (1, 5)}, 35),
        (node("MatMul", "w x"), [1, 2, 7, 3], {"w": (5, 7)}, 2 * 5 * 7 * 3),
        (node("Einsum", equation="...nc,cd->...nd"), [1, 6, 7], {"w": (7, 5)}, 210),
        (node("Einsum", equation="bnc,c->bnc"), [1, 6, 7], {"w": (7,)}, 0),
        (node("Attention", "x w w"), [1, 2, 6, 4], {"w": (1, 2, 9, 4)}, 2 * 2 * 6 * 9 * 4),
        (node("GRU", "x w r", hidden_size=5), [1, 6, 7], {"w": (1, 15, 7), "r": (1, 15, 5)}, 1080),
    ],
)
def test_operators_cost_what_they_do_in_torch(operator, shape, weights, macs, tmp_path):
    counts = vitbench.count(saved(tmp_path, [operator], shape, **weights))
    assert (counts.macs, counts.uncounted) == (macs, ())
    assert counts.params == sum(map(np.prod, weights.values()))


def test_statistics_are_no_parameters_and_free_sides_follow_the_size(tmp_path):
    nodes = [node("Conv", output="c"), node("BatchNormalization", "c a b mean var")]
    norm = dict.fromkeys(["a", "b", "mean", "var"], (8,))
    file = saved(tmp_path, nodes, ["n", 3, "h", "w"], w=(8, 3, 1, 1), **norm)
    counts = vitbench.count(file, resolution=(10, 20))
    assert (counts.params, counts.macs, counts.inputs) == (40, 200 * 24, "3x10x20")
    keys = {"models": file, "resolutions": 16, "metrics": ["memory", "fvcore"], "batch_sizes": 2}
    found = measure(suite_of(**keys, runtime=["torch", "onnxruntime", "openvino", "aoti"])).values()
    assert [(r.case.runtime, r.status) for r in found] == [
        ("onnxruntime", "ok"),
        ("openvino", "ok"),
        ("aoti", "unsupported"),
    ]
    assert all(r.fidelity.error < 1e-5 and r.deployment.export_s is None for r in list(found)[:2])


def test_a_fixed_size_and_batch_are_stated(tmp_path):
    file = saved(tmp_path, [node("Conv")], [1, 3, 8, 8], w=(8, 3, 1, 1))
    record = only(models=file, metrics="memory")
    assert (record.case.runtime, record.ran.size, record.status) == ("onnxruntime", (8, 8), "ok")
    assert "batch of 1 alone" in only(models=file, metrics="memory", batch_sizes=2).reason


def test_an_unknown_operator_is_listed_with_what_it_hides(tmp_path):
    nodes = [
        node("Conv", output="c"),
        node("Scan2D", "c", "s", domain="mine"),
        node("MatMul", "s v"),
    ]
    file = saved(tmp_path, nodes, [1, 3, 8, 8], w=(8, 3, 1, 1), v=(8, 2))
    record = only(models=file, metrics="memory")
    assert (record.counts.macs, record.counts.uncounted) == (1536, ("mine::Scan2D", "onnx::MatMul"))
    assert record.doubts("macs") and record.status == "unsupported" and "Scan2D" in record.reason


@pytest.mark.parametrize(
    "damage", [lambda b: b[:-40], lambda b: b"", lambda b: b"version https://git-lfs"]
)
def test_a_damaged_file_is_one_line(damage, tmp_path):
    file = saved(tmp_path, [node("Conv")], [1, 3, 8, 8], w=(8, 3, 1, 1))
    (tmp_path / "net.onnx").write_bytes(damage((tmp_path / "net.onnx").read_bytes()))
    with pytest.raises(vitbench.InputError, match=r"^\S+net.onnx is damaged[^\n]*$"):
        vitbench.count(file)


def test_an_exported_file_counts_as_its_model_and_needs_its_weights(tmp_path):
    model = {"name": "deit_tiny", "args": {"depth": 1}}
    source = Source(suite_of(models=model, resolutions=64).plan.cases[0], HERE)
    file = graphs.onnx(replace(source.build(), exports=tmp_path), 1).file
    ours, theirs = vitbench.count("deit_tiny", 64, depth=1), vitbench.count(str(file))
    assert (theirs.by_kind, theirs.activations, theirs.uncounted) == (
        ours.by_kind,
        ours.activations,
        (),
    )
    next(file.parent.glob("*.data")).unlink()
    with pytest.raises(vitbench.InputError, match="missing or cut short"):
        vitbench.count(str(file))
