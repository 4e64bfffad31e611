"""One set-up for every user of it, and one place to add each kind of thing."""

import csv
import json
import os
import re
import shutil
import subprocess
import sys

import pytest
from helpers import HERE, NETS, ROOT, cli, only, stored_run, suite_of
from repositories import git

import vitbench
from vitbench.suite import planning

TOY_METRIC = """
    "outputs": Metric("Outputs", MetricUnit("elements", "k", 1e3), Tracker("outputs", "device", "vitbench.worker.trackers.outputs:take"),
        "output_elements", kind="counted"),
"""
TOY_TRACKER = """
from vitbench.schema.record import Measured

def take(session):
    yield Measured(scalars={"outputs": session.workload.eager().numel()})
"""
TOY_AXIS = """
    layers: Annotated[int | None, Axis("Keep this many layers.", int, "{layers} layers", transform=
        lambda subject, case: type(subject)(subject.model[: case.layers], subject.sample))] = None
"""


def insert(file, before, text):
    assert file.read_text().count(before) == 1
    file.write_text(file.read_text().replace(before, text + before))


def test_a_metric_an_axis_and_a_runtime_are_each_added_in_one_place(tmp_path):
    package = shutil.copytree(ROOT / "vitbench", tmp_path / "copy/vitbench")
    insert(package / "schema/metrics.py", '    "energy": Metric', TOY_METRIC)
    insert(package / "schema/axes.py", "    threads: Annotated", TOY_AXIS)
    shutil.copy(HERE / "toys/twice_runtime.py", package / "worker/runtimes/twice.py")
    (package / "worker/trackers/outputs.py").write_text(TOY_TRACKER)
    done = cli(
        *("bench", f"{NETS}:tiny", "-r", 8, "--seconds", 0.02, "--out", tmp_path / "out"),
        *("--metric", "outputs,latency", "--layers", "1,3", "--runtime", "twice"),
        *("--device", "cpu", "--batch-size", 7),
        env=os.environ | {"PYTHONPATH": str(package.parent), "COLUMNS": "400"},
    )
    assert done.returncode == 0, done.stderr
    rows = list(csv.DictReader((tmp_path / "out/results.csv").read_text().splitlines()))
    assert [(r["layers"], r["macs"], r["output_elements"]) for r in rows] == [
        ("1", "768", "112.0"),
        ("3", "800", "56.0"),
    ]
    assert (rows[0]["runtime"], rows[0]["compile_s"]) == ("twice", "1.5")
    assert "Outputs (k)" in done.stdout and "3 layers" in done.stdout
    assert (tmp_path / "out/plots/outputs.png").exists()


def run_and_plot(copy, *arguments):
    """Run `bench` and `plot` with the packages in `copy`. Return the rows, the report and the figure."""
    out, environment = copy / "out", os.environ | {"PYTHONPATH": str(copy)}
    done = cli("bench", *arguments, "-r", "8,16", "--seconds", 0.02, "--out", out, env=environment)
    assert done.returncode == 0, done.stderr
    figure = copy / "figure.svg"
    drawn = cli("plot", out, "-x", "size", "-y", "latency", "--out", figure, env=environment)
    assert drawn.returncode == 0 and (out / "plots/latency.png").exists(), drawn.stderr
    return vitbench.load(out), (out / "report.md").read_text("utf-8"), figure.read_text("utf-8")


def test_a_family_is_a_folder_and_one_line_of_the_registry(tmp_path):
    package = shutil.copytree(ROOT / "models/vitbench_models", tmp_path / "vitbench_models")
    shutil.copytree(HERE / "toys/pooler", package / "pooler")
    insert(package / "registry.py", '"t2t"', '"pooler", ')
    rows, report, figure = run_and_plot(tmp_path, "pooler_*", "--device", "cpu")
    assert set(rows.family) == {"Pooler"} and rows.latency_ms.notna().all()
    assert sorted(rows.macs) == [3 * 8 * 64, 3 * 16 * 64, 3 * 8 * 256, 3 * 16 * 256]
    assert "pooler_16" in report and "pooler_16" in figure


def test_a_device_that_is_neither_the_cpu_nor_cuda_is_one_file(tmp_path):
    package = shutil.copytree(ROOT / "vitbench", tmp_path / "vitbench")
    shutil.copy(HERE / "toys/fake_device.py", package / "worker/devices/fake.py")
    flags = ("--device", "fake", "--batch-size", "max", "--runtime", "torch,onnxruntime")
    rows, report, figure = run_and_plot(tmp_path, f"{NETS}:tiny", *flags)
    ran, refused = (rows[rows.runtime == name] for name in ("torch", "onnxruntime"))
    assert list(ran.batch_size) == [7, 7] and list(ran.device_time_ms) == pytest.approx([2.5, 2.5])
    assert set(refused.status) == {"unsupported"} and "cpu or cuda" in refused.reason.iloc[0]
    assert "Fake accelerator" in report and "Fake accelerator" in figure
    assert "its own counter" in report and "CUDA" not in report


