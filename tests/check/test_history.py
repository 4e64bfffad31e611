"""`history`: the search on made-up timings, and the command on counts. Nothing here is timed."""

import csv
import json
import re

import numpy as np
import pytest
from repositories import commit, conv, counts_of, git, write
from safetensors.numpy import save_file
from typer.testing import CliRunner

from vitbench import InputError
from vitbench.check import bisection, checkout, pairing, sides
from vitbench.check.slowdown_rule import SideFailed
from vitbench.cli import app
from vitbench.results.changes import Change, judged
from vitbench.schema.errors import Failure
from vitbench.schema.metrics import Quantity

SUITE = counts_of("net.py:build")


def latency(factor):
    ratio = Quantity(factor, factor / 1.002, factor * 1.002)
    return Change("latency", judged(ratio, 0.03, lenient=True), 1, factor, ratio)


def steps_in(times, suspects=(), places=None):
    timings = []

    def time(first, last):
        timings.append((first, last))
        return bisection.Span(first, last, [latency(times[last] / times[first])])

    spans = bisection.spans(places or range(len(times)), suspects, time, 0.03)
    assert [span.first for span in spans[1:]] == [span.last for span in spans[:-1]]
    return [(span.first, span.last) for span in spans if span.moved], len(timings)


def test_a_step_is_found_wherever_it_is_with_few_timings():
    for place in range(1, 201):
        found, timings = steps_in([1.0] * place + [1.1] * (201 - place))
        assert found == [(place - 1, place)] and timings <= 16


def test_steps_that_cancel_creep_or_hide_among_broken_commits():
    assert steps_in([1.0] * 3 + [1.2] * 9 + [1.0] * 9)[0] == [(2, 3), (11, 12)]
    assert steps_in([1.0] * 2 + [1.2] + [1.0] * 18, suspects=[2])[0] == [(1, 2), (2, 3)]
    assert steps_in([1.0, 1.01, 1.02, 1.03] + [1.04] * 13)[0] == [(0, 4)]
    assert steps_in([1.0, 1.0, 0, 1.2, 1.2], places=[0, 1, 3, 4])[0] == [(1, 3)]


