"""The table and the figure that go into a paper."""

import itertools
import re

import pytest
from helpers import AWKWARD, made_up, stored_run
from papers import MODELS, costed, needs, output_of, paper_run, text_of

import vitbench
from vitbench import InputError
from vitbench.report.plots import style
from vitbench.report.tables import latex, paper_table
from vitbench.results import columns, pareto, scores, selection
from vitbench.schema.caveats import Caveat
from vitbench.schema.metrics import METRICS


def entries_of(*arguments, **keys):
    return scores.of(paper_run(*arguments, **keys)).rows


def column(table, heading):
    cells = (row[table.full_header.index(heading)] for row in table.body)
    return [f"*{cell.signed}" if cell.look == "best" else cell.signed for cell in cells]


def eventful(case):
    if (case.label, case.height) == ("Base-L", 448):
        return costed(case, status="oom", reason="No room.")
    marks = [Caveat(text="it prunes tokens", metrics=("macs",))] if case.label == "Net-T" else []
    return costed(case, marks=marks)


def test_rows_follow_groups_and_the_best_is_bold_with_its_ties(tmp_path):
    table = paper_table.table(entries_of(tmp_path), ["macs", "latency", "top1"])
    assert column(table, "Model") == ["Net-T", "Net-S", "Net-B", "Base-S", "Base-L"]
    assert table.sections == {0: "Ours", 3: "Base"}
    assert column(table, "MACs (G)") == ["*0.60", "1.80", "3.40", "1.80", "4.10"]
    assert column(table, "Latency (ms)") == ["*10.0", "20.0", "40.0", "*10.1", "60.0"]
    assert column(table, "top1 (supplied)") == ["74.60", "79.30", "*81.25", "71.50", "80.40"]
    stated = ("224×224", "Test CPU", "batch 1", "fp32", "2 threads", "supplied by us")
    assert all(words in table.caption for words in stated)


def test_a_column_for_each_size_with_marks_and_gaps_as_footnotes(tmp_path):
    found = entries_of(tmp_path, eventful, resolutions=[224, 448])
    table = paper_table.table(found, ["top1", "macs", "latency"], by_size=True)
    assert column(table, "MACs (G), 224×224") == ["0.60†", "*1.80", "3.40", "*1.80", "4.10"]
    assert column(table, "Latency (ms), 448×448")[-1] == "–§"
    assert table.notes == ["† Not compared: it prunes tokens.", "§ No figure: out of memory."]
    assert len(table.header) == 6 and "only beside the size and precision" in table.caption


def test_small_models_get_a_smaller_unit_and_the_digits_that_show_the_best(tmp_path):
    macs = {"timm:a": 40_010_000, "timm:b": 40_040_000}
    run = stored_run(tmp_path, lambda case: made_up(case, macs=macs[case.model]), models=list(macs))
    table = paper_table.table(scores.of(run).rows, ["macs"])
    assert (column(table, "Model"), column(table, "MACs (M)")) == (["a", "b"], ["*40.01", "40.04"])


def test_an_estimate_has_its_own_look_and_is_never_best(tmp_path, monkeypatch):
    monkeypatch.setitem(METRICS, "guess", METRICS["throughput"]._replace(kind="estimated"))
    table = paper_table.table(entries_of(tmp_path), ["guess"])
    assert {(row[1].look, row[1].text[0]) for row in table.body} == {("estimate", "~")}
    assert "not a measurement" in table.caption and r"$\sim$\textit{" in latex.tabular(table)
    lines = vitbench.plot(tmp_path, "guess", "top1", front=False, labels=False).axes[0].lines
    assert {line.get_fillstyle() for line in lines} == {"none"}
    assert {line.get_linestyle() for line in lines} == {"--", "None"}


@needs("pdflatex", "pdftotext")
def test_the_latex_compiles_within_its_margins_and_loses_no_row(tmp_path):
    labels = [AWKWARD, r"[a]--b \bad{ ~^#", "α-Net*", *(f"row{i}x" for i in range(60))]
    models = [{"name": "deit_tiny", "label": label, "group": "R&D"} for label in labels]
    stored_run(tmp_path / "long", models=models)
    found = entries_of(tmp_path / "wide", eventful, resolutions=[224, 448, 672])
    output_of("report", tmp_path / "long", "--table", "latex", "--out", tmp_path / "long.tex")
    wide = ["--by-size", "--relative-to", "Net-S", "--columns", "macs,latency,top1"]
    output_of("report", tmp_path / "wide", *wide, "--out", tmp_path / "wide.tex")
    (tmp_path / "bare.tex").write_text(latex.tabular(paper_table.table(found[:4], ["macs"])))
    (tmp_path / "paper.tex").write_text(
        r"\documentclass[twocolumn]{article}\usepackage{booktabs,graphicx}\begin{document}Text."
        r"\input{wide}\input{long}\begin{table*}\input{bare}\end{table*}\end{document}"
    )
    log = text_of("pdflatex", "-halt-on-error", "paper.tex", cwd=tmp_path)
    assert not re.search("Overfull|Float too large", log), log
    printed = text_of("pdftotext", "-layout", tmp_path / "paper.pdf", "-")
    assert len(re.findall(r"row\d+x", printed)) == 60
    assert all(text in printed for text in ("<b>R&D", "[a]--b", "it prunes tokens", "Test CPU"))


