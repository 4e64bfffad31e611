"""Every family on CUDA tensors without data, held to the documented limits of the fused kernels."""

import contextlib

import pytest
import torch
from test_families import SIZE, SMALL, every_family, logits_of
from torch._subclasses.fake_tensor import FakeTensorMode
from torch.nn import functional
from torch.overrides import TorchFunctionMode

from vitbench.counting.stand_in import stand_in
from vitbench.counting.tracing import Trace
from vitbench.subject.sources.user_code import without_data
from vitbench.suite import loading
from vitbench_models import create, names, registry
from vitbench_models.attention.indexing import Extent

MOST_BLOCKS, SMALLEST_FLEX_HEAD = 65_535, 16
PRECISIONS = [
    (torch.float32, False),
    (torch.bfloat16, False),
    (torch.float16, True),
    (torch.bfloat16, True),
]


class AttentionCalls(TorchFunctionMode):
    def __init__(self):
        super().__init__()
        self.calls = []

    def __torch_function__(self, func, types, args=(), kwargs=None):
        if func is functional.scaled_dot_product_attention:
            self.calls.append(args[:4])
        return func(*args, **kwargs or {})


def faults(q, k, v, mask, dtype):
    """What would keep the memory-efficient kernel, which takes the most, from running."""
    multiple = 4 if dtype == torch.float32 else 8
    checks = {
        "not four axes": q.ndim == k.ndim == v.ndim == 4,
        "a strided last axis": all(t.stride(-1) == 1 for t in (q, k, v, mask) if t is not None),
        "an unaligned head": q.shape[-1] % multiple == v.shape[-1] % multiple == 0,
        "too many blocks": max(q.shape[:2]) <= MOST_BLOCKS,
        "a mask without four axes": mask is None or mask.ndim == 4,
    }
    return {fault for fault, passes in checks.items() if not passes}


@contextlib.contextmanager
def autocast(dtype, enabled):
    """torch.autocast turns itself off where there is no GPU."""
    before = torch.get_autocast_dtype("cuda")
    torch.set_autocast_dtype("cuda", dtype if enabled else before)
    torch.set_autocast_enabled("cuda", enabled)
    try:
        yield
    finally:
        torch.set_autocast_enabled("cuda", False)
        torch.set_autocast_dtype("cuda", before)
        torch.clear_autocast_cache()


@contextlib.contextmanager
def faked(name, attention, dtype, casts, device):
    with without_data():
        model = create(name, SIZE, attention, **SMALL[name])
    mode, stored = FakeTensorMode(), torch.float32 if casts else dtype

    def fake(tensor):
        kind = stored if tensor.is_floating_point() else tensor.dtype
        with mode:
            return torch.empty(tensor.shape, dtype=kind, device=device)

    with stand_in(model, fake), mode:
        yield model, torch.empty(2, 3, *SIZE, dtype=stored, device=device)


def run(name, attention, dtype, casts, training):
    """Forward alone."""
    with (
        faked(name, attention, dtype, casts, "cuda") as (model, images),
        torch.no_grad(),
        autocast(dtype, casts),
        AttentionCalls() as seen,
    ):
        outputs = model.train(training)(images)
    return outputs if isinstance(outputs, tuple) else (outputs,), seen.calls


@pytest.mark.slow
@every_family
@pytest.mark.parametrize("attention", ["sdpa", "math"])
def test_no_tensor_strays_to_the_cpu_and_attention_can_be_fused(name, attention):
    for dtype, casts in PRECISIONS:
        for training in (False, True):
            outputs, calls = run(name, attention, dtype, casts, training)
            assert {(out.device.type, out.shape) for out in outputs} == {("cuda", (2, 1000))}
            assert not set().union(*(faults(*call, dtype) for call in calls))
            assert casts or all(
                m is None or m.dtype in (q.dtype, torch.bool) for q, _, _, m in calls
            )
            assert bool(calls) == (attention == "sdpa" and "mixer" not in name)


@pytest.mark.slow
@pytest.mark.parametrize("name", [name for name in SMALL if "mixer" not in name])
def test_flex_is_given_what_its_gpu_kernels_take(name, monkeypatch):
    """flex compiles even when eager, which needs a GPU. So its functions are called here instead."""
    calls = []

    def flex_attention(q, k, v, score_mod, **options):
        calls.append((q, k, v))
        if score_mod:
            extent, score = Extent.of(q, k), q.new_zeros((), dtype=torch.float32)
            scores = extent.evaluate(lambda *indices: score_mod(score, *indices))
            assert (scores.device.type, scores.dtype) == ("cuda", torch.float32)
        return q.new_empty(*q.shape[:3], v.shape[3])

    monkeypatch.setattr("torch.nn.attention.flex_attention.flex_attention", flex_attention)
    for dtype, casts in PRECISIONS:
        for training in (False, True):
            outputs, _ = run(name, "flex", dtype, casts, training)
            assert {out.device.type for out in outputs} == {"cuda"}
    assert calls
    for q, k, v in calls:
        assert q.ndim == 4 and q.dtype == k.dtype == v.dtype
        assert min(q.shape[3], v.shape[3]) >= SMALLEST_FLEX_HEAD


@pytest.mark.slow
@every_family
@pytest.mark.parametrize("attention", ["sdpa", "math"])
def test_every_weight_gets_a_gradient_in_each_precision(name, attention):
    """On fake CPU tensors, since autograd needs a GPU even for CUDA tensors without data."""
    for dtype, casts in PRECISIONS:
        with faked(name, attention, dtype, casts, "cpu") as (model, images):
            with torch.autocast("cpu", dtype if casts else None, enabled=casts):
                loss = logits_of(model.train()(images)).float().sum()
            loss.backward()
            trained = [weight for weight in model.parameters() if weight.requires_grad]
            assert {weight.grad.dtype for weight in trained} == {images.dtype}


@pytest.mark.slow
def test_the_gpu_suite_stays_within_the_kernels_limit_on_windows():
    for case in loading.load("gpu").plan.cases:
        if case.family in ("swin", "maxvit"):
            with without_data():
                model = create(case.model, case.size, **case.args).eval()
                images = torch.empty(case.batch_size, 3, *case.size)
            with torch.no_grad(), Trace(model), AttentionCalls() as seen:
                model(images)
            assert max(len(call[0]) for call in seen.calls) <= MOST_BLOCKS, case.describe()


@pytest.mark.slow
def test_every_size_has_heads_that_a_fused_kernel_takes():
    found = {}
    for name in names():
        side = registry.ENTRIES[name].native_side
        shallow = {"depth": 3} if "depth" in registry.ENTRIES[name].config else {}
        with without_data():
            model, images = create(name, side, **shallow).eval(), torch.empty(64, 3, side, side)
        with torch.no_grad(), Trace(model), AttentionCalls() as seen:  # a trace remembers shapes
            model(images)
        found[name] = set().union(*(faults(*call, torch.float16) for call in seen.calls))
    assert {name: own for name, own in found.items() if own} == {}
