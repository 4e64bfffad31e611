"""Whole runs in real processes, with each fault injected."""

import json
import os
import signal
import subprocess
import sys

import psutil
import pytest
from faulty_runs import TINY, faulty, is_gone, wait_until, write_suite
from helpers import COMMAND, NETS, cli, stored_run

import vitbench
from vitbench import InputError, store
from vitbench.launch import recording, sweeps
from vitbench.store import journal
from vitbench.suite import loading


def test_a_fault_costs_one_row(tmp_path):
    expected = {
        "raises": ("error", "ValueError: on purpose"),
        "segfaults": ("error", "SIGSEGV"),
        "is_killed": ("error", "SIGKILL"),
        "exits": ("error", "exited with code 0"),
        "exhausts_memory": ("oom", "allocate"),
        "hangs": ("timeout", "Stopped after 4 s"),
        "kills_the_server": ("error", "lost"),
    }
    models = [*map(faulty, expected), TINY]
    suite = write_suite(tmp_path, models=models, timing={"seconds": 0.02, "timeout_seconds": 4})
    done = cli("run", suite, "--out", tmp_path / "out")
    rows = vitbench.load(tmp_path / "out").set_index("label")
    assert done.returncode == 1
    for label, (status, reason) in expected.items():
        assert (rows.status[label], rows.macs[label]) == (status, 384)
        assert reason in rows.reason[label]
    assert rows.latency_ms.notna().to_dict() == {label: label == "tiny" for label in rows.index}
    assert "on purpose" in (tmp_path / "out" / "workers.log").read_text()
    assert "SIGSEGV" in (tmp_path / "out" / "report.md").read_text()


@pytest.mark.parametrize(
    "endings",
    [
        {"SIGTERM": 143},
        pytest.param({"SIGINT": 130, "SIGTERM": 143, "SIGKILL": -9}, marks=pytest.mark.slow),
    ],
    ids=["once", "by each signal in turn"],
)
def test_interrupted_runs_lose_nothing_and_resume(tmp_path, endings):
    markers = [tmp_path / ending for ending in endings]
    hanging = [
        faulty("hangs_once", marker=str(marker)) | {"label": marker.name} for marker in markers
    ]
    suite, out = write_suite(tmp_path, models=[TINY, *hanging]), tmp_path / "out"
    kept = b""
    for finished, (ending, marker) in enumerate(zip(endings, markers, strict=True), 1):
        run = subprocess.Popen(
            [*COMMAND, "run", suite, "--out", out, "--resume"],
            stderr=subprocess.PIPE,
            preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
        )
        wait_until(marker.exists)
        with pytest.raises(InputError, match="Another run is writing"), store.writing(out):
            pass
        family = [child.pid for child in psutil.Process(run.pid).children(recursive=True)]
        assert set(map(int, marker.read_text().split())) < set(family)
        run.send_signal(signal.Signals[ending])
        assert b"Traceback" not in run.communicate()[1]
        assert run.returncode == endings[ending]
        wait_until(lambda family=family: all(map(is_gone, family)))
        stored = store.read(out)
        assert (len(journal.read(out)), stored.damage, stored.info.finished) == (
            finished,
            [],
            False,
        )
        assert (out / journal.FILE).read_bytes().startswith(kept)
        kept = (out / journal.FILE).read_bytes()
    with (out / "records.jsonl").open("ab") as records:
        records.write(b'{"case": {"torn')
    assert vitbench.run(suite, out, resume=True) == out
    assert list(vitbench.load(out).status) == ["ok"] * (1 + len(endings))
    assert store.read(out).notices() == []


def test_a_full_disk_leaves_whole_records(tmp_path):
    import resource

    suite, out = (
        write_suite(tmp_path, models=[TINY], resolutions=list(range(8, 30)), metrics="macs"),
        tmp_path / "out",
    )
    done = cli(
        "run",
        suite,
        "--out",
        out,
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (6000, 6000)),
        # Python would keep bytecode that the limit cut short, and later tests would import it.
        env=os.environ | {"PYTHONDONTWRITEBYTECODE": "1"},
    )
    stored = store.read(out)
    assert (done.returncode, stored.damage, stored.info.finished) == (1, [], False)
    assert 0 < len(stored.records) < 22
    assert "--resume" in done.stderr


