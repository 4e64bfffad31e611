"""What `tune` found: what to ship, how much faster, at what loss, and why each other one lost."""

from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from vitbench.report.effect_words import times
from vitbench.report.notes import mark_notes
from vitbench.report.tables import Cell, Table, cells
from vitbench.results import flat, ranking, units
from vitbench.results.row import Row
from vitbench.schema import words
from vitbench.schema.metrics import Quantity
from vitbench.schema.tuning import Tuned

Records = Mapping[str, Row]


def speedup(row: Row, tuned: Tuned, rows: Records) -> Quantity | None:
    goal, eager = tuned.wish.goal, rows[tuned.eager]
    if goal not in row.figures or goal not in eager.figures:
        return None
    return ranking.speedup(row, eager, goal)


def base_name(tuned: Tuned, rows: Records) -> str:
    """Name what every speed-up is over. An .onnx file has no eager form."""
    way = rows[tuned.eager].case.way_of_running
    return "eager fp32" if way == "torch, fp32" else way


def _loss(tuned: Tuned, winner: Row, eager: Row) -> str:
    if winner.drop and winner.disagreement and eager.accuracy:
        return (
            f"Its top-1 drop is {units.points(winner.drop)} points on {winner.disagreement.images:,.0f} "
            f"images, from {eager.accuracy.top1.value:.1f}%. The budget is {tuned.wish.max_drop:g}."
        )
    error = f"{winner.fidelity.error:.1e}" if winner.fidelity else "not known"
    return f"Its output error is {error}. Accuracy was not measured: that takes --dataset."


def answer(tuned: Tuned, rows: Records, folder: Path = Path()) -> Iterator[str]:
    winner, eager, goal = rows[tuned.winner], rows[tuned.eager], tuned.wish.goal
    subject = f"{winner.name} at {winner.ran.size_text}"
    if tuned.has_no_answer:
        yield f"There is no answer yet for {subject}: the race ended before it was decided."
    elif winner is eager:
        yield f"Keep {subject} as it is: {eager.case.way_of_running}."
        yield "Nothing was shown to be both faster beyond noise and within the budget."
    else:
        ours, theirs = (units.with_unit(goal, row.figures[goal].value) for row in (winner, eager))
        hardware = f" on {winner.conditions.hardware}" if winner.conditions else ""
        base = base_name(tuned, rows)
        yield f"{'Ship' if tuned.shipment.code else 'Run'} {subject} as {winner.case.way_of_running}."
        yield f"It is {times(tuned.speedup)} as fast as {base}: {ours} against {theirs}{hardware}."
        yield _loss(tuned, winner, eager)
    if file := tuned.shipment.file:
        digest = next(h for name, h in tuned.shipment.sha256.items() if file.endswith(name))
        beside = (
            " Its weights are beside it, and SHA256SUMS has every hash."
            if len(tuned.shipment.sha256) > 1
            else ""
        )
        yield f"File: {(folder / file).as_posix()} (SHA-256 {digest[:16]}).{beside}"
    if how := tuned.shipment.preprocessing:
        yield f"Preprocessing: {how.describe()}."


def notices(tuned: Tuned) -> list[str]:
    texts = list(tuned.notices)
    if tuned.winner != tuned.eager and not tuned.timed_afresh:
        texts.append("The winner was not timed afresh, so being chosen may flatter its speed-up.")
    if tuned.shipment.doubt:
        texts.append(
            f"The lines of Python were not seen to give the winner's outputs. {tuned.shipment.doubt}"
        )
    if lacking := tuned.shipment.not_copied:
        texts.append(
            f"ship/ lacks {words.listed(lacking, 4)}, which the model reads, since no hidden file and "
            "none from outside the project is copied. Pass each as --weights or by --arg, and it is."
        )
    if not tuned.complete:
        texts.append("The race did not finish. Add --resume to the same command to go on with it.")
    return texts


def losers(tuned: Tuned, rows: Records) -> Table:
    """Tabulate the candidates that lost, the fastest first."""
    speedups = [(rows[id], speedup(rows[id], tuned, rows)) for id in tuned.fates]
    speedups.sort(key=lambda pair: -pair[1].value if pair[1] else 0)
    goal = tuned.wish.goal
    body = [
        [
            Cell(row.case.way_of_running),
            Cell(f"{ratio.value:.2f}×{row.dagger(goal)}", ratio.value) if ratio else Cell(),
            cells.figure_cell(row, "output_error"),
            Cell(tuned.fates[row.case.id]),
        ]
        for row, ratio in speedups
    ]
    notes = [
        *mark_notes((row for row, _ in speedups), goal),
        *(f"Not tried: {candidate}" for candidate in tuned.untried),
    ]
    header = [
        "Candidate",
        f"Speed-up over {base_name(tuned, rows)}",
        "Output error",
        "Why it lost",
    ]
    return Table(header, body, notes, about=[[row] for row, _ in speedups])


def row(tuned: Tuned, rows: Records, folder: Path) -> dict[str, Any]:
    """Return the winner's row, for `--json`."""
    value, low, high = tuned.speedup
    return flat.row(rows[tuned.winner]) | {
        "speedup": value,
        "speedup_low": low,
        "speedup_high": high,
        "timed_afresh": tuned.timed_afresh,
        "file": tuned.shipment.file and str(folder.resolve() / tuned.shipment.file),
        "sha256": tuned.shipment.sha256,
        "preprocessing": tuned.shipment.preprocessing and tuned.shipment.preprocessing.describe(),
        "code": tuned.shipment.code_for(folder),
        "complete": tuned.complete,
        "notices": notices(tuned),
        "not_tried": tuned.untried,
    }
