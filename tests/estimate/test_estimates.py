"""Estimates of a GPU's throughput, the profiles behind them, and `pick` among all of timm."""

import json
import random
import subprocess
import sys

import pytest
import torch
import yaml
from helpers import ROOT, cli, made_up, measure, only, stored_run, suite_of
from repositories import git
from timm_results import timms_table
from torch import nn
from typer.testing import CliRunner

import vitbench
from vitbench import InputError
from vitbench.check import regressions
from vitbench.cli import app
from vitbench.counting import kernels
from vitbench.estimate import calibrating, catalogue, profiles
from vitbench.estimate.pricing import Pricer
from vitbench.results import flat
from vitbench.results.published import accuracy, timm_figures
from vitbench.subject.given import source_of
from vitbench.suite.check_keys import Check

NET = """
from torch import nn

class Block(nn.Conv2d):
    def forward(self, x):
        return super().forward(x{})

def build():
    return nn.Sequential(nn.Conv2d(3, 64, 4, 4), *(Block(64, 64, 3, padding=1) for _ in range(3)))
"""


def invoke(*words):
    return CliRunner().invoke(app, list(map(str, words)))


def estimated(model="timm:resnet50", **keys):
    return only(
        **{"models": model, "resolutions": 224, "metrics": "macs", "estimate_for": "rtx4090"} | keys
    )


def kernels_of(module, *shape):
    return dict(kernels.trace(source_of(module, None, {}, torch.randn(1, *shape))).kernels)


def test_attention_is_one_kernel_and_autocast_converts_what_a_norm_gives():
    found = kernels_of(
        nn.TransformerEncoderLayer(32, 2, 64, batch_first=True, norm_first=True), 10, 32
    )
    (attention,) = (kernel for kernel in found if kernel.kind == "attention")
    assert (attention.macs, attention.lengths) == (2 * 10 * 10 * 32, (10, 10, 16, 0, 4))
    casts = {kernel.lengths: kernel.cast_elements for kernel in found if kernel.kind == "linear"}
    assert (casts[10, 32, 64], casts[10, 64, 32]) == (320, 0)
    assert sum(kernel.macs * count for kernel, count in found.items()) == 88_320


@pytest.mark.parametrize("name", ["resnet18", "convnext_atto", "swin_tiny_patch4_window7_224"])
def test_the_shipped_kernels_are_those_that_tracing_gives(name):
    """If this fails, run benchmarks/estimate_accuracy.py --trace."""
    now, shipped = calibrating.trace_timm(name, 224), catalogue.models()[name, 224]
    assert now._replace(kernels=dict(now.kernels)) == shipped._replace(
        kernels=dict(shipped.kernels)
    )
    assert shipped.macs == vitbench.count(f"timm:{name}").executed_macs


@pytest.mark.parametrize("name", timm_figures.GPUS)
def test_a_shipped_profile_meets_its_targets_and_names_no_model(name):
    held = profiles.load(name).held_out
    assert held.models >= 800 and 0.85 <= held.interval_holds <= 0.95
    assert held.operators.median <= 0.08 and held.operators.rank_correlation >= 0.97
    assert held.macs_alone.median > 3 * held.operators.median
    words = set(profiles.shipped()[name].read_text().replace(":", " ").split())
    assert not words & {
        part for model in catalogue.models().values() for part in (model.name, model.family)
    }


def test_an_estimate_has_its_own_columns_and_is_near_the_published_figure():
    record = estimated()
    row, theirs = flat.row(record), timm_figures.speeds("rtx4090")["resnet50", 224]
    assert row["estimated_low_ips"] < theirs.images_a_second < row["estimated_high_ips"]
    assert (row["throughput_ips"], row["warnings"]) == (None, None) and "timm's" in row[
        "estimated_source"
    ]
    for parts in (record.estimate.by_kind, record.estimate.by_module):
        assert sum(parts.values()) == pytest.approx(1 / row["estimated_throughput_ips"])
    assert record.case.id == suite_of(models="timm:resnet50").plan.cases[0].id


@pytest.mark.parametrize(
    ("keys", "words"),
    [
        ({"batch_sizes": 1}, "batch 1,"),
        ({"precision": "fp32"}, "and not fp32"),
        ({"resolutions": 2048}, "far larger image"),
        ({"compile": True, "estimate_for": "rtx3090"}, "and not compiled"),
        ({"models": "research_nets.py:Deformable", "resolutions": 32}, "leaves out deform_conv2d"),
    ],
)
def test_outside_what_the_profile_saw_it_is_marked(keys, words):
    record = estimated("timm:resnet18", **keys)
    assert words in str(record.doubts("estimated_throughput")) and not record.doubts("macs")