SPY = """
import json, os, torch, vitbench_models
from torch.utils._python_dispatch import TorchDispatchMode

class Log(TorchDispatchMode):
    def __torch_dispatch__(self, operator, types, args=(), kwargs=None):
        out = operator(*args, **kwargs or {})
        if isinstance(out, torch.Tensor):
            self.seen.append([str(operator), str(out.dtype), list(out.shape), out.stride()])
        return out

class Spy(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.net = vitbench_models.create("maxvit_tiny", 32, depths=[1], widths=[32], stem_width=8)

    def forward(self, x):
        # Counting uses one image, and the reference for `output_error` is in fp32.
        if len(x) != 2 or type(x) is not torch.Tensor or not torch.is_autocast_enabled("cpu"):
            return self.net(x)
        log = Log()
        log.seen = []
        with log:
            out = self.net(x)
        with open(os.environ["SPY"], "a") as file:
            print(json.dumps([op for op in log.seen if "profiler" not in op[0]]), file=file)
        return out
"""


@pytest.mark.slow
def test_the_sweep_the_profile_the_gate_and_the_fixture_run_the_same_operators(tmp_path):
    (tmp_path / "spy.py").write_text(SPY)
    keys = "models: spy.py:Spy\nresolutions: 32\nbatch_sizes: 2\nprecision: bf16\ndevice: cpu\n"
    (tmp_path / "s.yaml").write_text(keys + "timing: {seconds: 0.05}\ncheck: {seconds: 0.05}\n")
    (tmp_path / "test_it.py").write_text(
        "def test_it(model_benchmark):\n"
        "    model_benchmark('spy.py:Spy', 32, batch_size=2, precision='bf16', device='cpu')\n"
    )
    for command in (["init", "-q"], ["add", "."], ["commit", "-qm", "First"]):
        git(tmp_path, *command)
    commands = {
        "sweep": "vitbench run s.yaml",
        "profile": "vitbench profile spy.py:Spy -r 32 -b 2 --precision bf16 --device cpu",
        "gate": "vitbench check s.yaml --against HEAD",
        "fixture": "pytest -p no:xdist --benchmark-disable test_it.py",
    }
    environment = {key: value for key, value in os.environ.items() if "XDIST" not in key}
    calls = {}
    for user, command in commands.items():
        log = tmp_path / f"{user}.log"
        command = [sys.executable, "-m", *command.split()]
        subprocess.run(
            command, cwd=tmp_path, env=environment | {"SPY": str(log)}, capture_output=True
        )
        calls[user] = set(log.read_text().splitlines())
    assert all(each == calls["sweep"] for each in calls.values())
    (operators,) = calls["sweep"]
    assert "aten.gelu" in operators and "bfloat16" in operators


def test_a_suite_is_planned_once_and_a_reader_plans_nothing(tmp_path, monkeypatch):
    plans, plan = [], planning.plan
    monkeypatch.setattr(planning, "plan", lambda suite: plans.append(suite) or plan(suite))
    claim = "{id: a, kind: scaling, model: mixer_s32, degree: 1}"
    keys = f"models: mixer_s32\nresolutions: [32, 64, 96]\nmetrics: macs\nclaims: {claim}"
    (tmp_path / "s.yaml").write_text(keys)
    out = vitbench.run(tmp_path / "s.yaml", tmp_path / "out", device="auto")
    assert len(plans) == 1
    assert json.loads((out / "claims.json").read_text())[0]["verdict"] == "holds"


@pytest.mark.parametrize("version", [1, 2])
def test_a_run_opens_though_this_release_lacks_its_model(version, tmp_path):
    claim = {"id": "a", "kind": "scaling", "model": "DeiT-Tiny", "degree": 1}
    stored_run(tmp_path, models="deit_tiny", resolutions=[32, 64, 96], claims=claim)
    if version == 1:
        info = json.loads((tmp_path / "run.json").read_text())
        (tmp_path / "run.json").write_text(json.dumps(info | {"format_version": 1, "plan": None}))
    for file in (tmp_path / "run.json", tmp_path / "records.jsonl"):
        file.write_text(re.sub("(?i)deit.tiny", "deit_later", file.read_text()))
    assert cli("report", tmp_path).returncode == 0
    assert vitbench.load(tmp_path).family.tolist() == ["DeiT"] * 3


def test_auto_and_the_device_that_it_means_are_one_case():
    claim = {"id": "a", "kind": "value", "model": "deit_tiny", "equals": 1}
    draft = suite_of(models="deit_tiny", device=["auto", "cpu"], claims=claim).plan
    placed = planning.placed(draft, lambda _: "cpu")
    assert [case.device for case in placed.cases] == ["cpu"] and placed.points["a"][0].case == 0


@pytest.mark.slow
def test_fusing_is_counted_timed_and_recorded():
    plain, fused = (
        only(models="timm:mobileone_s0", resolutions="480x640", metrics="memory", fuse=fuse)
        for fuse in (False, True)
    )
    assert [round(r.counts.macs / 1e9, 2) for r in (plain, fused)] == [6.44, 1.68]
    assert (
        fused.memory.weight_bytes
        == fused.counts.by_module[""].weight_bytes
        < plain.memory.weight_bytes
    )
    assert "re-parameterised" in fused.counts.built["fuse"] and "fused" in fused.case.describe()
    assert only(models="nets.py:tiny", fuse=True, mode="train").status == "unsupported"
