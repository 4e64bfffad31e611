"""Runtimes other than torch, int8, and the distance of their outputs from eager fp32."""

import csv
import os
import subprocess
import sys
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest
from helpers import HERE, cli, in_this_process, jobs_of, made_up, only, stored_run, suite_of
from PIL import Image
from repositories import git

from vitbench import InputError
from vitbench.check import regressions
from vitbench.host import extras
from vitbench.report import finding_words
from vitbench.results import choice, flat, reading
from vitbench.schema.axes import AXES
from vitbench.subject.source import Source
from vitbench.suite.check_keys import Check
from vitbench.worker import devices, runtimes
from vitbench.worker.runtimes import aoti, onnxruntime, openvino

pytestmark = pytest.mark.filterwarnings("ignore")
FROM_A_FILE = ["onnxruntime", "openvino"]
VIT = {"name": "deit_tiny", "args": {"depth": 1}}


@pytest.fixture(scope="module")
def exports(tmp_path_factory):
    return tmp_path_factory.mktemp("exports")


@pytest.fixture
def records(exports):
    def measured(model, **keys):
        model = f"deployed_nets.py:{model}" if isinstance(model, str) else model
        loaded = suite_of(**{"models": model, "resolutions": 32, "metrics": "memory"} | keys)
        return [in_this_process(replace(job, exports=exports)) for job in jobs_of(loaded)]

    return measured


@pytest.fixture(scope="module")
def photos(tmp_path_factory):
    folder, generator = tmp_path_factory.mktemp("photos"), np.random.default_rng(0)
    for number in range(5):
        pixels = generator.integers(0, 51 * (number + 1), (32, 32, 3), dtype=np.uint8)
        Image.fromarray(pixels).save(folder / f"{number}.png")
    return str(folder)


def test_fp32_is_the_same_model_and_the_row_says_what_ran(records):
    for record in records(VIT, runtime=FROM_A_FILE, batch_sizes=[1, 3], threads=1):
        row = flat.row(record)
        assert (row["status"], row["warnings"], row["precision"], row["threads"]) == (
            "ok",
            None,
            "fp32",
            1,
        )
        assert 0 < row["output_error"] < 1e-5 and "random weights" in row["output_error_method"]
        assert row["provider"].startswith("CPU") and row["int8_share"] is None
        assert min(row[key] for key in ("export_s", "load_s", "first_call_s")) > 0
        assert row["file_bytes"] == pytest.approx(4 * row["params"], rel=0.05)
        assert "resident" in row["memory_method"] and row["activation_bytes"] is None


@pytest.mark.parametrize(
    "runtime", ["torch", "onnxruntime", pytest.param("openvino", marks=pytest.mark.slow)]
)
def test_int8_reaches_convolutions_and_products(runtime, records, photos):
    keys = {"runtime": runtime, "precision": "int8"}
    (vit,), (net,) = (
        records(VIT, **keys),
        records("convolutions", images=photos, batch_sizes=2, **keys),
    )
    attention = sum(vit.counts.by_kind[kind] for kind in ("attention_scores", "attention_mixing"))
    assert vit.int8_share >= 1 - attention / vit.counts.macs - 1e-9 and net.int8_share > 0.999
    for record in (vit, net):
        assert record.ran.precision == "int8" and not record.warnings()
        assert 1e-4 < record.fidelity.error < 0.2 and "little about accuracy" in str(record.notes)
    assert (vit.fidelity.top_class_agreement, net.fidelity.top_class_agreement) == (None, 1)


def test_a_model_may_ask_a_quantised_convolution_for_its_dtype(records):
    assert records("AsksForADtype", precision="int8")[0].int8_share == 1


def test_int8_that_changed_nothing_is_not_called_int8(records):
    for record in records("OnlyPairs", runtime=["torch", "onnxruntime"], precision="int8"):
        assert (record.ran.precision, record.int8_share) == ("fp32", 0)
        assert "asked to run int8, and ran fp32" in record.doubts("latency")[0]


def test_openvino_is_asked_what_it_chose(records, monkeypatch):
    has_bf16 = "BF16" in openvino.ov.Core().get_property("CPU", "OPTIMIZATION_CAPABILITIES")
    # Its hint is the other way round from what the row asks for.
    monkeypatch.setitem(openvino._HINTS, "bf16", "f32")
    monkeypatch.setitem(openvino._HINTS, "fp32", "bf16")
    narrow, wide = records("convolutions", runtime="openvino", precision=["bf16", "fp32"])
    assert narrow.ran.precision == "fp32" and narrow.doubts("latency")
    assert wide.ran.precision == "bf16" or not has_bf16


def test_torch_has_an_output_error_too(records):
    plain, fused, half, _ = records("convolutions", precision=["fp32", "bf16"], fuse=[False, True])
    assert plain.fidelity.error == 0 < fused.fidelity.error < 1e-5 < half.fidelity.error < 0.05