def test_the_front_keeps_what_only_noise_beats_and_no_marked_case(tmp_path):
    def front(found, cost):
        (members,) = pareto.of(found, columns.named(cost, found), columns.named("top1", found))
        return [entry.name for entry in members]

    found = entries_of(tmp_path, eventful)
    assert front(found, "latency") == ["Net-T", "Base-S", "Net-S", "Net-B"]
    assert front(found, "macs") == ["Net-S", "Net-B"]


def test_where(tmp_path):
    found = entries_of(tmp_path, eventful, resolutions=[224, 448])

    def names(*conditions):
        return [entry.name for entry in selection.where(found, ["size=224px", *conditions])]

    assert names("group!=ours") == names("model=base*") == ["Base-S", "Base-L"]
    assert names("macs<2", "top1>=72") == ["Net-S"]  # Net-T's MACs are marked
    for wrong, message in (("grup=a", "Did you mean group"), ("size=300", "224x224 and 448x448")):
        with pytest.raises(InputError, match=message):
            names(wrong)


def assert_names_are_apart(figure):
    with style.drawing():
        figure.draw_without_rendering()
    (axes,) = figure.axes
    boxes = [text.get_window_extent() for text in axes.texts]
    assert not any(a.overlaps(b) for a, b in itertools.combinations(boxes, 2))
    assert all(axes.bbox.contains(*box.min) and axes.bbox.contains(*box.max) for box in boxes)


@needs("pdffonts", "pdfinfo")
def test_the_figure_has_a_line_for_each_group_a_columns_width_and_real_fonts(tmp_path):
    paper_run(tmp_path / "run")
    figure = vitbench.plot(tmp_path / "run", "latency", "top1", size_by="macs", log="x")
    (axes,) = figure.axes
    joined = [
        line for line in axes.lines if line.get_linewidth() == 1.1 and len(line.get_xdata()) > 1
    ]
    assert [list(line.get_ydata()) for line in joined] == [[74.6, 79.3, 81.25], [71.5, 80.4]]
    markers = [line for line in axes.lines if len(line.get_xdata()) == 1]
    assert len({line.get_marker() for line in markers}) == 2
    assert (markers[1].get_markersize() / markers[0].get_markersize()) ** 2 == pytest.approx(3)
    assert (axes.get_xscale(), axes.get_ylabel()) == ("log", "top1 (supplied)")
    assert {text.get_text() for text in axes.texts} == set(MODELS)
    assert_names_are_apart(figure)
    figure.savefig(tmp_path / "own.pdf")
    fonts = text_of("pdffonts", tmp_path / "own.pdf")
    assert "TrueType" in fonts and "Type 3" not in fonts
    assert re.search(r"Page size: +234 x", text_of("pdfinfo", tmp_path / "own.pdf"))


def test_a_plot_says_what_it_leaves_out_and_never_joins_unlike_hardware(tmp_path):
    paper_run(tmp_path / "a", eventful, resolutions=448)
    paper_run(tmp_path / "b", lambda case: costed(case, hardware="Other"), resolutions=448)
    with pytest.warns(UserWarning, match=r"no latency \(out of memory\): Base-L"):
        figure = vitbench.plot([tmp_path / "a", tmp_path / "b"], "latency", "top1", labels=False)
    assert [text.get_text() for text in figure.legends[0].texts] == [
        *("Ours, Test CPU", "Base, Test CPU", "Ours, Other", "Base, Other", "Pareto front")
    ]
    with pytest.raises(InputError, match="Did you mean top1"):
        vitbench.plot(tmp_path / "a", "macs", "top5")
    with pytest.raises(InputError, match="nothing to plot"):
        vitbench.plot(tmp_path / "a", "energy", "top1")


def test_a_crowd_keeps_every_point_and_names_its_extremes(tmp_path):
    models = [{"name": f"timm:net{i}", "scores": {"top1": 60 + i * 37 % 23}} for i in range(200)]
    stored_run(tmp_path, lambda c: made_up(c, macs=10**8 * (1 + int(c.model[8:]))), models=models)
    with pytest.warns(UserWarning, match="points had no room for a name"):
        figure = vitbench.plot(tmp_path, "macs", "top1", width=2, log="x")
    assert [len(line.get_xdata()) for line in figure.axes[0].lines if line.get_marker() == "p"] == [
        200
    ]
    assert "net0" in {text.get_text() for text in figure.axes[0].texts}
    assert_names_are_apart(figure)


def test_a_bound_that_could_be_in_either_unit_is_refused(tmp_path):
    def small(case):
        return made_up(case, macs=10**6 * len(case.label))

    entries = entries_of(tmp_path, small)
    assert {entry.name for entry in selection.where(entries, ["macs>0.0055"])} == {
        "Base-S",
        "Base-L",
    }
    with pytest.raises(InputError, match=r"For 5.5 in MACs \(M\), write 0.0055"):
        selection.where(entries, ["macs>5.5"])


def test_a_notebook_shows_the_figure_without_pyplot(tmp_path):
    paper_run(tmp_path)
    image, shown = vitbench.plot(tmp_path, "macs", "top1")._repr_png_()
    assert image.startswith(b"\x89PNG") and int.from_bytes(image[16:20]) == pytest.approx(
        2 * shown["width"], abs=2
    )


def test_a_figure_and_a_table_give_a_small_model_the_same_unit(tmp_path):
    found = entries_of(tmp_path, lambda case: made_up(case, macs=10**6 * len(case.label)))
    (axes,) = vitbench.plot(tmp_path, "macs", "top1", labels=False).axes
    assert axes.get_xlabel() == paper_table.table(found, ["macs"]).header[1] == "MACs (M)"
    assert set(axes.lines[1].get_xdata()) == {5}
