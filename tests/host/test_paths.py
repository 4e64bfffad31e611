"""Paths and text that must mean the same on every system."""

import ntpath
import os

import pytest
from helpers import AWKWARD, cli, stored_run

import vitbench
from vitbench import InputError
from vitbench.host import code, paths
from vitbench.report import pages
from vitbench.schema import names


@pytest.mark.parametrize("name", ["aux", "NUL.txt", "com1.tar.gz", "a:b", "a?", "a.", "a ", "a\n"])
def test_names_that_windows_refuses(name):
    assert not paths.suits_windows(name) and paths.suits_windows("auxiliary é.v2")


def test_every_file_of_a_run_can_be_copied_to_any_system(tmp_path):
    labels = ["aux", "AUX", "nul.v2", AWKWARD, "C:\\nets\\a.py:build"]
    models = [
        {"name": "deit_tiny", "args": {"depth": n}, "label": x} for n, x in enumerate(labels, 1)
    ]
    run = stored_run(tmp_path, models=models, resolutions=32)
    pages.write(run)
    made = [file.name for file in tmp_path.rglob("*")] + [f"{case}.jsonl" for case in run.results]
    assert all(map(paths.suits_windows, made))
    assert len({name.casefold() for name in made}) == len(made)
    assert b"\r" not in (tmp_path / "run.json").read_bytes() + (tmp_path / "report.md").read_bytes()


def test_a_path_on_another_drive_stays_absolute(tmp_path, monkeypatch):
    assert paths.relative(tmp_path / "a" / "b.py", tmp_path / "c") == "../a/b.py"
    on_windows = ntpath.relpath
    monkeypatch.setattr(os.path, "relpath", lambda *_: on_windows("D:\\a", "C:\\b"))
    found = paths.relative(tmp_path / "b.py", tmp_path)
    monkeypatch.undo()
    assert found == (tmp_path / "b.py").as_posix()


@pytest.mark.parametrize("place", ["C:\\my nets\\a.py", "c:/nets/a.py", "\\\\server\\nets\\a.py"])
def test_a_drive_letter_is_not_a_library(place):
    name = f"{place}:build"
    assert (names.canonical(name), names.split(name)) == (name, ("code", name))
    assert names.split(place.replace(".py", ".onnx"))[0] == "file"
    with pytest.raises(InputError, match="name the function"):
        names.canonical(place)


@pytest.mark.parametrize(
    ("other", "same"), [(b"a\r\nb\r\n", True), (b"a\nb\n", True), (b"a\r\nc\r\n", False)]
)
def test_line_endings_change_no_text_and_any_other_file(tmp_path, other, same):
    first, second = tmp_path / "first", tmp_path / "second"
    for start, expected in ((b"", same), (b"\0", other == b"a\nb\n")):
        first.write_bytes(start + b"a\nb\n")
        second.write_bytes(start + other)
        assert code.same_content(first, second) == expected


def test_output_that_is_redirected_is_utf8_whatever_the_locale(tmp_path):
    stored_run(tmp_path, models=[{"name": "deit_tiny", "label": "模型"}], metrics="macs")
    legacy = os.environ | {"LC_ALL": "C", "PYTHONCOERCECLOCALE": "0", "PYTHONUTF8": "0"}
    assert "模型" in cli("report", tmp_path, "--table", "markdown", env=legacy).stdout


def test_a_run_made_on_windows_opens_here(data):
    """It was made under Wine, so its timings mean nothing."""
    rows = vitbench.load(data / "run_from_windows")
    assert rows.model.str.startswith("C:\\").any() and (rows.latency_ms > 0).all()
    assert rows.macs[rows.model == "deit_tiny"].tolist() == [vitbench.count("deit_tiny", 32).macs]
