"""A profile adds up to the latency, whatever the settings."""

import warnings
from collections import OrderedDict
from types import SimpleNamespace

import pytest
import torch
from helpers import jobs_of, made_up, suite_of

import vitbench
from vitbench.report import profile_pages
from vitbench.schema.errors import Failure
from vitbench.schema.profile import OUTSIDE
from vitbench.timing import alone
from vitbench.worker.session import Session
from vitbench.worker.trackers import ceilings, operator_times, profile
from vitbench.worker.trackers.operator_times import Operator
from vitbench.worker.trackers.turn import TurnTaker

ONE_BLOCK = {"name": "deit_tiny", "args": {"depth": 1}}


@pytest.fixture
def profiled(tmp_path, monkeypatch):
    for name, rate in (("macs_per_second", 1e11), ("bytes_per_second", 1e10)):
        monkeypatch.setattr(ceilings, name, lambda *_, rate=rate: rate)

    def run(**keys):
        usual = {"resolutions": 32, "metrics": ["memory", "latency"], "timing": {"seconds": 0.02}}
        with Session(jobs_of(suite_of(**usual | keys))[0]) as session:
            session.measure()
            session.record = alone.timed(session.record, TurnTaker(session).take, session.timing)
            found = profile.profile(session, tmp_path / "trace.json")
        total = sum(share.seconds for share in found.by_kind.values())
        assert total == pytest.approx(found.latency.median_s)
        return found

    return run


def test_time_outside_operators_can_be_the_bound(profiled):
    found = profiled(models="turn_nets.py:Sleeps", resolutions=8)
    assert "It is bound by time outside operators" in " ".join(profile_pages.summary(found))
    assert max(found.parts, key=lambda part: part.share).kind == OUTSIDE


def test_a_step_of_several_batches_has_all_their_macs(profiled):
    found = profiled(models=ONE_BLOCK, mode="train", accumulate=2, optimizer="sgd")
    one = vitbench.count("deit_tiny", 32, depth=1, mode="train").macs
    assert (found.by_module[""].macs, found.uncounted) == (2 * one, ())


@pytest.mark.slow
@pytest.mark.parametrize("precision", ["fp32", "int8"])
@pytest.mark.parametrize("runtime", ["onnxruntime", "openvino"])
def test_another_runtimes_nodes_have_a_module_a_kind_and_a_precision(profiled, runtime, precision):
    found = profiled(models=ONE_BLOCK, resolutions=64, runtime=runtime, precision=precision)
    assert found.by_module[""].macs == vitbench.count("deit_tiny", 64, depth=1).macs
    products = {(p.module, p.precision) for p in found.parts if p.kind == "mlp"}
    assert products == {("blocks.0.mlp.fc1", precision), ("blocks.0.mlp.fc2", precision)}
    assert {"attention", "convolution", "norm", "projection"} <= found.by_kind.keys()
    projections = {part.module for part in found.parts if part.kind == "projection"}
    assert {"blocks.0.attn.qkv", "blocks.0.attn.proj"} <= projections
    assert ("quantising" in found.by_kind) == (precision == "int8")
    assert ("int8 products" in profile_pages.time_by_precision(found)) == (precision == "int8")


def test_training_has_the_backward_pass_and_the_optimiser(profiled):
    found = profiled(models=ONE_BLOCK, mode="train")
    forward = vitbench.count("deit_tiny", 32, depth=1).by_module["blocks.0"].macs
    assert found.by_module["blocks.0"].macs == 3 * forward
    assert found.by_kind["optimiser"].seconds > 0 and found.uncounted == ()


@pytest.mark.slow
def test_generated_kernels_are_not_taken_for_time_outside_operators(profiled):
    found = profiled(models=ONE_BLOCK, compile=True)
    assert found.by_kind["compiled kernels"].seconds > 0
    assert found.by_module[""].macs == vitbench.count("deit_tiny", 32, depth=1).macs


def test_a_profiler_that_sees_no_kernel_gives_no_verdict_and_comes_after_the_ceilings(
    monkeypatch, tmp_path
):
    order = []
    for name in ("macs_per_second", "bytes_per_second", "seconds_per_launch"):
        monkeypatch.setattr(ceilings, name, lambda *_: order.append("ceiling"))
    blind = [[Operator("aten::mm", "", 0.0), Operator("", "", 1.0, kind=OUTSIDE)]]
    monkeypatch.setattr(operator_times, "of_step", lambda *_: order.append("profiler") or blind)
    record = made_up(suite_of(models="deit_tiny").plan.cases[0])
    workload = SimpleNamespace(served=None)
    gpu = SimpleNamespace(workload=workload, device=SimpleNamespace(is_host=False), record=record)
    with pytest.raises(Failure, match="saw no kernel"):
        profile.profile(gpu, tmp_path / "trace.json")
    assert order == [*3 * ["ceiling"], "profiler"]


def test_a_file_is_profiled_as_it_ran_and_an_old_exporters_names_are_modules(profiled, tmp_path):
    model = torch.nn.Sequential(OrderedDict(body=torch.nn.Sequential(torch.nn.Conv2d(3, 8, 3))))
    with warnings.catch_warnings(action="ignore"):
        torch.onnx.export(model, (torch.randn(1, 3, 16, 16),), tmp_path / "n.onnx", dynamo=False)
    found = profiled(models=str(tmp_path / "n.onnx"))
    assert (found.case.size, found.by_module["body.0"].macs) == ((16, 16), 14 * 14 * 8 * 27)
    assert {part.module for part in found.parts if part.kind == "convolution"} == {"body.0"}
