"""Time, MACs and memory by module and by kind, against the device's measured ceilings."""

import math
import statistics
import time
from collections import Counter, defaultdict
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import torch
from torch import nn

from vitbench.counting.counts import plain_kernels
from vitbench.counting.operators import category_of_name
from vitbench.counting.origins import Work
from vitbench.counting.tracing import Trace
from vitbench.schema.costs import KINDS, lineage
from vitbench.schema.errors import Failure
from vitbench.schema.profile import OUTSIDE, Profile, Share
from vitbench.subject.subject import HALF
from vitbench.worker.trackers import Tracked, ceilings, operator_times

_HOOKED_CALLS = 5
_NO_KERNELS = (
    "The profiler saw no kernel on this GPU, so it cannot say where the time goes. Under WSL or in "
    "a container, allow all users the GPU's performance counters. `vitbench bench` needs none."
)
_UPDATES = ("aten::_fused_adam", "aten::_amp_", "aten::_foreach_", "profiler::")
_PRODUCTS = ("linear", "matmul", "mm", "bmm", "addmm", "baddbmm", "einsum", "bilinear")


def _coarse(kind: str) -> str:
    """Merge kinds whose time cannot be split: a fused kernel does scores, softmax and mixing at once."""
    if kind.startswith("attention") or kind == "softmax":
        return "attention"
    return "movement" if kind in ("setup", "view") else kind


def _timed_kind(operator: str, product_kind: str) -> str:
    name = operator.removeprefix("aten::")
    if "attention" in name:
        return "attention"
    if "conv" in name:
        return "convolution"
    name = name.removesuffix("_backward").removesuffix("_backward_data")
    return product_kind if name in _PRODUCTS else _coarse(category_of_name(name) or "elementwise")


def _shares(
    work: list[Work], operators: Iterable[operator_times.Operator], latency_s: float
) -> dict[tuple[str, str], Any]:
    """Return totals for each module and kind: counts from the trace, and time from the profiler."""
    shares: dict[tuple[str, str], Any] = defaultdict(Counter)
    for piece in work:
        shares[piece.module, _coarse(piece.kind)].update(
            macs=piece.macs, bytes_moved=piece.bytes_moved, operators=1
        )
    by_macs = sorted((piece for piece in work if piece.kind in KINDS), key=lambda piece: piece.macs)
    product_kinds = {by_mac.module: _coarse(by_mac.kind) for by_mac in by_macs}
    outside = latency_s
    for operator in operators:
        product_kind = product_kinds.get(operator.module, "other")
        share = shares[operator.module, operator.kind or _timed_kind(operator.name, product_kind)]
        share["seconds"] += operator.share * latency_s
        share["allocated_bytes"] += operator.allocated_bytes
        outside -= operator.share * latency_s
    shares["", OUTSIDE]["seconds"] = max(outside, 0)
    return shares


def floors(
    work: Iterable[Work], macs_rate: float, byte_rate: float, launch_seconds: float
) -> dict[str, float]:
    """Return the least seconds by cause.

    Each operator takes at least the longest of its launch, its products and its traffic.
    """
    totals = {"launches": 0.0, "compute": 0.0, "memory": 0.0}
    for piece in work:
        least = {
            "launches": launch_seconds,
            "compute": piece.macs / macs_rate,
            "memory": piece.bytes_moved / byte_rate,
        }
        limit = max(least, key=least.__getitem__)
        totals[limit] += least[limit]
    return totals


def _for_one_call(totals: Counter[str], calls: int) -> Share:
    means = {name: total / calls for name, total in totals.items()}
    return Share.model_validate(
        {n: v if n == "seconds" else math.ceil(v) for n, v in means.items()}
    )


def profile(session: Tracked, trace_file: Path) -> Profile:
    """Profile a session whose memory and latency have been measured."""
    workload, device, record = session.workload, session.device, session.record
    assert record.latency and record.memory
    # A GPU's profiler slows every launch after it, so the ceilings come first.
    case, launch_seconds = record.case, ceilings.seconds_per_launch(device)
    macs_rate = ceilings.macs_per_second(device, HALF.get(case.precision, torch.float32))
    byte_rate = ceilings.bytes_per_second(device)
    operators = operator_times.of_step(session, trace_file)
    if not any(operator.share for operator in operators) and not device.is_host:
        raise Failure("unsupported", _NO_KERNELS)
    trace = Trace(workload.model)
    with (
        torch.compiler.set_stance("force_eager"),
        plain_kernels(workload.model),
        trace.watching(workload.inputs.tensors()),
    ):
        session.cycle.through(workload.eager)()
    # The optimiser's update is timed as a kind of its own, and like any count leaves its MACs out.
    work = [piece for piece in trace.work if not piece.operator.startswith(_UPDATES)]
    by_kind: dict[str, Counter[str]] = defaultdict(Counter)
    by_module: dict[str, Counter[str]] = {
        name: Counter() for name, _ in workload.model.named_modules()
    }
    calls = session.cycle.calls
    for (module, kind), share in _shares(work, operators, calls * record.latency.centre_s).items():
        for total in (by_kind[kind], *(by_module[name] for name in lineage(module))):
            total.update(share)
    least = floors(work, macs_rate, byte_rate, launch_seconds)
    return Profile(
        case=case,
        hardware=device.hardware,
        latency=record.latency,
        peak_memory_bytes=record.memory.peak_bytes,
        uncounted=tuple(sorted({piece.operator for piece in work if piece.kind == "uncounted"})),
        warnings=tuple(record.warnings()),
        by_kind={kind: _for_one_call(share, calls) for kind, share in by_kind.items()},
        by_module={name: _for_one_call(share, calls) for name, share in by_module.items() if share},
        ceiling_flops=2 * macs_rate,
        ceiling_bytes_per_second=byte_rate,
        floor_seconds={cause: seconds / calls for cause, seconds in least.items()},
    )


def own_seconds(session: Tracked) -> dict[str, float]:
    """Return each module's forward time less its children's: the median over a few calls."""
    device, model, step = (
        session.device,
        session.workload.model,
        session.cycle.advancing(session.workload.eager),
    )
    names = {module: name for name, module in model.named_modules()}
    calls: list[Counter[str]] = []
    stack: list[str] = []
    last = 0.0

    def charge() -> None:
        nonlocal last
        device.synchronize()
        now = time.perf_counter()
        if stack:
            calls[-1][stack[-1]] += round(1e9 * (now - last))
        last = now

    def enter(module: nn.Module, *_: Any) -> None:
        charge()
        stack.append(names[module])

    def leave(*_: Any) -> None:
        charge()
        stack.pop()

    hooks = [m.register_forward_pre_hook(enter) for m in names]
    hooks += [m.register_forward_hook(leave) for m in names]
    for _ in range(_HOOKED_CALLS):
        calls.append(Counter())
        step()
    for hook in hooks:
        hook.remove()
    return {name: statistics.median(call[name] for call in calls) / 1e9 for name in calls[0]}
