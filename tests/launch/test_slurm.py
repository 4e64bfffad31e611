"""Against a real Slurm: `make slurm-check`."""

import shutil
import signal
import subprocess

import psutil
import pytest
from faulty_runs import TINY, faulty, is_gone, wait_until, write_suite
from helpers import COMMAND, cli

import vitbench
from vitbench import store

pytestmark = [pytest.mark.slurm, pytest.mark.skipif(not shutil.which("sbatch"), reason="no Slurm")]


def queue():
    return subprocess.check_output(["squeue", "--noheader"], text=True).strip()


def start(suite, out, *flags):
    return subprocess.Popen(
        [
            *COMMAND,
            "run",
            suite,
            "--out",
            out,
            "--executor",
            "slurm",
            "--partition",
            "debug",
            *flags,
        ],
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    )


def test_killed_and_timed_out_tasks_are_rows(tmp_path):
    marker = tmp_path / "marker"
    models = [faulty("hangs"), TINY, faulty("segfaults"), faulty("hangs_once", marker=str(marker))]
    run = start(write_suite(tmp_path, models=models), tmp_path / "out", "--time-limit", "1")
    wait_until(marker.exists)
    worker = psutil.Process(int(marker.read_text().split()[0]))
    worker.parent().parent().kill()  # the task itself, above the fork server
    assert run.wait(400) == 1
    rows = vitbench.load(tmp_path / "out").set_index("label")
    assert rows.status.to_dict() == {
        "tiny": "ok",
        "segfaults": "error",
        "hangs_once": "error",
        "hangs": "timeout",
    }
    assert "Slurm task" in rows.reason["hangs_once"] and "TIMEOUT" in rows.reason["hangs"]
    assert rows.node["tiny"] and rows.latency_ms["tiny"] > 0
    assert [r.case.label for r in store.read(tmp_path / "out").records if r.retry] == [
        "hangs_once",
        "hangs",
    ]


def test_ctrl_c_cancels_the_jobs_and_resume_does_the_rest(tmp_path):
    marker, out = tmp_path / "marker", tmp_path / "out"
    suite = write_suite(tmp_path, models=[TINY, faulty("hangs_once", marker=str(marker))])
    run = start(suite, out)
    wait_until(lambda: marker.exists() and store.read(out).records)
    run.send_signal(signal.SIGINT)
    assert run.wait(60) == 130
    wait_until(lambda: not queue() and all(is_gone(int(pid)) for pid in marker.read_text().split()))
    assert start(suite, out, "--resume").wait(200) == 0
    assert [record.status for record in store.read(out).records] == ["ok", "ok"]


def test_a_partition_that_does_not_exist_is_bad_input(tmp_path):
    suite = write_suite(tmp_path, models=[TINY])
    done = cli(
        "run", suite, "--out", tmp_path / "out", "--executor", "slurm", "--partition", "nowhere"
    )
    assert done.returncode == 2 and "partition" in done.stderr


def test_memory_and_cpus_are_granted_whatever_the_users_own_defaults(tmp_path, monkeypatch):
    for command in ("SBATCH", "SQUEUE", "SCANCEL"):
        monkeypatch.setenv(f"{command}_PARTITION", "another")
    marker, slurm = tmp_path / "marker", {"memory": "3GiB", "cpus": 2}
    suite = write_suite(tmp_path, models=[faulty("hangs_once", marker=str(marker))], slurm=slurm)
    run = start(suite, tmp_path / "out")
    wait_until(marker.exists)
    granted = psutil.Process(int(marker.read_text().split()[0])).environ()
    assert (granted["SLURM_MEM_PER_NODE"], granted["SLURM_CPUS_PER_TASK"]) == ("3072", "2")
    with pytest.raises(subprocess.TimeoutExpired):  # a task that it could not see would be an error
        run.wait(30)
    run.send_signal(signal.SIGINT)
    assert run.wait(60) == 130
    monkeypatch.delenv("SQUEUE_PARTITION")
    wait_until(lambda: not queue())