def test_each_gpu_has_a_row_and_only_the_first_is_measured():
    keys = {"models": "timm:resnet18", "metrics": "fvcore", "compile": True}
    first, second = measure(suite_of(**keys, estimate_for=["RTX 4090", "5090"])).values()
    assert (first.case.metrics, second.case.metrics) == (
        ("fvcore", "estimate"),
        ("macs", "estimate"),
    )
    assert (
        "compiled" in first.estimate.settings
        and first.estimate.throughput_ips < second.estimate.throughput_ips
    )
    assert "inference" in estimated(mode="train").missing["estimate"]
    with pytest.raises(InputError, match="estimated_throughput"):
        suite_of(
            **keys,
            claims={
                "id": "a",
                "kind": "value",
                "model": "deit_tiny",
                "metric": "estimated_throughput",
                "equals": 1,
            },
        )


def test_the_command():
    result = invoke("estimate", "deit_small", "--gpu", "rtx4090")
    assert all(
        words in result.stdout for words in ("Nothing was measured", "attention", "blocks.0", "~")
    )
    (row,) = json.loads(invoke("estimate", "deit_small", "--gpu", "rtx4090", "--json").stdout)
    assert row["macs"] == 4_598_882_304 and "linear" in row["estimated_seconds_by_kind"]


def test_the_gate_catches_a_permute_and_copy(tmp_path):
    (tmp_path / "net.py").write_text(NET.format(""))
    (tmp_path / "mine.yaml").write_bytes(profiles.shipped()["rtx4090"].read_bytes())
    keys = "models: net.py:build\nmetrics: macs\ncheck: {memory: 99%}\nestimate_for: [mine.yaml, rtx5090]\n"
    (tmp_path / "s.yaml").write_text(keys)
    for command in (["init", "-q"], ["add", "."], ["commit", "-qm", "First"]):
        git(tmp_path, *command)
    (tmp_path / "net.py").write_text(NET.format(".permute(0, 1, 3, 2).contiguous()"))
    done = cli("check", "s.yaml", "--against", "HEAD", "--markdown", "page.md", cwd=tmp_path)
    page = (tmp_path / "page.md").read_text()
    assert done.returncode == 1 and "2 regressed" in page
    assert (
        page.startswith("### vitbench check: regressed. estimated throughput -")
        and "moved in copy +" in page
    )


def test_the_gate_passes_the_same_model_and_cannot_compare_two_profiles():
    def verdicts(before, after):
        return {c.metric: c.verdict for c in regressions.compare(before, after, Check())}[
            "estimated_throughput"
        ]

    first, again, other = (
        estimated("timm:resnet18", estimate_for=g) for g in ("rtx4090", "rtx4090", "rtx3090")
    )
    assert (verdicts(first, again), verdicts(first, other)) == ("unchanged", "inconclusive")
    assert verdicts(first, first.model_copy(update={"estimate": None})) == "not compared"


def test_calibrating_on_runs_finds_the_device_that_made_them(tmp_path):
    """The device is a shipped profile, three times slower, with noise."""
    truth, generator = profiles.load("rtx3090"), random.Random(0)
    suite = yaml.safe_load((ROOT / "suites/calibration.yaml").read_text())

    def rate(profile, name, batch):
        runs = [("", kernel, count) for kernel, count in catalogue.models()[name, 224].kernels]
        return Pricer(profile, batch).estimate(runs).throughput_ips

    def make(case):
        name = case.model.removeprefix("timm:")
        ms = (
            3e3
            * case.batch_size
            / rate(truth, name, case.batch_size)
            * generator.lognormvariate(0, 0.02)
        )
        return made_up(case, ms=ms, kernels=catalogue.models().get((name, 224)).kernels)

    traced = [
        name for name in suite["models"] if (name.removeprefix("timm:"), 224) in catalogue.models()
    ]
    stored_run(tmp_path / "run", make, **suite | {"models": traced})
    result = invoke("calibrate", tmp_path / "run", "--out", tmp_path / "gpu.yaml")
    found = profiles.load(str(tmp_path / "gpu.yaml"))
    assert "MACs alone" in result.stdout and found.seen.batch_sizes == (1, 256)
    assert found.held_out.operators.median < 0.1
    for batch in (1, 256):
        assert rate(truth, "resnet101", batch) / rate(found, "resnet101", batch) == pytest.approx(
            3, rel=0.15
        )
    records = tmp_path / "run/records.jsonl"
    records.write_bytes(b"{cut\n" + records.read_bytes().partition(b"\n")[2])
    damaged = invoke("calibrate", tmp_path / "run", "--out", tmp_path / "gpu.yaml")
    assert "records.jsonl" in damaged.output and "records.jsonl" not in result.output