def test_a_wrong_output_is_marked_is_not_picked_and_fails_the_gate(records):
    (wrong,), (right,) = (records(n, runtime="onnxruntime") for n in ("ExportsOtherwise", "Conv"))
    assert wrong.fidelity.error == pytest.approx(0.1, rel=1e-3) and wrong.doubts("latency")
    assert [record for record, _ in choice.choose([wrong, right], {}).rejected] == [wrong]
    verdicts = {
        change.metric: change.verdict for change in regressions.compare(right, wrong, Check())
    }
    assert verdicts["output_error"] == "regressed"


def test_a_torch_without_its_old_quantiser_makes_int8_unsupported(records, monkeypatch):
    monkeypatch.setitem(sys.modules, "torch.ao.quantization", None)
    monkeypatch.delitem(sys.modules, "vitbench.worker.exporting.torch_int8", raising=False)
    monkeypatch.delattr("vitbench.worker.exporting.torch_int8", raising=False)
    (record,) = records("Conv", precision="int8")
    assert record.status == "unsupported" and "onnxruntime or openvino" in record.reason


def test_random_outputs_are_not_called_wrong(records):
    (record,) = records("Noisy", runtime="onnxruntime")
    (warning,) = record.warnings()
    assert record.fidelity is None and "draws random numbers" in warning
    assert "random" in record.missing["output_error"]


def test_a_reference_that_fails_costs_only_the_output_error(records):
    (record,) = records("OnlyInHalf", precision="bf16", cast="weights")
    assert record.status == "ok" and "no fp32 kernel" in record.missing["output_error"]


def test_keywords_nested_outputs_and_a_batch_that_cannot_be_free(records):
    inputs = {"ids": {"shape": [5], "dtype": "int64"}, "colour": [3, "H", "W"]}
    keywords = {"name": "deployed_nets.py:Keywords", "inputs": inputs}
    found = records(keywords, runtime=FROM_A_FILE) + records(
        "OneAtATime", runtime="onnxruntime", batch_sizes=3
    )
    assert [(record.status, record.fidelity.error < 1e-5) for record in found] == [("ok", True)] * 3


def test_what_cannot_run_is_a_row_with_the_cause(records):
    (record,) = records("Branches", runtime="onnxruntime")
    assert record.status == "unsupported" and record.counts.macs == 12_288
    assert "cannot be exported" in record.reason and "data-dependent" in record.reason
    for keys in (
        {"mode": "train"},
        {"compile": True},
        {"channels_last": True},
        {"precision": "fp16"},
    ):
        assert records("Conv", runtime="onnxruntime", **keys)[0].status == "unsupported"
    assert "NVIDIA" in records("Conv", runtime="tensorrt")[0].reason


def test_a_provider_that_fell_back_is_refused_and_binding_reads_the_inputs(exports, monkeypatch):
    case = suite_of(models="deployed_nets.py:Conv", resolutions=32).plan.cases[0]
    subject = replace(Source(case, HERE).build(), exports=exports / "bound")
    exported, device = onnxruntime.export(subject, case, 2), devices.open_device("cpu")
    device.is_host = False
    workload = onnxruntime.served(subject, exported, 2, device, [(onnxruntime.CPU, {})])
    workload.inputs.args[0].mul_(2)
    assert workload.step()[0].allclose(workload.inputs.feed(subject.model), atol=1e-5)
    feed = {"tensors_0": workload.inputs.args[0]}
    on_a_gpu = [(onnxruntime.CUDA, {}), (onnxruntime.CPU, {})]
    with pytest.raises(ValueError, match="Install onnxruntime-gpu"):
        onnxruntime.served(subject, exported, 2, device, on_a_gpu)
    real = onnxruntime.ort.InferenceSession
    monkeypatch.setattr(onnxruntime.ort, "get_available_providers", lambda: [onnxruntime.CUDA])
    monkeypatch.setattr(onnxruntime.ort, "InferenceSession", lambda *args, providers: real(*args))
    with pytest.raises(ValueError, match="fell back to CPUExecutionProvider"):
        onnxruntime.served(subject, exported, 2, device, on_a_gpu)
    monkeypatch.setattr(onnxruntime, "_session", lambda file, options, _: real(str(file), options))
    elsewhere = onnxruntime._work_elsewhere(exported.file, feed, on_a_gpu)
    assert "Conv ran on CPUExecutionProvider" in elsewhere and len(elsewhere) > 1


