"""A case's name as users' `accept` lines and charting services hold it. It must never change."""

from vitbench.schema.axes import AXES, DEFAULTS
from vitbench.schema.case import Case

_ALWAYS = {
    "device": "{device}",
    "batch_size": "batch {batch_size}",
    "precision": "{precision} {cast}",
    "mode": "{mode}",
}
_IF_SET = {
    "runtime": "{runtime}",
    "cast": "",
    "attention": "{attention}",
    "fuse": "fused",
    "channels_last": "channels-last",
    "compile": "compiled",
    "cuda_graphs": "CUDA graphs",
    "threads": "{threads} threads",
}


def stable(case: Case) -> str:
    values = {axis: getattr(case, axis) or "" for axis in AXES}
    later = {axis: f"{axis} {{{axis}}}" for axis in AXES if axis not in _ALWAYS | _IF_SET}
    used = [
        text for axis, text in (_IF_SET | later).items() if getattr(case, axis) != DEFAULTS[axis]
    ]
    size = f"{case.height} tokens" if case.kind == "attention" else f"{case.height}x{case.width}"
    parts = [text.format_map(values).strip() for text in (*_ALWAYS.values(), *used)]
    if case.estimate_for and case.estimate_for.apart:
        parts.append(f"estimated for {case.estimate_for.gpu}")
    return ", ".join(filter(None, [f"{case.label} at {size}", *parts]))