def test_bad_profiles_and_tables(tmp_path):
    with pytest.raises(InputError, match=r"no GPU profile 'rtx4080'.*rtx4090"):
        profiles.load("rtx4080")
    text, file = profiles.shipped()["rtx4090"].read_text(), tmp_path / "p.yaml"
    for damaged in (text[:600], text.replace("seconds: ", "seconds: -"), "[", "", "\x00"):
        file.write_text(damaged)
        with pytest.raises(InputError, match=r"^\S+p.yaml is damaged[^\n]*$"):
            profiles.load(str(file))
    heading, *lines = timms_table("rtx4090").splitlines()
    few, compiled = tmp_path / "few.csv", tmp_path / "benchmark-infer-amp-nchw-dynamo.csv"
    few.write_text("\n".join([heading, *lines[:15], "no_such_net,224,1,1,1"]))
    with pytest.raises(InputError, match=r"Too few usable rows: 1\d,.*timm does not have"):
        calibrating.calibrate([few])
    few.write_text(timms_table("rtx4090"))
    compiled.write_text(timms_table("rtx4090-compiled"))
    with pytest.raises(InputError, match="one set of settings"):
        calibrating.calibrate([few, compiled])


def test_pick_among_all_of_timm_needs_no_torch():
    code = "import sys; sys.modules['torch'] = None; from vitbench.cli import main; main()"
    words = ["pick", "--gpu", "rtx4090", "--min-throughput", "3000", "--price", "0.36", "--json"]
    table = json.loads(subprocess.check_output([sys.executable, "-c", code, *words]))
    fitting = [row for row in table if row["fits"]]
    assert len({row["model"].partition(".")[0] for row in table}) > 1000
    assert all((row["throughput_ips"] or row["estimated_low_ips"]) >= 3000 for row in fitting)
    assert all(
        bool(row["throughput_ips"]) != bool(row["estimated_throughput_ips"]) for row in table
    )
    assert fitting[0]["top1"] == max(row["top1"] for row in fitting if row["pretraining"] == "in1k")
    (row,) = (r for r in table if (r["label"], r["width"]) == ("resnet50.a1_in1k", 224))
    assert (row["top1"], row["throughput_source"]) == (
        pytest.approx(80.38, abs=0.01),
        timm_figures.CREDIT,
    )
    assert row["cost_per_million_images"] == pytest.approx(100 / row["throughput_ips"])


@pytest.mark.parametrize(
    ("model", "side", "expected"),
    [
        ("timm:resnet50", 224, (80.4, "in1k")),
        ("timm:resnet50", 448, None),
        ("timm:convnext_tiny", 224, (84.2, "in12k")),
        ("timm:convnext_tiny.fb_in22k_ft_in1k_384", 384, (84.1, "in21k")),
        ("torchvision:resnet50", 224, (80.9, "in1k")),
        ("torchvision:vit_h_14", 518, (88.6, "other")),
    ],
)
def test_a_librarys_top1_is_for_those_weights_at_that_size(model, side, expected):
    found = accuracy.of(suite_of(models=model, resolutions=side).plan.cases[0])
    assert (found and (round(found.top1, 1), found.pretraining)) == expected


def test_an_estimate_is_for_a_batch_that_fits_in_that_gpus_memory():
    model = {"name": "deit_base", "args": {"depth": 1}}
    keys = {"models": model, "resolutions": 896, "metrics": "macs"}
    fit = {"device": "cuda", "precision": "fp16", "memory_limit": "24GiB", "batch_sizes": "max"}
    most = only(**keys | fit | {"metrics": "predicted_memory"}).batch_size
    assert most / 2 < only(**keys, estimate_for="rtx4090").estimate.batch_size <= most < 1024
    asked = only(**keys, estimate_for="rtx4090", batch_sizes=1024)
    assert "not predicted to fit" in " ".join(asked.warnings())