def test_runs_are_not_overwritten_or_resumed_after_a_change(tmp_path):
    (tmp_path / "net.py").write_text(NETS.read_text())
    suite, out = (
        write_suite(tmp_path, models=["net.py:tiny"], timing={"seconds": 0.02, "rounds": 3}),
        tmp_path / "out",
    )
    with sweeps.opened(loading.load(suite)) as sweep:
        recording.run(sweep, out)
        before = {file.name: file.read_bytes() for file in out.iterdir()}
        assert {turn.round for turn in store.read(out).records[0].latency.turns} == {0, 1, 2}
        with pytest.raises(InputError, match="already holds a run"):
            recording.run(sweep, out)
        other_machine = sweep.findings._replace(
            machine=sweep.findings.machine.model_copy(update={"cores": 999})
        )
        changes = {
            "machine's cores": {"findings": other_machine},
            "suite's `memory_limit`": {
                "suite": sweep.suite.model_copy(update={"memory_limit": 2**30})
            },
            "net.py:tiny, which now fails": {},
        }
        for cause, change in changes.items():
            if not change:
                (tmp_path / "net.py").write_text("# edited")
            with pytest.raises(InputError, match=cause):
                recording.run(sweeps.Sweep(**vars(sweep) | change), out, resume=True)
    assert before == {file.name: file.read_bytes() for file in out.iterdir()}


def test_bad_input_exits_2_before_anything_is_written(tmp_path):
    done = cli("run", write_suite(tmp_path, models=[TINY, f"{NETS}:tinny"]), cwd=tmp_path)
    assert (done.returncode, done.stdout) == (2, "")
    assert "Did you mean tiny" in done.stderr
    assert not (tmp_path / "results").exists()


def test_dry_run_lists_the_cases(tmp_path):
    done = cli(
        "bench",
        "mixer_s32",
        "deit_tiny",
        "-r",
        "64,96",
        "--attention",
        "math,sdpa",
        "--dry-run",
        cwd=tmp_path,
    )
    assert len(done.stdout.splitlines()) == 2 + 4  # Mixer has no attention to vary
    assert list(tmp_path.iterdir()) == []


def test_profile(tmp_path):
    done = cli(
        "profile", "deit_tiny", "--arg", "depth=2", "-r", "64", "--device", "cpu", "--out", tmp_path
    )
    found = json.loads((tmp_path / "profile.json").read_text())
    assert "It is bound by" in done.stdout
    assert found["by_module"][""]["macs"] == vitbench.count("deit_tiny", 64, depth=2).macs
    assert all(
        found["by_kind"][kind]["seconds"] > 0 for kind in ("attention", "mlp", "projection", "norm")
    )
    assert any(
        e.get("name") == "module: blocks.1.mlp"
        for e in json.loads((tmp_path / "trace.json").read_text())["traceEvents"]
    )
    assert (tmp_path / "roofline.png").exists()


def test_help_list_suite_errors_and_reports_need_no_torch(tmp_path):
    (tmp_path / "torch.py").write_text("raise SystemExit('torch was imported')")
    (tmp_path / "bad.yaml").write_text("models: [swin_tny]")
    stored_run(tmp_path / "run", models="deit_tiny", metrics="macs")
    commands = {
        "--help": 0,
        "list": 0,
        "schema": 0,
        "run bad.yaml": 2,
        "report run": 0,
        "pick run": 0,
    }
    environment = os.environ | {"PYTHONPATH": str(tmp_path)}
    assert {
        c: cli(*c.split(), cwd=tmp_path, env=environment).returncode for c in commands
    } == commands
    subprocess.run(
        [sys.executable, "-c", "import vitbench; vitbench.load('run')"], cwd=tmp_path, check=True
    )