@pytest.fixture
def root(shared_server, tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    commit(tmp_path / "repo", {"s.yaml": SUITE, "net.py": conv(8)})
    monkeypatch.chdir(tmp_path / "repo")
    return tmp_path / "repo"


def history(span):
    done = CliRunner().invoke(app, ["history", "s.yaml", span], catch_exceptions=False)
    # Before click 8.2, standard output has the progress too.
    return re.sub(r"(?m)^\[\d+/\d+\].*\n", "", done.stdout)


def test_it_names_the_commits_leaves_the_repository_alone_and_resumes(root, monkeypatch):
    commit(root, {"README": ""})
    wider = commit(root, {"net.py": conv(16)}, "Widen <b>it</b> | $x$")
    broken = commit(root, {"net.py": "raise ValueError('oops')"})
    commit(root, {"net.py": conv(16)})
    write(root, {"net.py": conv(99)})
    before = {file: file.read_bytes() for file in root.rglob("*") if file.is_file()}
    first = history("HEAD~4..HEAD")
    assert {file: file.read_bytes() for file in root.rglob("*") if file.is_file()} == before
    findings = first.partition("2 steps in 4 commits.")[2]
    assert wider[:10] in findings and "module 0: +1,536 MACs" in findings
    assert broken[:10] in findings and "oops" in findings

    (folder,) = (root.parent / "cache/vitbench").glob("history-*")
    with (folder / "history.csv").open() as file:
        macs = [row["macs"] and float(row["macs"]) for row in csv.DictReader(file)]
    assert macs == [1536, 1536, 3072, "", 3072]
    assert "<b>" not in (folder / "history.md").read_text() and (folder / "history.png").exists()

    log, measured, measure = folder / "history.jsonl", [], sides.measure
    log.write_bytes(log.read_bytes()[:-20])  # as after a power cut
    monkeypatch.setattr(sides, "measure", lambda *args: measured.append(args) or measure(*args))
    assert history("HEAD~4..HEAD") == first
    assert len(measured) == 2  # the broken commit, and the one whose line was torn


def test_timings_blame_a_commit_and_so_does_a_late_crash(root, monkeypatch):
    def made_up_timing(server, before, after, *_):
        old, new = ((side.job.folder / "ms").read_text() for side in (before, after))
        if "crash" in (old, new):
            raise SideFailed(new == "crash", Failure("error", "Late."))
        return [latency(int(new) / int(old))], before, after

    monkeypatch.setattr(pairing, "compare", made_up_timing)
    write(root, {"s.yaml": SUITE.replace("macs", "latency")})
    ids = [commit(root, {"ms": ms})[:10] for ms in ("10", "crash", "10", "11", "11")]
    findings = history("HEAD~4..HEAD").partition("2 steps in 4 commits.")[2]
    assert [id for id in ids if id in findings] == [ids[1], ids[3]]
    assert "latency +10.0%" in findings and "Late." in findings


def test_code_that_does_not_come_from_the_commits_is_refused(root):
    commit(root, {"net.py": f"exec(open('{root}/real.py').read())", "real.py": conv(8)})
    commit(root, {"real.py": conv(16)})
    with pytest.raises(InputError, match=r"loaded the working tree's real\.py"):
        history("HEAD~1..HEAD")


def test_ranges(tmp_path):
    start = commit(tmp_path)
    git(tmp_path, "checkout", "-qb", "topic")
    inside = commit(tmp_path, {"a": ""})
    git(tmp_path, "checkout", "-q", "main")
    other = commit(tmp_path, {"b": ""})
    git(tmp_path, "merge", "-q", "--no-edit", "topic")

    def ids(span):
        return [each.id for each in checkout.commits_in(tmp_path, span)]

    assert ids(f"{start}..") == [start, other, git(tmp_path, "rev-parse", "HEAD")]
    assert ids("HEAD^1..HEAD^2") == ids("HEAD^1...HEAD^2") == [start, inside]
    for span, message in (("HEAD", "not a range"), ("HEAD..HEAD~1", "older one comes first")):
        with pytest.raises(InputError, match=message):
            ids(span)


ARGUED = "from torch import nn\ndef build(width, slope=0.1):\n    return nn.Sequential(nn.Conv2d(3, width, 1), nn.LeakyReLU(slope))\n"


def suite_with(*arguments, size=8):
    models = [{"name": "net.py:build", "args": each} for each in arguments]
    return json.dumps({"models": models, "resolutions": size, "metrics": "macs", "device": "cpu"})


def test_a_commit_that_changes_an_unlabelled_models_arguments_is_named(root):
    def said(span):
        return " ".join(history(span).split())

    commit(root, {"net.py": ARGUED, "s.yaml": suite_with({"width": 4}, {"width": 5}, size=16)})
    wider = commit(root, {"s.yaml": suite_with({"width": 8}, {"width": 9})})
    steeper = commit(root, {"s.yaml": suite_with({"width": 8}, {"width": 9, "slope": 0.5})})
    found = said("HEAD~2..HEAD").partition("1 step in 2 commits.")[2]
    assert found.count(wider[:10]) == 2 and "it was net.py:build (width=5), and is now" in found
    assert re.search(rf"At {steeper[:10]} [^:]*, it was net.py:build \(width=9\)", found)

    # One of two is left, and nothing says which.
    commit(root, {"s.yaml": suite_with({"width": 12})})
    assert f"At {steeper[:10]}, no model of the suite is known to be this one" in said(
        "HEAD~1..HEAD"
    )


@pytest.mark.parametrize("source", ["ignored", "outside", "variable"])
def test_a_figure_is_not_used_again_once_something_that_it_read_has_changed(
    root, monkeypatch, source
):
    file = (root if source == "ignored" else root.parent) / "unannounced/w.safetensors"
    file.parent.mkdir()
    save_file({"w": np.zeros(4)}, file)
    net = "from safetensors.torch import load_file\n" + conv(f"len(load_file({str(file)!r})['w'])")
    commit(root, {".gitignore": "unannounced/", "net.py": net})
    commit(root, {"NOTES": ""})
    history("HEAD~1..HEAD")
    measured, measure = [], sides.measure
    monkeypatch.setattr(sides, "measure", lambda *args: measured.append(args) or measure(*args))
    if source == "variable":
        monkeypatch.setenv("WIDTH", "8")
    else:
        save_file({"w": np.zeros(16)}, file)
    commit(root, {"README": ""})
    assert "regressed" not in history("HEAD~2..HEAD") and len(measured) == 3
    (log,) = root.parent.glob("cache/vitbench/*/history.jsonl")
    assert ("unannounced" in log.read_text()) == (source == "ignored")
