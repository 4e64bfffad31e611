"""What the terminal shows, and how the command starts and ends."""

import importlib.metadata
import os
import shlex
import signal
import subprocess
import sys
from types import SimpleNamespace

import pytest
from helpers import COMMAND, cli, made_up, stored_run, suite_of
from papers import costed, output_of, paper_run
from replay import MadeUpSeats

from vitbench.check import summary
from vitbench.check.outcomes import Outcome, Result
from vitbench.launch.progress import Progress
from vitbench.report.plots import comparisons
from vitbench.report.tables import Cell, Table, text_tables
from vitbench.results.changes import Change
from vitbench.schema.caveats import Caveat
from vitbench.schema.metrics import Quantity
from vitbench.schema.release import VERSION
from vitbench.schema.turns import Footprint
from vitbench.store import files, journal
from vitbench.timing import rounds


@pytest.mark.parametrize("name", ["short", "a name of (several) words", "x" * 50, "y" * 75])
def test_a_table_fits_80_columns_and_cuts_nothing(name):
    figures = [Cell(f"{10**10 + i:,} ±3%", i) for i in range(9)]
    table = Table(["Model", *(f"Figure {i} (ms)" for i in range(9))], [[Cell(name), *figures]])
    lines = text_tables.lines(table, 80)
    assert max(map(len, lines)) <= 80
    assert all(any(cell.text in line for line in lines) for cell in table.body[0])


def test_a_long_name_gets_a_line_of_its_own():
    name = "net.py:build at 64x64, cpu, batch 1, fp32, inference"
    rows = [[Cell(first), *map(Cell, ["a" * 22, "b" * 22, "c" * 22])] for first in (name, "")]
    *_, title, first, second = text_tables.lines(Table(["Case", "A", "B", "C"], rows), 80)
    assert title == name and first == second == f"  {'a' * 22}  {'b' * 22}  {'c' * 22}"


def test_a_report_ends_with_commands_that_work(tmp_path, monkeypatch):
    monkeypatch.setenv("COLUMNS", "80")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(comparisons, "of_rows", lambda *_: [])
    paper_run(tmp_path / "my run; $x", threads=1)
    said = output_of("report", "my run; $x")
    assert max(map(len, said.splitlines())) <= 80 and "1 threads" not in said
    commands = [
        line for line in said.replace("\\\n", "").splitlines() if line.startswith("  vitbench")
    ]
    table, figure = (output_of(*shlex.split(command)[1:]) for command in commands)
    assert r"\begin{tabular}" in table and "Figure: figure.pdf" in figure
    assert (tmp_path / "figure.pdf").read_bytes().startswith(b"%PDF")


def test_the_time_left_is_steady_though_half_the_sizes_are_skipped(tmp_path):
    timing = {"seconds": 5, "skip_over_seconds": 6}
    models = [f"timm:{letter}" for letter in "abcdef"]
    loaded = suite_of(models=models, resolutions=[100, 200, 800, 1600], timing=timing)
    cases = {case.id: case for case in sorted(loaded.plan.cases, key=lambda case: case.pixels)}
    seats, shown = MadeUpSeats(lambda id: [cases[id].pixels * 5e-6], 0.5), []
    progress = Progress(
        SimpleNamespace(suite=loaded.suite, plan=loaded.plan, executor="local"),
        tmp_path,
        lambda done, total, text, left: shown.append((seats.now, left)),
        seats.clock,
    )
    progress.recorded(0, len(cases), None)
    timed = [id for id, case in cases.items() if case.height < 800]
    for id, case in cases.items():
        seconds = case.pixels * 5e-6 * (id in timed)
        seats.now += 0.5 + 3 * seconds
        if id in timed:
            room = Footprint(host_bytes=0, call_seconds=seconds)
            progress.working(journal.SetUp(lane="cpu", record=made_up(case), footprint=room))
        else:
            progress.recorded(0, len(cases), made_up(case, status="skipped"))
    for each in rounds.run(timed, seats, loaded.suite.timing, lambda ids: [[ids]], (), seats.clock):
        progress.working(journal.Played(group="", round=each))
    ends = [now + left for now, left in shown if left]
    assert len(ends) > 20 and ends == pytest.approx([seats.now] * len(ends), rel=0.15)


