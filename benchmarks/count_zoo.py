"""Counts a model of each timm and torchvision family, and explains where FlopCounterMode differs."""

from __future__ import annotations

import sys
import warnings
from collections import Counter
from collections.abc import Iterator

import timm
import torch
import torchvision
from torch.utils.flop_counter import FlopCounterMode

from vitbench.api.counting import source_of
from vitbench.counting import counts
from vitbench.counting.tracing import Trace
from vitbench.schema import errors
from vitbench.sources import Source
from vitbench.sources.user_code import without_data


def models() -> Iterator[tuple[str, int]]:
    """A small member of each family, with the side that it was made for."""
    for family in timm.list_modules():
        names = timm.list_models(module=family)
        small = [n for n in names if any(w in n for w in ("tiny", "small", "nano", "18", "b0"))]
        if names:
            name = (small or names)[0]
            config = timm.get_pretrained_cfg(name)
            yield f"timm:{name}", config.input_size[-1] if config else 224
    families = {
        torchvision.models.get_model_builder(name).__module__: name
        for name in reversed(torchvision.models.list_models(torchvision.models))
    }
    for name in sorted(families.values()):
        yield f"torchvision:{name}", 299 if name == "inception_v3" else 224


def difference(source: Source, side: int, ours: int) -> str | None:
    """None if the two agree; otherwise which operators account for the gap."""
    try:
        with without_data():
            model = source.build().model.eval()
        images = torch.empty(1, 3, side, side, device="meta")
        with FlopCounterMode(display=False) as theirs:
            model(images)
    except Exception as error:
        return f"FlopCounterMode cannot run it on meta ({errors.summary(error)[:70]})"
    if theirs.get_total_flops() == 2 * ours:
        return None
    trace = Trace(model)
    with counts.plain_kernels(), trace.watching([images]):
        model(images)
    gaps: Counter[str] = Counter()
    for work in trace.work:
        gaps[work.operator.replace("::", ".")] += work.macs
    gaps.subtract({str(op): flops // 2 for op, flops in theirs.get_flop_counts()["Global"].items()})
    explained = sum(gaps.values()) == ours - theirs.get_total_flops() // 2
    listing = ", ".join(f"{operator} {gap:+,}" for operator, gap in gaps.items() if gap)
    return f"we count {listing}" if explained else "UNEXPLAINED"


def main() -> int:
    warnings.simplefilter("ignore")
    tally: Counter[str] = Counter()
    for name, side in models():
        tally[name.partition(":")[0]] += 1
        try:
            found = counts.count(source := source_of(name, side, {})).counts
        except Exception as error:
            tally["crashed"] += 1
            print(f"{name}: CRASHED, {errors.summary(error)}")
            continue
        why = difference(source, side, found.macs)
        tally[
            "equal" if why is None else "unexplained" if why == "UNEXPLAINED" else "explained"
        ] += 1
        if why or found.uncounted:
            print(
                f"{name}: {found.macs:,} MACs; {why or 'equal'}; uncounted: {list(found.uncounted)}"
            )
    print(dict(tally))
    return tally["crashed"] + tally["unexplained"]


if __name__ == "__main__":
    sys.exit(main())
