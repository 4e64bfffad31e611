"""The lines that are handed over give the outputs that were scored, without vitbench."""

import hashlib
import json
import shutil
import signal
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import torch
from drawn import PLAIN, class_folders, write
from helpers import COMMAND, HERE, cli, in_this_process, jobs_of, only_on_linux, source_of, suite_of
from PIL import Image

import vitbench
from vitbench.subject.source import Source
from vitbench.tune import handover
from vitbench.worker import shipping
from vitbench.worker.exporting import graphs, onnx_int8, sensitivity

PREDICT = """
import sys
sys.modules["vitbench"] = None
exec(sys.stdin.read())
for path in sys.argv[1:]:
    outputs = run(prepare(path))
    print(int((outputs if hasattr(outputs, "shape") else outputs[0]).argmax()))
"""
NET = {"name": "deployed_nets.py:convolutions", "preprocess": PLAIN}
SLOW = pytest.mark.slow


@pytest.mark.parametrize(
    ("model", "settings"),
    [
        (
            {"name": "drawn.py:colours", "preprocess": {"crop_mode": "squash"}},
            {"runtime": "onnxruntime", "precision": "int8", "quantise": "wide+sensitive"},
        ),
        ({"name": "drawn.py:colours"}, {"runtime": "openvino", "resolutions": "32x48"}),
        (NET, {"fuse": True, "channels_last": True, "precision": "bf16", "cast": "weights"}),
        pytest.param({"name": "timm:resnet10t"}, {}, marks=SLOW),
        pytest.param({"name": "torchvision:squeezenet1_1"}, {}, marks=SLOW),
        pytest.param({"name": "deit_tiny", "args": {"depth": 1}}, {}, marks=SLOW),
        pytest.param({"name": "drawn.py:colours"}, {"runtime": "aoti"}, marks=SLOW),
        pytest.param({"name": "drawn.py:colours"}, {"compile": True}, marks=SLOW),
    ],
    ids=str,
)
def test_the_lines_give_the_predictions_that_were_scored(tmp_path, model, settings):
    photos = class_folders(tmp_path / "val", "012")
    keys = {"models": model, "resolutions": 32, "metrics": "accuracy", "dataset": str(photos)}
    job = replace(
        jobs_of(suite_of(**keys | settings))[0], exports=tmp_path / "exports", predictions=tmp_path
    )
    record = in_this_process(job)
    scored = [
        json.loads(line) for line in (tmp_path / f"{job.case.id}.jsonl").read_text().splitlines()
    ]
    shipment = handover.ship(job, tmp_path / "run")
    assert shipment.doubt is None and str(HERE) not in shipment.code
    (tmp_path / "run").rename(tmp_path / "moved")
    command = [sys.executable, "-c", PREDICT, *(photos / each["image"] for each in scored)]
    printed = subprocess.check_output(
        command, input=shipment.code_for(tmp_path / "moved"), text=True, cwd="/"
    )
    assert list(map(int, printed.split())) == [each["predicted"] for each in scored]
    if record.deployment:
        timed = (tmp_path / "exports" / record.deployment.file).read_bytes()
        assert shipment.sha256[Path(shipment.file).name] == hashlib.sha256(timed).hexdigest()
    else:
        assert shipment.file is None
    ship = tmp_path / "moved/ship"
    assert not any(str(HERE).encode() in file.read_bytes() for file in ship.glob("*.onnx"))
    assert ("telemetry" in shipment.code.lower()) or job.case.runtime in ("torch", "aoti")
    (ship / "run.py").write_text(shipment.code + "right = run\nrun = lambda x: right(-x)")
    assert "from the winner's" in handover._doubt(ship, job)


@only_on_linux("Only glibc can be told to keep freed memory.")
@pytest.mark.slow
def test_keeping_freed_memory_is_tried_and_its_lines_do_it(tmp_path):
    (job,) = jobs_of(suite_of(models="turn_nets.py:Faults", resolutions=8))
    offers = shipping.survey(job.case, ("torch",)).offers
    assert {"runtime": "torch", "allocator": "keep"} in [offer.settings for offer in offers]
    for allocator in ("system", "keep"):
        log = tmp_path / allocator
        case = job.case.model_copy(update={"allocator": allocator, "args": {"file": str(log)}})
        lines = handover.ship(replace(job, case=case), tmp_path).code_for(tmp_path)
        lines += "run(x := torch.zeros(1, 3, 8, 8)), run(x)"
        subprocess.run([sys.executable, "-c", lines], check=True)
    faults = {file.name: int(file.read_text()) for file in (tmp_path / "ship/files/1").iterdir()}
    assert faults["system"] > 10 * faults["keep"]


