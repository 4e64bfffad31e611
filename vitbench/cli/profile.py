"""`profile`: where a step spends its time, and why one case takes longer than another."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Exit, Option

from vitbench.cli import options
from vitbench.schema.errors import Failure, InputError

if TYPE_CHECKING:
    from vitbench.schema.case import Case
    from vitbench.schema.profile import Profile

_MOST_CASES = 12
_PROFILED_RUNTIMES = ("torch", "onnxruntime", "openvino")


def _check(cases: Sequence[Case]) -> None:
    if len(cases) > _MOST_CASES:
        raise InputError(f"This makes {len(cases):,} cases, and profile takes {_MOST_CASES}.")
    for case in cases:
        if case.batch_size == "max":
            raise InputError("profile takes a number as batch size.")
        if case.runtime not in _PROFILED_RUNTIMES:
            known = ", ".join(_PROFILED_RUNTIMES)
            raise InputError(f"profile reads {known}, and cannot see inside {case.runtime}.")


def _show_one(profile: Profile, folder: Path, depth: int) -> None:
    from vitbench.report import profile_pages, terminal

    for title, table in profile_pages.tables(profile, depth).items():
        terminal.show(table, title)
    for sentence in profile_pages.summary(profile):
        terminal.say(sentence)
    if profile.floor_seconds:
        terminal.say(f"Roofline: {folder / 'roofline.png'}")
    if profile.case.runtime == "torch":
        terminal.say(f"Trace for Perfetto: {folder / 'trace.json'}")
    else:
        terminal.say(f"Each node, with its kernel and precision: {folder / 'profile.json'}")


def _show_gaps(profiles: Sequence[Profile], folder: Path) -> None:
    from vitbench.report import gap_pages, profile_pages, terminal
    from vitbench.results import gaps

    found = gaps.between(profiles)
    for gap in found:
        terminal.say(gap_pages.answer(gap) + "\n")
    for gap in found:
        terminal.show(gap_pages.table(gap))
    for name, profile in zip(gaps.names(profiles), profiles, strict=True):
        if precisions := profile_pages.time_by_precision(profile):
            terminal.say(f"{name}: {precisions}")
        for warning in (text for text in profile.warnings if text not in profile.doubts):
            terminal.say(f"Note on {name}: {warning}.")
    terminal.say(f"Chart: {folder / 'gap.png'}\nEach case in full: {folder / 'profile.md'}")


@options.with_axes()
def profile(
    models: options.Models,
    resolution: options.Resolutions = None,
    arg: options.ModelArgs = None,
    depth: Annotated[int, Option(min=1, help="How deep a module may be and still be listed.")] = 2,
    seconds: Annotated[float, Option(help="The sampling budget for each latency.")] = 2,
    out: options.Out = None,
    **axes: Any,
) -> None:
    """Show where a model spends its time or, given several cases, why one takes longer."""
    from vitbench import store
    from vitbench.launch import profiling, sweeps
    from vitbench.report import gap_pages, profile_pages, terminal
    from vitbench.schema.profile import Profile

    timing = {"seconds": seconds, "skip_over_seconds": 1e6}
    keys = {"metrics": ["memory", "latency"], "timing": timing}
    loaded = options.suite_of_flags("profile", models, arg, resolutions=resolution, **keys, **axes)
    _check(loaded.plan.cases)
    if out:
        store.check_unused(out)
    with sweeps.opened(loaded) as sweep:
        _check(cases := sweep.plan.cases)  # a wildcard may have made more
        results = list(
            profiling.profiles(list(map(sweep.job, cases)), sweep.launcher, sweep.exports)
        )
        failed = [result for result in results if not isinstance(result, Profile)]
        measured = [result for result in results if isinstance(result, Profile)]
        if not measured:
            raise Failure(failed[0].status, failed[0].reason or "")
        made = (profiling.trace_file(sweep.exports, result.case.id) for result in measured)
        traces = {place: file for place, file in enumerate(made) if file.exists()}
        profiles = list(map(sweep.privacy().of, measured))
        folder = out or sweeps.new_folder("profile")
        if len(profiles) == 1:
            profile_pages.write(profiles[0], traces.get(0), folder, depth)
            _show_one(profiles[0], folder, depth)
        else:
            gap_pages.write(profiles, traces, folder, depth)
            _show_gaps(profiles, folder)
    for record in failed:
        terminal.warn(f"{record.case.describe()}: {record.outcome}. {record.reason}")
    if failed:
        raise Exit(1)
