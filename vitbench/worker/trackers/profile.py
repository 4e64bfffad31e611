"""Time, MACs and memory by module and by kind, against the device's measured ceilings."""

import math
import statistics
import time
from collections import Counter, defaultdict
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import nn

from vitbench.counting.counts import plain_kernels
from vitbench.counting.operators import category_of_name
from vitbench.counting.origins import Work
from vitbench.counting.tracing import Trace
from vitbench.schema.costs import KINDS, lineage
from vitbench.schema.errors import Failure
from vitbench.schema.profile import OUTSIDE, Part, Profile, Share, coarse_kind
from vitbench.subject.subject import HALF
from vitbench.worker.trackers import Tracked, ceilings, node_times, operator_times
from vitbench.worker.trackers.operator_times import Operator

_HOOKED_CALLS = 5
_SHARE_OF_CALLS_KEPT = 0.65
_ONLY_ON_A_CPU = "Its profiler times launches on a GPU, and not kernels. Use --device cpu."
_NO_KERNELS = (
    "The profiler saw no kernel on this GPU, so it cannot say where the time goes. Under WSL or in "
    "a container, allow all users the GPU's performance counters. `vitbench bench` needs none."
)
_UPDATES = ("aten::_fused_adam", "aten::_fused_sgd", "aten::_amp_", "aten::_foreach_", "profiler::")
_PRODUCTS = ("linear", "matmul", "mm", "bmm", "addmm", "baddbmm", "einsum", "bilinear")


def _timed_kind(operator: str, product_kind: str) -> str:
    name = operator.removeprefix("aten::")
    if "attention" in name:
        return "attention"
    if "conv" in name:
        return "convolution"
    name = name.removesuffix("_backward").removesuffix("_backward_data")
    return (
        product_kind if name in _PRODUCTS else coarse_kind(category_of_name(name) or "elementwise")
    )


def _with_kinds(calls: list[list[Operator]], work: list[Work]) -> list[list[Operator]]:
    """Give each operator a kind. A product's is that of its module's largest in the trace."""
    by_macs = sorted((piece for piece in work if piece.kind in KINDS), key=lambda piece: piece.macs)
    product_kinds = {piece.module: coarse_kind(piece.kind) for piece in by_macs}

    def kind(operator: Operator) -> str:
        product_kind = product_kinds.get(operator.module, "other")
        return operator.kind or _timed_kind(operator.name, product_kind)

    return [[operator._replace(kind=kind(operator)) for operator in call] for call in calls]


def _parts(calls: list[list[Operator]]) -> tuple[Part, ...]:
    """Add up each call's operators, and leave out the calls that are least like the rest."""
    shares: dict[tuple[Any, ...], Any] = defaultdict(lambda: np.zeros(len(calls)))
    for number, call in enumerate(calls):
        for name, module, share, _, kind, kernel, precision in call:
            shares[module, kind, kernel and name, kernel, precision][number] += share
    table = np.array(list(shares.values()))
    oddness = abs(table - np.median(table, axis=1, keepdims=True)).sum(axis=0)
    kept = oddness.argsort()[: math.ceil(_SHARE_OF_CALLS_KEPT * len(calls))]
    return tuple(
        Part(
            module=module,
            kind=kind,
            node=node,
            kernel=kernel,
            precision=precision,
            shares=(row[kept].mean(),),
        )
        for (module, kind, node, kernel, precision), row in shares.items()
    )


def _totals(
    work: list[Work], one_call: list[Operator], parts: Iterable[Part], seconds: float
) -> dict[tuple[str, str], Any]:
    """Return totals for each module and kind: counts from the trace, and time from the profiler."""
    totals: dict[tuple[str, str], Any] = defaultdict(Counter)
    for piece in work:
        totals[piece.module, coarse_kind(piece.kind)].update(
            macs=piece.macs, bytes_moved=piece.bytes_moved, operators=1
        )
    for operator in one_call:
        if operator.allocated_bytes:
            totals[operator.module, str(operator.kind)]["allocated_bytes"] += (
                operator.allocated_bytes
            )
    for part in parts:
        module = "" if part.kind == OUTSIDE else part.module
        totals[module, part.kind]["seconds"] += part.share * seconds
        totals[module, part.kind]["operators"] += bool(part.node)
    return totals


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


def _in_torch(session: Tracked, trace_file: Path) -> tuple[list[list[Operator]], list[Work]]:
    workload, calls = session.workload, operator_times.of_step(session, trace_file)
    if (
        not any(operator.share and operator.kind != OUTSIDE for operator in calls[0])
        and not session.device.is_host
    ):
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
    return _with_kinds(calls, work), work


def _ceilings(session: Tracked) -> tuple[float, float, float]:
    device, dtype = session.device, HALF.get(session.record.case.precision, torch.float32)
    launch_seconds = ceilings.seconds_per_launch(device)
    return (
        ceilings.macs_per_second(device, dtype),
        ceilings.bytes_per_second(device),
        launch_seconds,
    )


def profile(session: Tracked, trace_file: Path, with_ceilings: bool = True) -> Profile:
    """Profile a session whose record has its latency."""
    served, record = session.workload.served, session.record
    assert record.latency
    if served and not served.profiled:
        raise Failure("unsupported", _ONLY_ON_A_CPU)
    # A GPU's profiler slows every launch after it, so the ceilings come first.
    rates = _ceilings(session) if with_ceilings and not served else None
    profiled, work = node_times.of_step(session) if served else _in_torch(session, trace_file)
    parts, calls = _parts(profiled), session.cycle.calls
    by_kind: dict[str, Counter[str]] = defaultdict(Counter)
    in_order = (name for name, _ in session.workload.model.named_modules())
    by_module = defaultdict(Counter, {name: Counter[str]() for name in in_order})
    totals = _totals(work, profiled[-1], parts, calls * record.latency.centre_s)
    for (module, kind), share in totals.items():
        for total in (by_kind[kind], *(by_module[name] for name in lineage(module))):
            total.update(share)
    uncounted = {piece.operator for piece in work if piece.kind == "uncounted"}
    least = floors(work, *rates) if rates else {}
    return Profile(
        case=record.ran,
        asked=record.case.size_and_settings,
        hardware=session.device.hardware,
        latency=record.latency,
        peak_memory_bytes=record.memory.peak_bytes if record.memory else None,
        uncounted=tuple(sorted(uncounted)),
        warnings=(
            *record.warnings(),
            *(record.counts.notes if record.ran != record.case and record.counts else ()),
        ),
        doubts=tuple(record.doubts("latency")),
        parts=parts,
        by_kind={kind: _for_one_call(share, calls) for kind, share in by_kind.items()},
        by_module={name: _for_one_call(share, calls) for name, share in by_module.items() if share},
        ceiling_flops=2 * rates[0] if rates else 0,
        ceiling_bytes_per_second=rates[1] if rates else 0,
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
