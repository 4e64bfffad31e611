import json
import os
import shutil
import signal
import subprocess
import sys
import time
from xml.etree import ElementTree

import pytest
from helpers import COMMAND, ROOT, cli, made_up, suite_of
from repositories import git

from vitbench import InputError
from vitbench.check import baselines, checkout, checks, regressions
from vitbench.host import systems
from vitbench.launch import sweeps
from vitbench.suite import loading
from vitbench.suite.check_keys import Check

LAYERS = """
import time
import torch
from torch import nn

class Pause(nn.Module):
    def forward(self, x):
        time.sleep(0.002)
        return x

def layers():
    return nn.Sequential(nn.Conv2d(3, 4, 1), Pause())
"""
NET = "from parts.layers import layers\n\ndef build():\n    return layers()\n"
SUITE = "models: net.py:build\nresolutions: [8, 16]\ndevice: cpu\nmetrics: [macs, memory]\n"


@pytest.fixture
def repository(tmp_path):
    root = tmp_path / "repo"
    (root / "parts").mkdir(parents=True)
    for name, text in {
        "parts/__init__.py": "",
        "parts/layers.py": LAYERS,
        "net.py": NET,
        "suite.yaml": SUITE,
    }.items():
        (root / name).write_text(text)
    for command in (["init", "-q"], ["add", "."], ["commit", "-qm", "First"]):
        git(root, *command)
    return root


def edit(file, old, new):
    assert old in file.read_text()
    file.write_text(file.read_text().replace(old, new))


def snapshot(root):
    return {file: file.read_bytes() for file in root.rglob("*") if file.is_file()}


def quiet(*_):
    pass


def details(result):
    return {c.metric: (c.verdict, c.detail) for c in result.outcomes[0].changes}


def test_exact_changes_in_imported_code_are_caught_and_named(repository):
    suite, layers = repository / "suite.yaml", repository / "parts/layers.py"
    with sweeps.opened(loading.load(suite)) as sweep:

        def against_head():
            return checks.against_commit(
                sweep, suite, repository, checkout.commit_of(repository, "HEAD"), quiet
            )

        assert [outcome.verdict for outcome in against_head().outcomes] == ["unchanged"] * 2

        edit(layers, "Pause())", "Pause(), nn.Conv2d(4, 4, 1))")
        found = details(against_head())
        assert found["params"] == ("regressed", "module 2 (added): +20 parameters")
        assert found["macs"] == ("regressed", "module 2 (added): +1,024 MACs")

        layers.write_text(LAYERS)
        buffer = "    def __init__(self):\n        super().__init__()\n        self.register_buffer('spare', torch.zeros(50 * 2**20))\n"
        edit(layers, "    def forward", buffer + "    def forward")
        found = details(against_head())
        assert found["memory"] == ("regressed", "buffer 1.spare: +209,715,200 bytes")
        assert found["macs"][0] == found["params"][0] == "unchanged"

        edit(layers, "return x", "raise ValueError('broken')")
        assert details(against_head())["case"] == (
            "regressed",
            "It now ends in error. ValueError: broken",
        )


def test_a_slowdown_and_a_vanished_case_through_every_output(repository, tmp_path):
    edit(repository / "parts/layers.py", "0.002", "0.02")
    edit(repository / "suite.yaml", "[8, 16]", "8")
    edit(repository / "suite.yaml", "memory]", "latency]\ncheck: {seconds: 0.4, most_seconds: 60}")
    git(repository, "add", "suite.yaml")
    before = snapshot(repository)
    flags = ("markdown", "junit", "pytest-benchmark-json", "github-benchmark-json", "bencher-json")
    files = {flag: tmp_path / f"{flag}.json" for flag in flags}
    done = cli(
        *("check", "suite.yaml", "--against", "HEAD"),
        *(f"--{flag}={file}" for flag, file in files.items()),
        cwd=repository,
        env=os.environ | {"GITHUB_STEP_SUMMARY": str(tmp_path / "summary")},
    )
    assert done.returncode == 1 and "2 regressed" in done.stdout
    assert snapshot(repository) == before
    markdown = files["markdown"].read_text()
    assert "grew most in: 1 +" in markdown and "vanished" in markdown
    assert ("freed memory kept on both sides" in markdown) == systems.this.can_keep_memory
    assert markdown in (tmp_path / "summary").read_text()
    assert ElementTree.parse(files["junit"]).find("testsuite").attrib == {
        "name": "vitbench check",
        "tests": "2",
        "failures": "2",
        "errors": "0",
        "skipped": "0",
    }
    latency = json.loads(files["github-benchmark-json"].read_text())[-1]
    (measures,) = json.loads(files["bencher-json"].read_text()).values()
    assert latency["unit"] == "ms" and measures["latency"]["value"] == pytest.approx(
        1e6 * latency["value"]
    )
    reader = [sys.executable, "-m", "pytest_benchmark", "compare", files["pytest-benchmark-json"]]
    assert "net.py:build at 8x8" in subprocess.check_output(reader, text=True, cwd=tmp_path)


