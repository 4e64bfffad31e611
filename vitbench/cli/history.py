"""`history`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from vitbench.cli import options
from vitbench.cli.check import Exact, Threshold, refuse_an_idle_threshold

_OUT_HELP = "Where to write, and to resume from. By default, under ~/.cache/vitbench."


def history(
    suite: options.SuiteName,
    span: Annotated[str, Argument(metavar="A..B", help="Commits, such as HEAD~20..HEAD.")],
    out: Annotated[Path | None, Option("--out", "-o", help=_OUT_HELP)] = None,
    device: options.Devices = None,
    threshold: Threshold = None,
    exact: Exact = False,
) -> None:
    """Give each commit's exact figures, and find the commits where time stepped.

    Run it again to go on from where it stopped.
    """
    from vitbench.check import checkout, history_log, history_pages, tolerances
    from vitbench.check.history import trace
    from vitbench.launch import sweeps
    from vitbench.report import terminal
    from vitbench.suite import loading

    loaded = loading.load(
        suite, options.given(device=device, check=options.given(latency=threshold))
    )
    refuse_an_idle_threshold(threshold, exact)
    tolerances.refuse_unused(loaded.suite.check, loaded.plan, can_time=True)
    assert loaded.file is not None
    root = checkout.repository(loaded.folder, Path.cwd())
    commits = checkout.commits_in(root, span)
    with sweeps.opened(loaded) as sweep:
        folder = out or history_log.default_folder(sweep)
        with history_log.opened(folder, sweep, root) as log:
            with terminal.progress_bar() as progress:
                traced = trace(sweep, loaded.file, root, commits, log, progress, exact)
            page = history_pages.write(traced, folder)
    for course in traced.courses:
        terminal.show(history_pages.table(traced, course), course.name)
    terminal.say(history_pages.headline(traced), "bold")
    for where, lines in history_pages.findings(traced):
        terminal.say(where)
        for line in lines:
            terminal.say(f"  {line}")
    for remark in history_pages.remarks(traced):
        terminal.say(remark, "dim")
    terminal.say(f"The page, with its plots: {page}")
