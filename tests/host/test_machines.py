"""Containers, clusters, `doctor`, and the script for a short loan of a GPU."""

import json
import os
import runpy
import shutil
import tarfile
from functools import partial
from unittest.mock import Mock

import pynvml
import pytest
from cuda_fakes import NOT_SUPPORTED, FakeCuda, FakeNvml
from helpers import HERE, ROOT, cli, jobs_of, made_up, only, stored_run, suite_of

from vitbench.cli.doctor import gpus, host
from vitbench.host import cgroups, resources
from vitbench.host.systems.base import ThreadTime
from vitbench.launch import grouping, slurm
from vitbench.suite import loading

GIB = 2**30
NO_LIBRARY = pynvml.NVMLError(pynvml.NVML_ERROR_LIBRARY_NOT_FOUND)


def limits(root, membership, files):
    for name, text in {"../../../proc/self/cgroup": membership, **files}.items():
        file = (root / "sys/fs/cgroup" / name).resolve()
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_text(f"{text}\n")
    return cgroups.memory_limit(root), cgroups.memory_left(root), cgroups.cpu_quota(root)


def test_the_tightest_of_nested_v2_limits_holds(tmp_path):
    files = {
        "job/memory.max": 8 * GIB,
        "job/memory.stat": f"anon {3 * GIB}\nfile {4 * GIB}",
        "job/cpu.max": "250000 100000",
        "job/step/memory.max": "max",
        "job/step/cpu.max": "max 100000",
    }
    assert limits(tmp_path, "0::/job/step", files) == (8 * GIB, 5 * GIB, 2.5)


def test_v1_limits_in_a_container_that_sees_only_its_own_group(tmp_path):
    files = {
        "memory/memory.limit_in_bytes": 2 * GIB,
        "memory/memory.stat": f"total_rss {GIB}",
        "cpu/cpu.cfs_quota_us": 50_000,
        "cpu/cpu.cfs_period_us": 100_000,
    }
    membership = "4:memory:/docker/abc\n3:cpu,cpuacct:/docker/abc\n1:name=systemd:/"
    assert limits(tmp_path, membership, files) == (2 * GIB, GIB, 0.5)
    files |= {"memory/memory.limit_in_bytes": 2**63 - 4096, "cpu/cpu.cfs_quota_us": -1}
    assert limits(tmp_path, membership, files) == (None, None, None)


def test_more_threads_than_a_quota_mark_the_timings(monkeypatch):
    monkeypatch.setattr(cgroups, "cpu_quota", lambda: 0.5)
    monkeypatch.setattr("torch.get_num_threads", lambda: 8)
    assert resources.cores() == 1
    assert "quota of 0.5" in only(models="nets.py:tiny", metrics="memory").doubts("latency")[0]


def test_the_queue_is_asked_for_hidden_partitions_and_without_a_users_filters(
    tmp_path, monkeypatch
):
    script = (
        '#!/bin/sh\ncase "$*" in *--all*) [ -z "$SQUEUE_PARTITION" ] && echo 7_0;; esac; exit 0\n'
    )
    (tmp_path / "squeue").write_text(script)
    (tmp_path / "squeue").chmod(0o755)
    monkeypatch.setenv("PATH", f"{tmp_path}:{os.environ['PATH']}")
    monkeypatch.setenv("SQUEUE_PARTITION", "another")
    assert slurm._queued() == {"7_0"}


def test_memory_qos_and_cpus_reach_the_batch_script(tmp_path, monkeypatch):
    monkeypatch.setattr(shutil, "which", lambda name: name)
    settings = suite_of(
        models="deit_tiny", slurm={"memory": "1.5GiB", "qos": "short", "cpus": 4}
    ).suite.slurm
    script = slurm._executor(settings, tmp_path)._make_submission_file_text("command", "id")
    assert "#SBATCH --mem=1536M" in script and "#SBATCH --qos=short" in script
    assert "--cpus-per-task=4" in script.partition("srun ")[2] and settings.queued == 100


def gpu_findings(api=None, **answers):
    usual = {
        "nvmlSystemGetDriverVersion": "580",
        "nvmlDeviceGetComputeMode": 0,
        "nvmlDeviceGetMaxClockInfo": 2000,
    }
    found = gpus.of_gpus(api or FakeCuda(), FakeNvml(**usual | answers))
    return {
        f.subject: (f.level, bool(f.advice))
        for f in found
        if f.level != "ok" and "cuda:0" not in f.subject
    }


@pytest.mark.parametrize(
    ("answers", "subject", "level"),
    [
        ({"nvmlInit": NO_LIBRARY}, "NVML", "problem"),
        ({"prefix": "MIG"}, "MIG", "note"),
        ({"nvmlDeviceGetComputeMode": 3}, "mode", "note"),
        ({"nvmlDeviceGetComputeMode": 2}, "mode", "problem"),
        ({"nvmlDeviceGetComputeRunningProcesses": ["another"]}, "load", "problem"),
        ({"nvmlDeviceGetComputeRunningProcesses": NOT_SUPPORTED}, "load", "note"),
        ({"nvmlDeviceGetCurrentClocksEventReasons": 0x40}, "clocks", "problem"),
        ({"nvmlDeviceGetCurrentClocksEventReasons": 0x2}, "clocks", "note"),
        ({"nvmlDeviceGetClockInfo": NOT_SUPPORTED}, "clocks", "note"),
        ({"nvmlDeviceGetComputeMode": NOT_SUPPORTED}, "mode", "note"),
    ],
)
def test_doctor_finds_each_fault_of_a_gpu(answers, subject, level):
    assert gpu_findings() == {}
    assert gpu_findings(**answers) == {f"cuda:1 {subject}": (level, True)}


