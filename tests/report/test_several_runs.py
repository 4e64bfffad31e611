"""One table of several runs."""

import pytest
from helpers import answers, made_up, stored_run
from papers import output_of

from vitbench.report import gathering
from vitbench.report.tables import efficiency
from vitbench.results import scores
from vitbench.schema.turns import Paired

MILLISECONDS = {"deit_tiny": 10, "deit_small": 11, "swin_tiny": 12}


def in_turns(case):
    """Rounds that agree, under one yardstick, with the wide interval that a time has."""
    seconds = MILLISECONDS[case.model] / 1e3
    record = made_up(case, macs=int(seconds * 1e11), ms=1e3 * seconds, spread=0.3)
    link = {"yardstick": "same", "yardstick_s": 0.01, "round_s": dict.fromkeys(range(4), seconds)}
    paired = record.latency.model_copy(update={"paired": Paired(group="same", **link)})
    return record.but(latency=paired, throughput=None)


@pytest.fixture
def runs(tmp_path):
    models = {"a": ["deit_tiny", "deit_small"], "b": ["swin_tiny"]}
    return [stored_run(tmp_path / n, in_turns, models=m).folder for n, m in models.items()]


def lines(*arguments):
    text = output_of("report", *arguments)
    return {line.split()[1]: line for line in text.splitlines() if line.startswith("| ")}, text


def test_counts_are_ranked_across_runs_and_times_are_not(runs):
    rows, text = lines(*runs, "--columns", "macs,latency")
    assert rows["deit_tiny"] == "| deit_tiny | **1.00** | 10.0 |" and "swin_tiny" in rows
    assert "not ranked across them" in text
    assert "**10.0**" in lines(runs[0], runs[0], "--columns", "latency")[1]
    assert "fastest" not in output_of("report", *runs, "--table", "csv")


def test_a_ratio_is_tight_only_within_a_run(runs):
    rows, _ = lines(*runs, "--columns", "latency", "--relative-to", "deit_tiny")
    assert "tied" not in rows["deit_small"] and "tied" in rows["swin_tiny"]


def test_a_case_in_two_runs_has_a_row_for_each(runs, tmp_path):
    again = stored_run(tmp_path / "c", in_turns, models="swin_tiny").folder
    _, text = lines(runs[1], again)
    assert "| swin_tiny | b |" in text and "| swin_tiny | c |" in text


@pytest.mark.parametrize("differing", ["digest", "checksums"])
def test_scores_on_other_images_are_no_rivals(tmp_path, differing):
    def scored(name, model, ranks):
        def make(case):
            return made_up(case, accuracy=answers(ranks).model_copy(update={differing: name * 800}))

        return stored_run(tmp_path / name, make, models=model, dataset="val").folder

    runs = scored("a", "deit_tiny", "10" * 200), scored("b", "swin_tiny", "1" * 400)
    rows, text = lines(*runs, "--columns", "top1")
    assert "**" not in text and "on val of b" in rows["swin_tiny"]


def test_the_fastest_is_said_to_be_among_the_sure_times_if_one_is_marked(tmp_path):
    def make(case):
        return in_turns(case).but(cpu_contended=case.model == "deit_tiny")

    rows = scores.of(stored_run(tmp_path, make, models=list(MILLISECONDS))).rows
    notes = " ".join(efficiency.table(rows, form="brief").notes)
    assert "Of the times with no †, the fastest is deit_small" in notes


def test_a_csv_file_names_each_rows_run(runs):
    heading, *_, last = output_of("report", *runs, "--table", "csv").splitlines()
    assert dict(zip(heading.split(","), last.split(","), strict=True))["Settings"] == "b"


def test_one_label_for_two_models_is_not_one_row(tmp_path):
    runs = [
        stored_run(tmp_path / run, models={"name": name, "label": "Ours"}, resolutions=size).folder
        for run, name, size in (("a", "deit_tiny", 224), ("b", "deit_small", 448))
    ]
    assert lines(*runs, "--by-size", "--columns", "macs")[1].count("| Ours") == 2


@pytest.mark.parametrize("second", ["swin_tiny", None])
def test_every_drop_is_from_one_reference(tmp_path, second):
    right = {"deit_tiny": 60, "deit_small": 70, "swin_tiny": 90}

    def make(case):
        score = right[case.model]
        return made_up(case, accuracy=answers("1" * score + "0" * (100 - score)))

    first = stored_run(
        tmp_path / "a",
        make,
        models=["deit_tiny", "deit_small"],
        dataset="x",
        reference="deit_small",
    )
    other = stored_run(tmp_path / "b", make, models="swin_tiny", dataset="x", reference=second)
    rows = gathering.rows_of([first.folder, other.folder]).rows
    assert [row.drop.value for row in rows] == pytest.approx([10, 0, -20])
