"""Each candidate of a tuning: its speed-up against what it loses."""

from collections.abc import Mapping

from vitbench.report.plots.chart import Chart, Curve, Dot, Panel, Scale
from vitbench.results.row import Row, grouped
from vitbench.schema.tuning import Tuned
from vitbench.tune import answer_words


def chart(tuned: Tuned, rows: Mapping[str, Row]) -> Chart | None:
    """Chart speed against the drop if two were scored, and else against output error."""
    by_drop = sum(row.drop is not None for row in rows.values()) > 1
    loss, goal = "top1_drop" if by_drop else "output_error", tuned.wish.goal
    dots = {
        id: Dot(
            ratio,
            row.figures[loss],
            marked=bool(row.marked(goal, loss)),
            label=row.case.way_of_running + (" (winner)" if id == tuned.winner else ""),
            rank=int(id != tuned.winner),
            row=row,
        )
        for id, row in rows.items()
        if (ratio := answer_words.speedup(row, tuned, rows))
        and loss in row.figures
        and (by_drop or row.figures[loss].value)
    }
    if not dots:
        return None
    by_runtime = grouped((rows[id] for id in dots), lambda row: row.case.runtime)
    traces = [
        Curve(name, name, [dots[r.case.id] for r in runtime_rows], line="none")
        for name, runtime_rows in by_runtime.items()
    ]
    up = (
        Scale("Top-1 drop (points)", margin=0.1)
        if by_drop
        else Scale("Output error", "log", margin=0.1)
    )
    limit = tuned.wish.max_drop if by_drop else tuned.wish.max_error
    speeds = [end for dot in dots.values() for end in dot.x]
    budget = [[(min(speeds), limit), (max(speeds), limit)]] if limit else []
    panel = Panel(
        rows[tuned.winner].name,
        Scale(f"Speed-up over {answer_words.base_name(tuned, rows)}", margin=0.1),
        up,
        traces,
        fronts=budget,
        front_name="Budget",
    )
    caption = "Speed against what it costs. Bars are 95% intervals."
    caption += " The grey band is the budget." if budget else ""
    caption += " Candidates that were too slow to win were not scored." if by_drop else ""
    return Chart("tuning", caption, [panel], "print", (5, 3.2), has_keys=False)