def test_an_interrupted_check_leaves_nothing_behind(repository, tmp_path):
    edit(
        repository / "parts/layers.py",
        "time.sleep(0.002)",
        f"open({str(tmp_path / 'began')!r}, 'w'); time.sleep(99)",
    )
    (tmp_path / "scratch").mkdir()
    before, environment = snapshot(repository), os.environ | {"TMPDIR": str(tmp_path / "scratch")}
    check = subprocess.Popen(
        [*COMMAND, "check", "suite.yaml", "--against", "HEAD"], cwd=repository, env=environment
    )
    while not (tmp_path / "began").exists():
        assert check.poll() is None
        time.sleep(0.05)
    check.send_signal(signal.SIGTERM)
    assert check.wait() == 143
    assert snapshot(repository) == before
    assert not list((tmp_path / "scratch").glob("vitbench-*"))


def test_our_own_models_are_compared_too(tmp_path):
    shutil.copytree(
        ROOT / "models", tmp_path / "models", ignore=shutil.ignore_patterns("__pycache__")
    )
    (tmp_path / "suite.yaml").write_text("models: mixer_s32\nresolutions: 64\nmetrics: macs\n")
    for command in (["init", "-q"], ["add", "."], ["commit", "-qm", "First"]):
        git(tmp_path, *command)
    edit(
        tmp_path / "models/vitbench_models/mixer/model.py",
        "mlp_ratio: float = 4",
        "mlp_ratio: float = 5",
    )
    done = cli(
        "check",
        "suite.yaml",
        "--against",
        "HEAD",
        cwd=tmp_path,
        env=os.environ | {"PYTHONPATH": str(tmp_path / "models")},
    )
    assert done.returncode == 1 and "blocks.0.mlp_channels.fc1" in done.stdout


def test_both_sides_never_run_the_same_code_in_silence(repository, tmp_path, monkeypatch):
    suite = tmp_path / "outside.yaml"
    suite.write_text(SUITE.replace("net.py", str(repository / "net.py")))
    shutil.copytree(repository / "parts", tmp_path / "site-packages/installed")
    shutil.copytree(repository / "parts", repository / "src/installed")
    git(repository, "add", ".")
    git(repository, "commit", "-qm", "Second")
    monkeypatch.syspath_prepend(tmp_path / "site-packages")
    edit(repository / "net.py", "return layers()", "return layers()[1:]")
    edit(repository / "net.py", "from parts", "from installed")
    with sweeps.opened(loading.load(suite)) as sweep:
        commit = checkout.commit_of(repository, "HEAD")
        result = checks.against_commit(sweep, suite, repository, commit, quiet)
    assert details(result)["params"][0] == "improved"  # so the absolute path was redirected
    assert result.notices[0].startswith("src/installed is not imported from this repository")


def test_a_shallow_clone_is_told_what_to_fetch(repository, tmp_path):
    git(repository, "commit", "--allow-empty", "-qm", "Second")
    git(tmp_path, "clone", "-q", "--depth=1", repository.as_uri(), "clone")
    for ref, advice in (
        ("HEAD~1", "git fetch --unshallow"),
        ("origin/stable", "git fetch --depth=1 origin stable"),
    ):
        with pytest.raises(InputError, match=advice):
            checkout.commit_of(tmp_path / "clone", ref)


def test_a_baseline_gates_on_exact_metrics_and_only_advises_on_time(repository, tmp_path):
    suite, layers, baseline = (
        repository / "suite.yaml",
        repository / "parts/layers.py",
        tmp_path / "baseline",
    )
    suite.write_text("models: net.py:build\nresolutions: 8\ndevice: cpu\ntiming: {seconds: 0.05}\n")
    with sweeps.opened(loading.load(suite)) as sweep:
        stored = baselines.update_baseline(sweep, baseline, quiet)
        edit(layers, "0.002", "0.05")
        result = baselines.against_baseline(sweep, stored, quiet)
        assert not result.fails(on_inconclusive=True)
        assert result.outcomes[0].changes[-1].after > 49
        edit(layers, "3, 4, 1", "3, 5, 1")
        result = baselines.against_baseline(sweep, stored, quiet)
        assert result.fails() and "--update" in result.notices[-1]
        assert not baselines.against_baseline(
            sweep, baselines.update_baseline(sweep, baseline, quiet), quiet
        ).fails()
        kept = snapshot(baseline)
        edit(layers, "return x", "raise ValueError")
        baselines.update_baseline(sweep, baseline, quiet)
        assert snapshot(baseline) == kept


def test_tolerances_and_other_hardware():
    (case,) = suite_of(models="deit_tiny").plan.cases
    before, after = made_up(case, macs=1000), made_up(case, macs=1040, hardware="Other")
    for tolerance, verdict in ((0.03, "regressed"), (0.05, "unchanged")):
        changes = {
            c.metric: c.verdict for c in regressions.compare(before, after, Check(macs=tolerance))
        }
        assert changes == {
            "params": "unchanged",
            "macs": verdict,
            "weight_memory": "unchanged",
            "memory": "inconclusive",
        }
    assert "Not compared" in regressions.stored_timing(before, after, 0.03)[0].detail
