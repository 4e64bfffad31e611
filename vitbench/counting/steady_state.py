"""Whether a model's first call stands for the later ones, and what they cost if it does not."""

from collections.abc import Callable
from typing import NamedTuple

from vitbench.counting.tracing import Trace
from vitbench.schema.caveats import Caveat
from vitbench.subject import seeding
from vitbench.subject.subject import Inputs, Subject

# One more call that draws its path could take the same one by chance.
_CALLS_THAT_DRAW = 4


class Steady(NamedTuple):
    trace: Trace
    marks: tuple[Caveat, ...] = ()
    notes: tuple[str, ...] = ()


def _macs(trace: Trace, on_input: bool) -> int:
    return sum(work.macs for work in trace.work if work.on_input == on_input)


def traced(
    call: Callable[[Inputs], Trace], subject: Subject, device: str, is_brief: bool
) -> Steady:
    """Trace a call, and then later ones to compare it with.

    With `is_brief`, those are left out unless the first did work that it might keep.
    """
    inputs, generators = subject.inputs(1, device), seeding.state()
    first = call(inputs)
    drew = seeding.state() != generators
    if is_brief and not _macs(first, on_input=False):
        return Steady(first)
    if device != "meta":  # so that the next call is no repeat, whose answer may be cached
        call(subject.inputs(1, device).altered())
    later = [call(subject.inputs(1, device)) for _ in range(_CALLS_THAT_DRAW if drew else 1)]
    first.steered |= later[-1].steered
    if len(costs := {_macs(trace, on_input=True) for trace in (first, *later)}) > 1:
        cause = "it draws random numbers in eval mode" if drew else "it keeps state between calls"
        text = f"{cause}, and one image took from {min(costs):,} to {max(costs):,} MACs"
        return Steady(first, marks=(Caveat.of("unsteady_work", text),))
    if not (once := _macs(first, on_input=False) - _macs(later[-1], on_input=False)):
        return Steady(first)
    # Only the first call shows which weights the kept results were made of.
    first.work = later[-1].work
    return Steady(first, notes=(f"its first call does {once:,} more MACs, once",))
