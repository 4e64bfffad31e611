"""`check`."""

from __future__ import annotations

import os
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Exit, Option

from vitbench.cli import options
from vitbench.schema.errors import InputError

if TYPE_CHECKING:
    from vitbench.runs.store import Run

File = Annotated[Path | None, Option(dir_okay=False, help="Write this export to a file.")]


def check(
    suite: options.SuiteName,
    against: Annotated[
        str | None, Option(metavar="GIT_REF", help="A commit to compare with.")
    ] = None,
    baseline: Annotated[
        Path | None, Option(metavar="DIR", help="A stored run to compare with.")
    ] = None,
    update: Annotated[bool, Option("--update", help="Measure and replace the baseline.")] = False,
    device: options.Devices = None,
    threshold: Annotated[
        str | None, Option(help="The slowdown that counts. By default 3%.")
    ] = None,
    fail_on_inconclusive: Annotated[bool, Option("--fail-on-inconclusive")] = False,
    markdown: File = None,
    junit: File = None,
    pytest_benchmark_json: File = None,
    github_benchmark_json: File = None,
    bencher_json: File = None,
) -> None:
    """Compare the working tree's models with a commit or a stored run. Exits 1 on a regression."""
    from vitbench.gate import checkout, checks, exports
    from vitbench.launch import sweeps
    from vitbench.report import terminal
    from vitbench.runs import store
    from vitbench.suite import loading

    if (against is None) == (baseline is None) or (update and baseline is None):
        raise InputError(
            "Give either --against GIT_REF, or --baseline DIR with or without --update."
        )
    loaded = loading.load(
        suite, options.given(device=device, check=options.given(latency=threshold))
    )
    assert loaded.file is not None
    if against is not None:
        root = checkout.repository(loaded.folder, Path.cwd())
        commit = checkout.commit_of(root, against)
    elif baseline is not None and not update:
        if not baseline.exists():
            raise InputError(f"There is no baseline at {baseline}. Add --update to make it.")
        stored = store.read(baseline)
    with sweeps.opened(loaded) as sweep, terminal.progress_bar() as progress:
        if baseline is not None and update:
            _report_update(checks.update_baseline(sweep, baseline, progress))
            return
        if against is None:
            result = checks.against_baseline(sweep, stored, progress)
        else:
            result = checks.against_commit(sweep, loaded.file, root, commit, progress)
        info = sweeps.describe(sweep, len(result.outcomes))
    terminal.show(exports.table(result))
    terminal.say(exports.headline(result))
    wanted = {
        markdown: lambda: exports.markdown(result),
        junit: lambda: exports.junit(result, fail_on_inconclusive),
        pytest_benchmark_json: lambda: exports.pytest_benchmark(result, info),
        github_benchmark_json: lambda: exports.github_action(result),
        bencher_json: lambda: exports.bencher(result),
    }
    for file, text in wanted.items():
        if file is not None:
            file.parent.mkdir(parents=True, exist_ok=True)
            file.write_text(text(), encoding="utf-8")
    if summary := os.environ.get("GITHUB_STEP_SUMMARY"):
        with Path(summary).open("a", encoding="utf-8") as page:
            page.write(f"{exports.markdown(result)}\n")
    if result.fails(fail_on_inconclusive):
        raise Exit(1)


def _report_update(run: Run) -> None:
    from vitbench.report import terminal

    failed = [record for record in run.records if record.status == "error"]
    for record in failed:
        terminal.warn(f"{record.case.describe()}: {record.reason}")
    if failed:
        terminal.warn(f"vitbench: {run.folder} was left as it was.")
        raise Exit(1)
    terminal.say(f"The baseline in {run.folder} now has {len(run.results)} cases.")