@pytest.mark.slow
def test_a_run_exports_once_times_in_turns_and_leaves_no_file(tmp_path):
    done = cli(
        *("bench", f"{HERE}/deployed_nets.py:Logs", "-r", 32, "-b", "1,2", "--device", "cpu"),
        *("--runtime", "onnxruntime,openvino", "--seconds", 0.02, "--out", tmp_path / "out"),
        env=os.environ | {"EXPORT_LOG": str(tmp_path / "log"), "HOME": str(tmp_path), "CI": ""},
    )
    assert done.returncode == 0 and (tmp_path / "log").read_text() == "exported\n"
    table = list(csv.DictReader((tmp_path / "out/results.csv").read_text().splitlines()))
    assert len(table) == 4 and all(row["latency_ratio"] and row["output_error"] for row in table)
    assert "What deployment costs" in (tmp_path / "out/report.md").read_text()
    # Before either library reports anything, it stores an id for the machine under HOME.
    left = {file.name.lower() for file in tmp_path.rglob("*")}
    assert not {"exports", "intel", "microsoft"} & left


@pytest.mark.slow
def test_the_gate_exports_each_side_apart(tmp_path):
    net = "from torch import nn\ndef build(): return nn.Conv2d(3, {}, 3)\n"
    (tmp_path / "net.py").write_text(net.format(8))
    keys = (
        "models: net.py:build\ndevice: cpu\nruntime: onnxruntime\nmetrics: memory\nbatch_sizes: 4\n"
    )
    (tmp_path / "s.yaml").write_text(keys)
    for command in (["init", "-q"], ["add", "."], ["commit", "-qm", "First"]):
        git(tmp_path, *command)
    assert cli("check", "s.yaml", "--against", "HEAD", cwd=tmp_path).returncode == 0
    (tmp_path / "net.py").write_text(net.format(128))
    done = cli("check", "s.yaml", "--against", "HEAD", "--junit", "out.xml", cwd=tmp_path)
    failure = (tmp_path / "out.xml").read_text()
    assert done.returncode == 1 and "; memory " in failure and "output error" not in failure


def test_neither_library_can_report_to_its_makers():
    code = (
        "from vitbench.worker.runtimes import openvino; import os, sys; from openvino.tools.ovc import telemetry_utils;"
        "print(telemetry_utils.tm.__name__, os.environ['ORT_DISABLE_TELEMETRY'])"
    )
    bare = {key: value for key, value in os.environ.items() if "TELEMETRY" not in key}
    said = subprocess.check_output([sys.executable, "-c", code], text=True, env=bare)
    assert said.split() == ["openvino.tools.ovc.telemetry_stub", "1"]


def test_a_missing_extra_or_compiler_is_one_line(monkeypatch):
    monkeypatch.setitem(sys.modules, "openvino", None)
    monkeypatch.delitem(sys.modules, "vitbench.worker.runtimes.openvino")
    with pytest.raises(InputError, match=r"^openvino is not installed.*'\.\[openvino\]'.*$"):
        runtimes.named("openvino")
    monkeypatch.setitem(sys.modules, "nncf", None)
    with pytest.raises(InputError, match="nncf is not installed"):
        openvino.check(SimpleNamespace(precision="int8"))
    assert extras.load("onnx").__name__ == "onnx"
    monkeypatch.setenv("CXX", "no-such-compiler")
    with pytest.raises(InputError, match=r"^aoti needs a C\+\+ compiler.*no-such-compiler.*$"):
        aoti.check(None)


def test_the_report_says_where_the_ranking_changes(tmp_path):
    times = {"torch": (10, 20, 20), "openvino": (9, 6, 30)}
    models = [{"name": "deit_tiny", "label": label} for label in "abc"]

    def make(case):
        return made_up(case, ms=times[case.runtime]["abc".index(case.label)])

    run = stored_run(tmp_path, make, models=models, runtime=list(times))
    changes, orders, *_ = finding_words.in_words(reading.of_run(run)).values()
    assert changes == [
        "At 224x224, batch 1, a is 2.00× as fast as b with torch, and b is 1.50× as fast as a with openvino."
    ]
    assert [sentence.partition(": ")[2] for sentence in orders] == ["a < b ≈ c.", "b < a < c."]


@pytest.mark.slow
@pytest.mark.parametrize(
    "model",
    [
        VIT,
        {"name": "mixer_s32", "args": {"depth": 1}},
        {"name": "convmixer_768_32", "args": {"depth": 1}},
    ],
    ids=lambda model: model["name"],
)
def test_aoti(model, records):
    (record,) = records(model, runtime="aoti", resolutions=64, batch_sizes=2)
    assert (record.status, record.warnings()) == ("ok", []), record.reason
    assert record.fidelity.error < 1e-4 and record.deployment.provider == "AOTInductor (cpu)"


def test_the_reference_has_none_of_the_axes_that_change_a_model(records, monkeypatch):
    def doubled(subject, case):
        subject.model.register_forward_hook(lambda module, args, out: 2 * out)
        return subject

    monkeypatch.setitem(AXES, "channels_last", replace(AXES["channels_last"], transform=doubled))
    (record,) = records("Conv", channels_last=True)
    assert record.fidelity.error == pytest.approx(1) and record.decides("output_error")
    model = {"name": "deit_tiny", "args": {"depth": 1}}
    assert 0 < only(models=model, attention="math", metrics="memory").fidelity.error < 1e-5