def test_shipped_lines_carry_the_users_code_and_files_and_prepare_pictures_as_scored(
    tmp_path, monkeypatch
):
    project = write(
        tmp_path / "project",
        {
            "net.py": "import json\nfrom parts.make import make\ndef build(): return make(json.load(open('n.json')))",
            "parts/make.py": "import os\nos.path.exists('.env') and open('.env').read()\nfrom torch import nn\ndef make(n): return nn.Conv2d(1, n, 1)",
            "n.json": "5",
            ".env": "KEY=secret",
        },
    )
    torch.save(torch.nn.Conv2d(1, 5, 1).state_dict(), project / "w.pth")
    Image.fromarray(np.arange(600, dtype=np.uint16).reshape(20, 30) * 100).save(
        tmp_path / "deep.png"
    )
    monkeypatch.chdir(project)
    model = {"name": "net.py:build", "weights": "w.pth", "inputs": [1, "H", "W"]}
    model["preprocess"] = {"crop_mode": "border", "mean": 0.4, "std": 0.2}
    (job,) = jobs_of(suite_of(models=model, resolutions=16, images=str(tmp_path)))
    job = replace(job, folder=project)
    scored = Source(job.case, project).build().inputs(1, "cpu").args[0]
    shipment = handover.ship(job, project / "run")
    assert (shipment.doubt, shipment.not_copied) == (None, (".env",))
    copied = {file.name for file in (project / "run/ship/code").rglob("*")}
    assert copied == {"net.py", "parts", "make.py", "n.json"}
    (project / "run").rename(tmp_path / "run")
    monkeypatch.chdir(tmp_path)
    shutil.rmtree(project)
    (tmp_path / "run/ship").rename("served")
    lines = "import runpy, numpy; L = runpy.run_path('served/run.py'); x = L['prepare']('deep.png')"
    subprocess.run([sys.executable, "-c", f"{lines}; L['run'](x); numpy.save('x', x)"], check=True)
    assert np.array_equal(np.load("x.npy"), scored)
    assert "project" not in (tmp_path / "served/run.py").read_text()


def test_a_linear_layer_can_be_left_in_float(tmp_path, monkeypatch):
    from onnx import load

    file, target = tmp_path / "net.onnx", tmp_path / "int8/net.onnx"
    model, x = torch.nn.Sequential(torch.nn.Linear(8, 8), torch.nn.Linear(8, 64)), torch.randn(4, 8)
    torch.onnx.export(model, (x,), file, input_names=["x"], dynamo=False)
    monkeypatch.setattr(
        sensitivity, "most_sensitive", lambda *given: list(sensitivity._layers(*given))[:1]
    )
    target.parent.mkdir()
    onnx_int8.quantise(file, target, [{"x": x}], ["sensitive"])
    assert [node.op_type for node in load(target).graph.node].count("MatMulInteger") == 1


@pytest.mark.parametrize("runtime", ["onnxruntime", pytest.param("openvino", marks=SLOW)])
def test_each_option_of_a_quantiser_makes_another_file_that_runs(tmp_path, runtime):
    recipes = ["plain", "wide", "sensitive", "percentile", "products", "per-tensor"]
    keys = {"models": "deployed_nets.py:deep", "resolutions": 16, "metrics": "output_error"}
    todo = jobs_of(suite_of(**keys, runtime=runtime, precision="int8", quantise=recipes))
    records = [in_this_process(replace(job, exports=tmp_path)) for job in todo]
    folders = ((tmp_path / record.deployment.file).parent for record in records)
    weights = {max((f.read_bytes() for f in folder.iterdir()), key=len) for folder in folders}
    assert len(weights) >= len(recipes) - 1
    assert 0.8 <= records[2].int8_share < records[0].int8_share
    assert all(record.decides("output_error") for record in records)


