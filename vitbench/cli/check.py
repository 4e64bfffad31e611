"""`check`."""

from __future__ import annotations

import os
from collections.abc import Callable, Mapping
from contextlib import ExitStack
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Exit, Option

from vitbench.cli import options
from vitbench.schema import words
from vitbench.schema.errors import InputError

if TYPE_CHECKING:
    from vitbench.check.outcomes import Result
    from vitbench.store import Run, RunInfo
    from vitbench.suite.loading import LoadedSuite

File = Annotated[Path | None, Option(dir_okay=False, help="Write this export to a file.")]
Threshold = Annotated[str | None, Option(help="The slowdown that counts. By default 3%.")]
Exact = Annotated[bool, Option("--exact", help="Compare counts and memory, and time nothing.")]


def refuse_an_idle_threshold(threshold: str | None, exact: bool) -> None:
    if threshold and exact:
        raise InputError("--threshold is a tolerance for latency, and --exact times nothing.")


def check(
    suite: options.SuiteName,
    against: Annotated[
        str | None,
        Option(metavar="GIT_REF", help="A commit, or main...HEAD for where the branch left main."),
    ] = None,
    baseline: Annotated[
        Path | None, Option(metavar="DIR", help="A stored run to compare with.")
    ] = None,
    update: Annotated[bool, Option("--update", help="Measure and replace the baseline.")] = False,
    device: options.Devices = None,
    threshold: Threshold = None,
    exact: Exact = False,
    fail_on_inconclusive: Annotated[
        bool, Option("--fail-on-inconclusive", help="Exit 1 if a verdict is inconclusive.")
    ] = False,
    markdown: File = None,
    junit: File = None,
    pytest_benchmark_json: File = None,
    github_benchmark_json: File = None,
    bencher_json: File = None,
) -> None:
    """Compare the working tree's models with a commit or a stored run.

    Exits 1 on a regression, and 2 if something could not be compared.
    """
    from vitbench.check import exports, summary, tolerances
    from vitbench.store import folders
    from vitbench.suite import loading

    if (against is None) == (baseline is None) or (update and baseline is None):
        raise InputError(
            "Give either --against GIT_REF, or --baseline DIR with or without --update."
        )
    flags = options.given(device=device, check=options.given(latency=threshold))
    refuse_an_idle_threshold(threshold, exact)
    for file in filter(
        None, [markdown, junit, pytest_benchmark_json, github_benchmark_json, bencher_json]
    ):
        folders.check_may_replace(file, Path(suite))
    try:
        loaded = loading.load(suite, flags)
        tolerances.refuse_unused(loaded.suite.check, loaded.plan, can_time=exact or not baseline)
        if against is not None:
            result, info = _against_commit(loaded, against, flags, exact)
        elif baseline is not None and update:
            _report_update(_updated(loaded, baseline, exact))
            return
        elif baseline is not None:
            result, info = _against_baseline(loaded, baseline, exact)
    except InputError as error:
        # A job's page must show the cause, and never what an earlier check left in these files.
        refusal = _refusal(against or str(baseline), error)
        if not update:
            _export(
                {
                    markdown: lambda: summary.markdown(refusal),
                    junit: lambda: exports.junit(refusal, False),
                }
            )
            _add_to_the_job_page(refusal)
        raise
    _show(result)
    _export(
        {
            markdown: lambda: summary.markdown(result),
            junit: lambda: exports.junit(result, fail_on_inconclusive),
            pytest_benchmark_json: lambda: exports.pytest_benchmark(result, info),
            github_benchmark_json: lambda: exports.github_action(result),
            bencher_json: lambda: exports.bencher(result),
        }
    )
    _add_to_the_job_page(result)
    raise Exit(result.exit_code(fail_on_inconclusive))


def _against_commit(
    loaded: LoadedSuite, ref: str, flags: Mapping[str, Any], exact: bool
) -> tuple[Result, RunInfo | None]:
    from vitbench.check import checkout, checks
    from vitbench.launch import recording, sweeps
    from vitbench.report import terminal

    assert loaded.file is not None
    root = checkout.repository(loaded.folder, Path.cwd())
    commit = checkout.commit_of(root, ref)
    with ExitStack() as stack:
        try:
            sweep = stack.enter_context(sweeps.opened(loaded))
        except InputError:
            if broken := checks.broken_imports(loaded, root, commit):
                return broken, None
            raise
        progress = stack.enter_context(terminal.progress_bar())
        result = checks.against_commit(sweep, loaded.file, root, commit, progress, flags, exact)
        return result, recording.describe(sweep, len(result.outcomes))


def _against_baseline(loaded: LoadedSuite, folder: Path, exact: bool) -> tuple[Result, RunInfo]:
    from vitbench import store
    from vitbench.check import baselines
    from vitbench.launch import recording, sweeps
    from vitbench.report import terminal

    if not folder.exists():
        raise InputError(f"There is no baseline at {folder}. Add --update to make it.")
    stored = store.read(folder)
    with sweeps.opened(loaded) as sweep, terminal.progress_bar() as progress:
        result = baselines.against_baseline(sweep, stored, progress, exact)
        return result, recording.describe(sweep, len(result.outcomes))


def _updated(loaded: LoadedSuite, folder: Path, exact: bool) -> Run:
    from vitbench.check import baselines
    from vitbench.launch import sweeps
    from vitbench.report import terminal

    with sweeps.opened(loaded) as sweep, terminal.progress_bar() as progress:
        return baselines.update_baseline(sweep, folder, progress, exact)


def _refusal(against: str, error: InputError) -> Result:
    from vitbench.check.outcomes import Outcome, Result
    from vitbench.results.changes import Change

    change = Change("case", "not compared", detail=str(error))
    return Result(against, [Outcome("the suite", [change])])


def _show(result: Result) -> None:
    from vitbench.check import summary
    from vitbench.report import terminal

    table = summary.table(result)
    if terminal.has_room_for(table):
        terminal.show(table)
    else:
        terminal.say("\n".join([*summary.sentences(result), ""]))
    if entries := summary.acceptance(result):
        for line in (summary.ACCEPT, "", *entries, ""):
            terminal.say(line)
    for outcome in result.outcomes:  # unwrapped, so that the remedy can be pasted
        for change in outcome.changes:
            if change.verdict == "not compared":
                terminal.warn(f"vitbench: {outcome.name}: {change.detail}")
    terminal.say(summary.headline(result))


def _export(wanted: Mapping[Path | None, Callable[[], str]]) -> None:
    from vitbench.store import files

    for file, text in wanted.items():
        if file is not None:
            files.write(file, text())


def _add_to_the_job_page(result: Result) -> None:
    from vitbench.check import summary

    if name := os.environ.get("GITHUB_STEP_SUMMARY"):
        with Path(name).open("a", encoding="utf-8", errors="replace") as page:
            page.write(f"{summary.markdown(result)}\n")


def _report_update(run: Run) -> None:
    from vitbench.report import terminal

    failed = [record for record in run.records if record.status == "error"]
    for record in failed:
        terminal.warn(f"{record.case.describe()}: {record.reason}")
    if failed:
        terminal.warn(f"vitbench: {run.folder} was left as it was.")
        raise Exit(1)
    terminal.say(f"The baseline in {run.folder} now has {words.counted(len(run.results), 'case')}.")