def test_doctor_tells_no_gpu_from_one_that_torch_cannot_use():
    blind = FakeCuda()
    blind.is_available = lambda: False
    assert gpu_findings(blind, nvmlInit=NO_LIBRARY) == {"gpu": ("note", True)}
    assert gpu_findings(blind, nvmlDeviceGetCount=1) == {"gpu": ("problem", True)}


def test_doctor_reports_a_gpu_that_torch_cannot_open():
    broken = FakeCuda()
    broken.get_device_properties = Mock(side_effect=RuntimeError("CUDA unknown error"))
    assert gpu_findings(broken) == {"cuda:1": ("problem", True)}


def test_doctor_finds_each_fault_of_a_host():
    assert [host.of_cpu(*each).level for each in ((2, 2, None), (64, 64, 2.0), (4, 2, None))] == [
        "ok",
        "problem",
        "problem",
    ]
    assert "threads: 2" in host.of_cpu(64, 64, 2.0).advice
    assert [host.of_memory(n * GIB, 16 * GIB).level for n in (1, 8)] == ["note", "ok"]
    assert [f.level for f in host.of_noise([1, 1.02], 0.1, 0)] == ["ok", "ok"]
    assert [f.level for f in host.of_noise([1, 1.4], 1, 0)] == ["note", "problem"]
    assert [f.level for f in host.of_noise([1, 1], 1, 4)] == ["ok", "ok"]


@pytest.mark.slow
def test_the_doctor_command():
    done = cli("doctor", "--json")
    findings = {each["subject"]: each for each in json.loads(done.stdout)}
    assert {"software", "cpu", "memory", "noise", "load"} < findings.keys()
    assert done.returncode == any(each["level"] == "problem" for each in findings.values())


def test_a_gpu_check_goes_on_past_a_failure_and_a_hang(tmp_path):
    script = runpy.run_path(ROOT / "benchmarks/gpu_check.py")
    codes = {
        "fails": (99, "raise SystemExit(3)"),
        "hangs": (0.01, "import time; time.sleep(99)"),
        "works": (1, "print('done')"),
    }
    todo = [script["Stage"](name, weight, ["-c", code]) for name, (weight, code) in codes.items()]
    skipped = stored_run(tmp_path / "run", partial(made_up, status="skipped"), models="deit_tiny")
    todo += [
        script["Stage"]("skips", 1, ["-c", ""], script["_timed_some"](skipped.folder)),
        script["Stage"]("no-gpu", 1, ["-c", "print('9 skipped')"], script["_a_test_passed"]),
    ]
    (tmp_path / "check").mkdir()
    outcomes = script["check"](todo, tmp_path / "check", tmp_path, 60)
    assert [each.result for each in outcomes] == [
        "failed with exit code 3",
        "ran out of time",
        "passed",
        *["failed: it measured nothing"] * 2,
    ]
    with tarfile.open(tmp_path / "check.tar.gz") as archive:
        assert archive.extractfile("check/logs/works.txt").read() == b"done\n"
        assert b"| ran out of time |" in archive.extractfile("check/README.md").read()


@pytest.mark.slow
def test_a_gpu_check_is_rehearsed_on_the_fake_device(tmp_path):
    for folder in ("vitbench", "suites", "benchmarks"):
        shutil.copytree(ROOT / folder, tmp_path / folder)
    shutil.copy(HERE / "toys/fake_device.py", tmp_path / "vitbench/worker/devices/fake.py")
    for name in ("complexity", "gpu"):
        (tmp_path / f"suites/{name}.yaml").write_text(
            "models: {name: mixer_s32, args: {depth: 1, width: 16}}\nbatch_sizes: 1"
        )
    script = runpy.run_path(tmp_path / "benchmarks/gpu_check.py")
    (folder := tmp_path / "check").mkdir()
    # The rest need a device that torch knows.
    todo = [
        step._replace(arguments=[word.replace("512", "64") for word in step.arguments])
        for step in script["steps"]("fake", folder)
        if "vitbench" in step.arguments
    ]
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("PYTHONPATH", str(tmp_path))
        outcomes = script["check"](todo, folder, tmp_path / "out", 1200)
    assert [each.result for each in outcomes[1:]] == ["passed"] * 6
    assert [file.name for file in (tmp_path / "out").iterdir()] == ["check.tar.gz"]
    with tarfile.open(tmp_path / "out/check.tar.gz") as archive:
        assert b"software" in archive.extractfile("check/logs/doctor.txt").read()
        assert b"Fake accelerator" in archive.extractfile("check/gpu/results.csv").read()
        assert b"(complexity/report.md)" in archive.extractfile("check/README.md").read()


def test_a_gpu_checks_stages_have_the_time_for_their_processes(tmp_path):
    script = runpy.run_path(ROOT / "benchmarks/gpu_check.py")
    stages = {stage.name: stage for stage in script["steps"]("cuda", tmp_path)}
    assert sum(stage.weight for stage in stages.values()) <= 60 * script["MINUTES"]
    for name in ("complexity", "gpu"):
        jobs = jobs_of(loading.load(tmp_path / f"{name}.yaml", {"device": "cuda"}))
        assert len({job.case.family for job in jobs}) == 8 and all(
            map(grouping.shared_process, jobs)
        )
        assert stages[name].weight >= script["_seconds_for"](len(jobs))


def test_only_threads_that_worked_count_as_having_waited(monkeypatch):
    main, woken = (
        [ThreadTime(1, 0), ThreadTime(1.03, 0.001)],
        [ThreadTime(0, 0), ThreadTime(2e-5, 1)],
    )
    readings = iter([{1: working, 2: idle} for working, idle in zip(main, woken, strict=True)])
    monkeypatch.setattr(resources, "_thread_times", lambda: next(readings))
    assert resources.Contention().so_far()[1] == 0.001
