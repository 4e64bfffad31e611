"""Whole jobs on Windows, through the command. `make windows-check` runs them under Wine."""

import json
import shutil
import subprocess
import sys

import psutil
import pytest
import yaml
from faulty_runs import TINY, faulty, is_gone, wait_until, write_suite
from helpers import COMMAND, NETS, ROOT, cli, stored_run
from repositories import commit, conv, counts_of, git

import vitbench
from vitbench import InputError, store
from vitbench.host import systems
from vitbench.store import files, journal

pytestmark = pytest.mark.skipif(sys.platform != "win32", reason="needs Windows")
REFERENCE = ROOT / "results" / "reference"


@pytest.fixture
def folder(tmp_path):
    (spaced := tmp_path / "my nets é").mkdir()
    return spaced


def succeeds(*args, **options):
    done = cli(*args, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def test_counts_equal_those_taken_on_linux():
    baseline = ("--baseline", REFERENCE / "regression")
    succeeds("check", ROOT / "suites" / "regression.yaml", *baseline, "--exact")


def test_a_short_complexity_is_timed_judged_and_reported(folder):
    suite = yaml.safe_load((ROOT / "suites" / "complexity.yaml").read_bytes())
    suite |= {"resolutions": [224, 1792], "device": "cpu", "claims": suite["claims"][-2:]}
    suite |= {"models": [m for m in suite["models"] if m["label"] in ("ViT-Ti/16", "Swin-T")]}
    suite["timing"] |= {"seconds": 0.5, "skip_over_seconds": 3}
    (folder / "short.yaml").write_text(yaml.safe_dump(suite), encoding="utf-8")
    succeeds("run", "short.yaml", "--out", "out", cwd=folder)
    here, on_linux = (store.read(run).results for run in (folder / "out", REFERENCE / "complexity"))
    assert len(here) > 4
    for case, record in here.items():
        figures = [
            (r.counts.params, r.counts.macs, r.counts.by_kind) for r in (record, on_linux[case])
        ]
        assert figures[0] == figures[1]
    timed = [record for record in here.values() if record.latency]
    assert [(each.case.height, each.latency.rounds >= 3) for each in timed] == [(224, True)] * 2
    assert all(each.memory.peak_bytes > 0 and "waiting_time" in each.missing for each in timed)
    assert "as the suite expects" in (folder / "out" / "report.md").read_text("utf-8")
    assert (folder / "out" / "plots" / "latency.png").exists()


def test_a_killed_run_leaves_no_worker_and_resumes(folder):
    marker, out = folder / "marker", folder / "out"
    hangs = faulty("hangs_once", marker=str(marker))
    suite = write_suite(folder, models=[TINY, hangs], timing={"seconds": 0.02, "rounds": 2})
    with subprocess.Popen([*COMMAND, "run", suite, "--out", out]) as run:
        wait_until(marker.exists)
        with pytest.raises(InputError, match="Another run is writing"), store.writing(out):
            pass
        family = psutil.Process(run.pid).children(recursive=True)
        worker = psutil.Process(int(marker.read_text().split()[0]))
        worker.parent().kill()  # the real Python, behind the virtual environment's python.exe
    wait_until(lambda: all(is_gone(each.pid) for each in family))
    assert len(journal.read(out)) == 1 and not store.read(out).info.finished
    succeeds("run", suite, "--out", out, "--resume")
    assert (vitbench.load(out).latency_ms > 0).tolist() == [True, True]


def test_a_crash_costs_one_row_and_is_named(folder):
    (folder / "net.py").write_text(
        "import faulthandler, torch\n"
        "class Net(torch.nn.Identity):\n"
        "    def forward(self, x):\n"
        "        return faulthandler._read_null() if x.is_cpu and type(x) is torch.Tensor else x\n"
    )
    done = cli("bench", f"{folder / 'net.py'}:Net", "-r", 8, "--out", folder / "out")
    assert done.returncode == 1 and "access violation" in vitbench.load(folder / "out").reason[0]


@pytest.mark.skipif(not shutil.which("git"), reason="needs git")
def test_the_gate_catches_a_regression_in_a_checkout_with_crlf(folder):
    reads_data = "from pathlib import Path\nPath('data/widths.txt').read_text()\n"
    tracked = {".gitignore": "data/\n", "suite.yaml": counts_of("net.py:build")}
    commit(folder, tracked | {"net.py": reads_data + conv(4), "data/widths.txt": "4"})
    git(folder, "config", "core.autocrlf", "true")
    git(folder, "add", "--renormalize", ".")
    commit(folder)
    # An editor has saved it with LF, and the commit's copy will have CRLF.
    (folder / "net.py").write_text(reads_data + conv(4), newline="\n")
    succeeds("check", "suite.yaml", "--against", "HEAD", cwd=folder)
    (folder / "net.py").write_text(reads_data + conv(8))
    done = cli("check", "suite.yaml", "--against", "HEAD", cwd=folder)
    assert done.returncode == 1 and "regressed" in done.stdout
    assert (folder / "data" / "widths.txt").exists()


def test_a_file_is_named_with_its_drive_and_spaces(folder):
    shutil.copy(NETS, folder / "A.py")
    for name in (f"{folder / 'A.py'}:tiny", f"{folder.as_posix()}/a.py:tiny".replace("C:", "c:")):
        assert json.loads(succeeds("count", name, "-r", 8, "--json"))[0]["macs"] == 800


def test_a_run_from_linux_is_read_by_every_command(folder):
    run = shutil.copytree(REFERENCE / "complexity", folder / "run")
    assert "Swin-T" in succeeds("pick", run, "-r", 224)
    succeeds("report", run)
    succeeds("plot", run, "-x", "macs", "-y", "latency", "--out", folder / "figure.pdf")
    succeeds("compare", run, REFERENCE / "complexity", cwd=folder)
    assert "RTX 4090" in succeeds("estimate", "deit_tiny", "--gpu", "rtx4090")


def test_a_file_that_is_open_is_kept_and_named(folder):
    stored_run(folder, models="deit_tiny", metrics="macs")
    files.write(folder / "results.csv", "old")
    with (folder / "results.csv").open():
        done = cli("report", folder)
    assert done.returncode and "has it open" in done.stderr and "results.csv" in done.stderr
    assert (folder / "results.csv").read_text() == "old"


@pytest.mark.parametrize("name", ["aux", "a:b", "con.d/run"])
def test_a_name_that_windows_refuses_is_a_message(folder, name):
    with (
        pytest.raises(InputError, match="Windows allows no file"),
        store.writing(folder / "x" / f"./{name}"),
    ):
        pass


def test_a_reader_that_stops_early_gets_no_complaint():
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    with subprocess.Popen([*COMMAND, "schema"], **pipes) as command:
        command.stdout.close()
        assert command.stderr.read() == b""


def test_arguments_are_quoted_for_its_shells():
    words = ["C:\\runs\\a", "my run", "a&b", "$x it's"]
    assert list(map(systems.this.quote, words)) == [
        "C:\\runs\\a",
        '"my run"',
        '"a&b"',
        "'$x it''s'",
    ]
