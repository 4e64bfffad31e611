"""The harness checks that what ran is what was counted and asked for."""

import os
import random
import shutil
import subprocess
import sys

import numpy as np
import pytest
import torch
from helpers import HERE, jobs_of, only, suite_of, verdict_on

import vitbench
from vitbench.results import flat
from vitbench.subject.inside import float32
from vitbench.worker.session import Session

pytestmark = pytest.mark.filterwarnings("ignore")


def of(name, args=None, **keys):
    return only(
        **{"models": {"name": f"research_nets.py:{name}", "args": args}, "metrics": "memory"} | keys
    )


@pytest.mark.parametrize(("when", "doubts"), [("built", 0), ("run", 2)])
def test_global_settings_that_a_model_changes_are_put_back_or_marked(when, doubts):
    threads = torch.get_num_threads()
    job = jobs_of(
        suite_of(
            models={"name": "research_nets.py:SetsTorch", "args": {"when": when}},
            resolutions=8,
            metrics="memory",
            threads=1,
            fuse=True,  # so that a reference is built too
        )
    )[0]
    with float32.computed_in(tf32=False), Session(job) as session:
        session.measure()
        left = float32.allowed("cpu"), torch.get_num_threads()
    torch.set_num_threads(threads)
    assert len(session.record.doubts("memory")) == doubts
    assert doubts or left == ({"fp32"}, 1)


def test_a_branch_on_the_device_is_followed_or_else_marked():
    followed, hidden = (
        of("ByDevice", batch_sizes=3),
        of("ByDevice", {"hidden": True}, batch_sizes=3),
    )
    assert (followed.counts.macs, followed.warnings()) == (1_204_224, [])
    assert "did 3,612,672 MACs" in hidden.doubts("macs")[0] and hidden.doubts("memory") == []


@pytest.mark.parametrize("mode", ["inference", "train"])
@pytest.mark.parametrize(
    "model",
    [
        {"name": "convit_tiny", "args": {"depth": 3}},
        {"name": "t2t_vit_7", "args": {"depth": 1}},
        {"name": "swin_tiny", "args": {"depths": [2], "heads": [3]}},
        {"name": "timm:convit_tiny", "args": {"depth": 2, "local_up_to_layer": 1}},
        "attention:local",
    ],
    ids=str,
)
def test_an_ordinary_model_is_not_marked(model, mode):
    keys = {"batch_sizes": 3, "precision": "bf16", "lengths": 16, "metrics": "memory"}
    record = only(models=model, mode=mode, **keys)
    assert (record.reason, record.warnings(), record.ran) == (None, [], record.case)


@pytest.mark.parametrize(
    ("asked", "column", "ran"),
    [
        ({"precision": "bf16"}, "precision", "fp32"),
        ({"channels_last": True}, "channels_last", False),
    ],
)
def test_a_setting_that_the_model_undoes_is_read_back(asked, column, ran):
    record = of("Stubborn", **asked)
    assert flat.row(record)[column] == ran
    assert "it was asked to run" in record.doubts("latency")[0] and record.doubts("macs") == []
    assert of("hungry", **asked).warnings() == []


def test_compilation_is_read_back():
    with torch.compiler.set_stance("force_eager"):
        record = of("small", compile=True)
    assert flat.row(record)["compile"] is False and "compiled" in record.doubts("memory")[0]
    assert flat.row(of("compiled"))["compile"] is True


def test_attention_that_follows_the_setting_only_in_part_is_marked():
    record = of("Hybrid", attention="math", resolutions=8)
    assert record.attention_kernels == ("flash (CPU)", "explicit products")
    assert "math attention" in record.doubts("latency")[0]


def test_a_model_that_writes_to_its_input_gets_the_same_one_every_call():
    record = of("ScalesInPlace", metrics="latency")
    (module,) = (m for name, m in sys.modules.items() if name.startswith("research_nets_"))
    # The check that calls are alike gives the same pixels in another order, so a sum may round.
    first, *later = module.ScalesInPlace.seen
    assert len(later) > 8 and later == pytest.approx([first] * len(later), rel=1e-4)
    assert "writes to its input" in record.warnings()[0]


def test_every_generator_is_seeded_and_the_callers_are_left_alone():
    def draws():
        return random.random(), np.random.rand(), float(torch.rand(()))

    def after(work):
        random.seed(1), np.random.seed(1), torch.manual_seed(1)
        work()
        return draws()

    name = f"{HERE}/research_nets.py:Drawn"
    assert len({(vitbench.count(name).params, draws())[0] for _ in range(3)}) == 1
    assert after(lambda: vitbench.count(name)) == after(lambda: None)


def test_the_memory_limit_is_held_against_the_measured_peak():
    largest = of("hungry", resolutions=64, batch_sizes="max", memory_limit="40MiB")
    assert largest.status == "ok" and 36 * 2**20 < largest.memory.peak_bytes <= 40 * 2**20
    over = of("ChecksItsInput", resolutions=256, memory_limit="50MB")
    assert over.status == "oom" and "over the `memory_limit`" in over.reason


def test_a_marked_figure_decides_no_claim():
    claim = {"kind": "comparison", "metric": "params", "resolutions": 32, "relation": "more"}
    names = {"model": "research_nets.py:frozen", "than": "research_nets.py:small"}
    assert verdict_on(claim | names).verdict == "inconclusive"


def test_the_fixture_takes_inputs_refuses_marked_figures_and_is_a_benchmark(tmp_path):
    shutil.copy(HERE / "research_nets.py", tmp_path)
    (tmp_path / "test_it.py").write_text("""
import torch, research_nets

def test_inputs(model_benchmark):
    inputs = {"colour": torch.ones(1, 3, 8, 8), "depth": torch.ones(1, 1, 8, 8)}
    assert model_benchmark(research_nets.Fusion(), inputs=inputs, batch_size=2)["macs"] == 2048

def test_marked(model_benchmark):
    model_benchmark(research_nets.Pruning(), 8, max_macs=1e9)
""")
    command = [sys.executable, "-m", "pytest", "--benchmark-only", "--benchmark-max-time=0.01"]
    environment = {key: value for key, value in os.environ.items() if "XDIST" not in key}
    out = subprocess.run(
        command, cwd=tmp_path, capture_output=True, text=True, env=environment
    ).stdout
    assert "1 failed, 1 passed" in out and "budget of macs is unchecked" in out
