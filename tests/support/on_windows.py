"""A pytest plugin for Windows, `-p on_windows`: which tests do not apply there, and why."""

import ctypes
import os

import pytest

from vitbench.host import resources

#: By a part of the test's id.
LEFT_OUT = {
    "test_class_folders[names8": "two of its folders' names differ only in case",
    "test_a_closed_output_gives_no_traceback": "it closes a descriptor between fork and exec",
    "test_ctrl_c_during_imports_gives_no_traceback": "it expects death by a signal",
    "test_a_fault_costs_one_row": "it names signals; tests/windows has a crash instead",
    "test_waiting_workers_are_frozen": "Wine reports no process as suspended; test_starters.py watches one",
    "test_fp32_is_the_same_model": "it expects a peak of memory outside torch",
    "test_the_gate_exports_each_side_apart": "it expects a peak of memory outside torch",
    "test_a_full_disk_leaves_whole_records": "it sets a POSIX limit on the size of files",
    "test_interrupted_runs_lose_nothing_and_resume": "it sends signals; tests/windows kills instead",
    "test_a_timed_call_does_not_pay_again_for_the_memory": "it tests glibc's allocator",
    "test_memory_qos_and_cpus_reach_the_batch_script": "Slurm is for Linux",
    "test_the_queue_is_asked_for_hidden": "Slurm is for Linux",
    "test_weights_may_be_links[symlink": "it makes a symbolic link",
    "test_aoti_compiles_for_each_kind_of_gpu": "it needs g++",
    "test_slurm.py": "Slurm is for Linux",
    "test_a_gpu_check": "`make gpu-check` is for Linux",
}


def pytest_configure(config):
    # The tests read and write UTF-8 by default. The commands that they start must not.
    if hasattr(config, "workerinput"):
        os.environ.pop("PYTHONUTF8", None)
    elif config.getoption("numprocesses", None):
        os.environ["PYTHONUTF8"] = "1"
    # Wine starts its desktop for the first program that draws, and it would keep that one's pipes open.
    ctypes.windll.user32.GetDesktopWindow()


def pytest_collection_modifyitems(items):
    for item in items:
        if "browser" in item.fixturenames:
            item.add_marker(pytest.mark.skip(reason="there is no browser under Wine"))
        for part, reason in LEFT_OUT.items():
            if part in item.nodeid:
                item.add_marker(pytest.mark.skip(reason=reason))


def _skip_the_test(source, link, *_, **__):
    if not str(link).endswith("current"):  # pytest's own, to its latest temporary folder
        pytest.skip("it makes a symbolic link")


@pytest.fixture(scope="session", autouse=True)
def no_symbolic_links():
    """Most accounts may not make one, and Wine only pretends to."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(os, "symlink", _skip_the_test)
        yield


@pytest.fixture(autouse=True)
def nothing_lacking(monkeypatch):
    """Tests that time in this process expect a row that misses nothing. Workers still say what does."""
    monkeypatch.setattr(resources, "lacking_in_timings", dict)