def test_a_run_of_many_sizes_is_one_screen_with_models_down_and_sizes_across(tmp_path, monkeypatch):
    def make(case):
        return made_up(
            case, **{"status": "skipped", "reason": "Slow."} if case.height > 500 else {}
        )

    monkeypatch.setenv("COLUMNS", "80")
    monkeypatch.setattr(comparisons, "of_rows", lambda *_: [])
    models = [f"timm:{letter}" for letter in "abcdefgh"]
    stored_run(tmp_path, make, models=models, resolutions=[224, 448, 672, 896])
    lines = [line.split() for line in output_of("report", tmp_path).splitlines()]
    assert lines[0] == ["MACs", "(G)", "224", "448", "672", "896"] and len(lines) <= 40
    assert lines[11:14:2] == [["Latency", "(ms)", "224", "448"], ["timm:a", "3.01", "12.0"]]


def test_a_full_disk_leaves_the_old_file_whole(tmp_path):
    (tmp_path / "results.csv").write_text("old")
    with (
        pytest.raises(OSError, match=r"results\.csv"),
        files.replacing(tmp_path / "results.csv") as draft,
    ):
        draft.write_text("ne")
        raise OSError(28, "No space left on device")
    assert {file.name: file.read_text() for file in tmp_path.iterdir()} == {"results.csv": "old"}


def test_a_terminal_that_is_not_utf8(tmp_path):
    paper_run(tmp_path, lambda case: costed(case, marks=[Caveat(text="模型", metrics=("macs",))]))
    latin = os.environ | {"PYTHONIOENCODING": "latin-1"}
    done = cli("report", tmp_path, "--table", "markdown", env=latin, encoding="latin-1")
    assert done.returncode == 0 and "0.60!" in done.stdout and r"\u6a21" in done.stdout


def test_a_closed_output_gives_no_traceback():
    closed = subprocess.run(
        [*COMMAND, "list"], stderr=subprocess.PIPE, preexec_fn=lambda: os.close(1)
    )
    reader, writer = os.pipe()
    os.close(reader)
    broken = subprocess.run([*COMMAND, "list"], stderr=subprocess.PIPE, stdout=writer)
    os.close(writer)
    assert (closed.returncode, closed.stderr, broken.stderr) == (0, b"", b"")


def test_ctrl_c_during_imports_gives_no_traceback(tmp_path):
    (tmp_path / "typer.py").write_text("import signal\nsignal.raise_signal(signal.SIGINT)")
    done = subprocess.run(
        [sys.executable, "-m", "vitbench", "list"], cwd=tmp_path, capture_output=True
    )
    assert (done.returncode, done.stderr) == (-signal.SIGINT, b"")


def test_a_timed_check_too_wide_for_its_columns_is_a_line_for_each_figure():
    ratio = Quantity(1.1, 1.05, 1.15)
    changes = [
        Change("latency", "regressed", 10, 11, ratio, "4 pairs of processes, and more words."),
        Change("throughput", "inconclusive", 1000, 1100, ratio, gates=False),
    ]
    result = Result("HEAD", [Outcome("net", changes)])
    assert text_tables.as_grid(summary.table(result), 80) is None
    name, latency, throughput = summary.sentences(result)
    assert latency.startswith(
        "- regressed: latency +10.0% (+5.0% to +15.0%), from 10.0 ms to 11.0 ms."
    )
    assert name == "net" and throughput.startswith("- inconclusive (advice): throughput")


def test_the_command_and_the_packages_metadata_give_one_version():
    said = cli("--version").stdout.split()[-1]
    assert said == VERSION == importlib.metadata.version("vitbench")