def test_the_layer_that_is_left_in_float_is_the_one_with_an_outlying_channel(tmp_path):
    subject = replace(source_of("deployed_nets.py:deep", 16).build(), exports=tmp_path)
    subject.model[4][0].bias.data[0] = 1e3
    subject.model[5][0].weight.data[:, 0] = 0
    file = graphs.onnx(subject, 1).file
    (chosen,) = sensitivity.most_sensitive(file, graphs.calibration(subject, file, 1))
    assert chosen.output in ("conv2d_4", "conv2d_5")


def tune(folder, model, *more):
    return [
        "tune",
        f"{HERE}/deployed_nets.py:{model}",
        "-r",
        32,
        "--device",
        "cpu",
        "--out",
        folder,
        *more,
    ]


@pytest.mark.slow
def test_a_whole_tuning_leaves_an_ordinary_run_and_a_suite(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    monkeypatch.chdir(tmp_path)
    tmp_path /= "out"
    command = tune(tmp_path, "Sleepy", "--runtime", "onnxruntime", "--json")
    found = json.loads(cli(*command).stdout)
    rows = vitbench.load(tmp_path)
    assert sorted(rows.runtime) == ["onnxruntime", "torch"] and found["case_id"] in set(
        rows.case_id
    )
    if "decides nothing" not in "".join(found["notices"]):  # other tests may disturb its timing
        assert found["speedup_low"] > 2 and Path(found["file"]).exists() and found["timed_afresh"]
    assert "were not seen" not in "".join(found["notices"])
    assert "Why each other candidate lost" in (tmp_path / "report.md").read_text()
    assert cli("run", tmp_path / "suite.yaml", "--dry-run").returncode == 0
    assert json.loads(cli(*command, "--resume").stdout) == found
    assert "--resume" in cli(*command).stderr
    assert not [f for f in tmp_path.rglob("*") if f.is_file() and bytes(HERE) in f.read_bytes()]


def test_a_race_that_was_cut_short_has_no_answer_and_random_weights_are_not_shipped(tmp_path):
    done = cli("tune", "deit_base", "--runtime", "torch", "--minutes", 0.1, "--out", tmp_path)
    assert done.returncode == 1 and done.stdout.startswith("There is no answer yet")
    assert not (tmp_path / "ship").exists()


@SLOW
@pytest.mark.parametrize("fault", ["refuse", "crash", "hang"])
def test_a_model_that_cannot_be_exported_keeps_eager(tmp_path, fault):
    done = cli(
        *tune(
            tmp_path,
            "Unexportable",
            "--arg",
            f"fault={fault}",
            "--runtime",
            "onnxruntime",
            "--minutes",
            1.3,
        )
    )
    assert done.returncode == 0 and done.stdout.startswith("Keep ")
    assert {"refuse": "cannot be exported", "crash": "killed by", "hang": "Timed out"}[
        fault
    ] in " ".join(done.stdout.split())


@SLOW
@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_leaves_the_best_so_far_and_it_resumes(tmp_path, stop):
    command = list(map(str, tune(tmp_path, "Sleepy", "--runtime", "onnxruntime", "--json")))
    with subprocess.Popen(
        [*COMMAND, *command],
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as process:
        next(line for line in process.stderr if "afresh" in line)
        process.send_signal(stop)
        output, errors = process.communicate()
    assert output, errors
    found = json.loads(output)
    assert (process.returncode, found["complete"], found["timed_afresh"]) == (
        128 + stop,
        False,
        False,
    )
    assert "def run" in found["code"]
    assert json.loads(cli(*command, "--resume").stdout)["complete"]


@pytest.mark.slow
def test_keep_files_keeps_the_exports_of_any_run(tmp_path):
    bench = [
        "bench",
        f"{HERE}/deployed_nets.py:Conv",
        "-r",
        32,
        "--runtime",
        "onnxruntime",
        "--device",
        "cpu",
    ]
    cli(*bench, "--metric", "output_error", "--keep-files", "--out", tmp_path)
    assert (tmp_path / "exports" / vitbench.load(tmp_path).export_file[0]).is_file()
