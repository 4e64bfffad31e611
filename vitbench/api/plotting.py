"""From run folders to a paper's figure."""

from collections.abc import Sequence
from pathlib import Path

from vitbench.plots import drawing, paper
from vitbench.report import compared_runs
from vitbench.results import columns, entries, scores, selection
from vitbench.runs import store
from vitbench.schema.record import Record


def _gathered(folders: Sequence[Path], scores_file: Path | None) -> scores.Scored:
    found: list[Record] = []
    notices: list[str] = []
    for folder, name in zip(folders, compared_runs.names(folders), strict=True):
        run = store.read(folder)
        own = scores.of(run)
        notices += [f"{folder}: {notice}" for notice in (*run.notices(), *own.notices)]
        if len(folders) == 1:
            found += own.entries
        else:  # runs share no turns
            found += [entries.from_run(entry, name) for entry in own.entries]
    untold = [entries.with_settings(e, run="") for e in found]
    if len({(e.title, e.ran.size) for e in entries.with_variants(untold)}) == len(found):
        found = untold  # no case is in two runs, so the runs need no names
    if scores_file:
        found, more = scores.with_file(found, scores_file)
        notices += more
    return scores.Scored(scores.with_one_spelling(found), notices)


def plot(
    folders: Sequence[Path],
    axes: tuple[str, str, str | None],
    where: Sequence[str],
    options: paper.Options,
    scores_file: Path | None = None,
) -> drawing.Drawn:
    """`axes` names the columns for x, y and the markers' size."""
    every, notices = _gathered(folders, scores_file)
    chosen = entries.without_prefixes(selection.where(every, where))
    x, y = (columns.named(word, every) for word in axes[:2])
    size_by = columns.named(axes[2], every) if axes[2] else None
    drawn = drawing.draw(paper.chart(chosen, x, y, options, size_by))
    return drawn._replace(notices=[*notices, *drawn.notices])
