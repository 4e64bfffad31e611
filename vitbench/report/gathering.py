"""The rows of several runs, for one table or figure."""

from collections.abc import Callable, Hashable, Iterator, Sequence
from pathlib import Path

from vitbench import store
from vitbench.report import compared_runs
from vitbench.results import drops, matching, reading, scores
from vitbench.results.row import Row, grouped
from vitbench.results.variants import with_variants
from vitbench.schema.accuracy import Accuracy, Dataset


def _possible_references(runs: dict[str, store.Run]) -> Iterator[Row]:
    """Yield every case, since one may have been run only so that a drop could be taken from it."""
    for name, run in runs.items():
        yield from reading.every_row(run, name).values()


def _without_needless_runs(rows: list[Row], runs: dict[str, store.Run]) -> list[Row]:
    """Drop the runs' names, unless a case is in two of them, or a label stands for two models."""

    def model(row: Row) -> Hashable:
        sources = runs[row.key.run].info.sources
        digests = sources.get(row.case.model), sources.get(row.case.weights or "")
        return matching.by_recipe(row), digests

    untold = with_variants([row.with_settings(run="") for row in rows])
    are_distinct = len({(row.title, row.ran.size) for row in untold}) == len(rows)
    namesakes = grouped(rows, lambda row: row.name).values()
    return untold if are_distinct and all(len({*map(model, n)}) == 1 for n in namesakes) else rows


def _naming_unlike_datasets(rows: list[Row]) -> list[Row]:
    """Make the dataset a setting where runs differ in it, so that their scores are no rivals."""
    first_scored: dict[str, tuple[Accuracy, int | None]] = {}

    def name_of(row: Row, score: Accuracy, dataset: Dataset) -> str:
        for name, (earlier, limit) in first_scored.items():
            if limit == dataset.limit and score.is_of_the_same_images(earlier):
                return name
        name = f"on {dataset.limit:,} of {dataset.name}" if dataset.limit else f"on {dataset.name}"
        name += f" of {row.key.run}" if name in first_scored else ""
        first_scored[name] = score, dataset.limit
        return name

    with_names = [
        row.with_settings(dataset=name_of(row, row.accuracy, row.case.dataset))
        if row.accuracy and row.case.dataset
        else row
        for row in rows
    ]
    return with_names if len(first_scored) > 1 else rows


def rows_of(
    folders: Sequence[Path],
    scores_file: Path | None = None,
    relative_to: str | None = None,
    chosen: Callable[[store.Run, list[Row]], list[Row]] = lambda _, rows: rows,
    names_runs: bool = False,
) -> scores.Scored:
    """Return the runs' rows with their scores. `chosen` may pick among a run's rows, or change them.

    With `names_runs`, rows of several runs name theirs even where nothing else needs that.
    """
    distinct = list({folder.resolve(): folder for folder in folders}.values())
    runs = dict(zip(compared_runs.names(distinct), map(store.read, distinct), strict=True))
    gathered: list[Row] = []
    notices: list[str] = []
    already_said: set[str] = set()
    for name, run in runs.items():
        rows, more = scores.of(run, name=name)
        notices += [f"{run.folder}: {notice}" for notice in (*run.notices(), *more)]
        already_said.update(more)
        gathered += [row.among_other_runs() if len(runs) > 1 else row for row in chosen(run, rows)]
    if len(runs) > 1:
        gathered = _naming_unlike_datasets(gathered)
    if not (names_runs and len(runs) > 1):
        gathered = _without_needless_runs(gathered, runs)
    if scores_file:
        gathered, more = scores.with_file(gathered, scores_file)
        notices += [*more, *(n for n in scores.undirected(gathered) if n not in already_said)]
    gathered = scores.with_one_spelling(gathered)
    if len(references := dict.fromkeys(row.reference for row in gathered)) > 1:
        relative_to = relative_to or next(filter(None, references))  # one column has one meaning
    if relative_to:
        gathered = drops.from_reference(
            gathered, relative_to, [*gathered, *_possible_references(runs)]
        )
    return scores.Scored(gathered, notices)
