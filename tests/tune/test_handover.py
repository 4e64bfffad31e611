"""The lines that are handed over give the outputs that were scored, without vitbench."""

import hashlib
import json
import signal
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import pytest
from drawn import PLAIN, class_folders
from helpers import COMMAND, HERE, cli, in_this_process, jobs_of, only_on_linux, source_of, suite_of

import vitbench
from vitbench.exporting import graphs, sensitivity
from vitbench.tune import handover
from vitbench.worker import shipping
from vitbench.worker.session import Session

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
    with Session(job) as session:
        shipment = shipping.ship(session, tmp_path / "ship")
    command = [sys.executable, "-c", PREDICT, *(photos / each["image"] for each in scored)]
    printed = subprocess.check_output(command, input=shipment.code, text=True, cwd="/")
    assert list(map(int, printed.split())) == [each["predicted"] for each in scored]
    if record.deployment:
        timed = (tmp_path / "exports" / record.deployment.file).read_bytes()
        assert shipment.sha256[Path(shipment.file).name] == hashlib.sha256(timed).hexdigest()
    else:
        assert shipment.file is None
    (tmp_path / "ship/run.py").write_text(shipment.code + "right = run\nrun = lambda x: right(-x)")
    assert "from the winner's" in handover._doubt(tmp_path / "ship", job)


@only_on_linux("Only glibc can be told to keep freed memory.")
def test_keeping_freed_memory_is_tried_and_its_lines_do_it(tmp_path):
    (job,) = jobs_of(suite_of(models="turn_nets.py:Faults", resolutions=8))
    offers = shipping.survey(job.case, ("torch",)).offers
    assert {"runtime": "torch", "allocator": "keep"} in [offer.settings for offer in offers]
    for allocator in ("system", "keep"):
        log = tmp_path / allocator
        case = job.case.model_copy(update={"allocator": allocator, "args": {"file": str(log)}})
        handover.ship(replace(job, case=case), tmp_path)
        lines = (tmp_path / "ship/run.py").read_text() + "run(x := torch.zeros(1, 3, 8, 8)), run(x)"
        subprocess.run([sys.executable, "-c", lines], check=True)
    assert int((tmp_path / "system").read_text()) > 10 * int((tmp_path / "keep").read_text())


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


def test_a_whole_tuning_leaves_an_ordinary_run_and_a_suite(tmp_path):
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
def test_ctrl_c_leaves_the_best_so_far_and_it_resumes(tmp_path):
    command = list(map(str, tune(tmp_path, "Sleepy", "--runtime", "onnxruntime", "--json")))
    with subprocess.Popen(
        [*COMMAND, *command],
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as process:
        next(line for line in process.stderr if "afresh" in line)
        process.send_signal(signal.SIGINT)
        found = json.loads(process.stdout.read())
    assert (process.returncode, found["complete"], found["timed_afresh"]) == (130, False, False)
    assert "def run" in found["code"]
    assert json.loads(cli(*command, "--resume").stdout)["complete"]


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
