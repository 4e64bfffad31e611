"""A resumed run whose suite has grown keeps what it had, and stays one experiment."""

import shutil
from dataclasses import replace

import pytest
from drawn import picture, write
from helpers import suite_of

import vitbench
from vitbench import InputError, store
from vitbench.launch import recording, sweeps
from vitbench.schema.record import Record
from vitbench.store import journal
from vitbench.suite import planning

NET = b"""
import torch
class Net(torch.nn.Conv2d):
    def __init__(self, kernel=1):
        super().__init__(3, 2, kernel)
    def forward(self, x):
        return super().forward(x).mean((2, 3))
"""
EXACT = ["label", "height", "params", "macs", "peak_memory_bytes", "measured_top1", "status"]


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    folder = tmp_path_factory.mktemp("growing")
    pictures = {f"val/{n % 2}/{n}.png": picture(n % 2, n) for n in range(6)}
    write(folder, {"net.py": NET, **pictures})
    with sweeps.opened(suite_of(models="deit_tiny", metrics="macs")) as sweep:
        yield replace(sweep, folder=folder)


def run(project, out, kernels, working=None, progress=None, **keys):
    models = [{"name": "net.py:Net", "label": a, "args": {"kernel": k}} for a, k in kernels.items()]
    usual = {"resolutions": 8, "dataset": "val", "metrics": ["memory", "latency", "accuracy"]}
    loaded = suite_of(models=models, **usual | {"timing": {"seconds": 0.05, "rounds": 2}} | keys)
    plan = planning.placed(loaded.plan, lambda _: "cpu")
    recording.run(replace(project, suite=loaded.suite, plan=plan), out, True, progress, working)
    return store.read(out)


@pytest.fixture(scope="module")
def first(project):
    return run(project, project.folder / "first", {"A": 1, "B": 2})


@pytest.fixture
def out(first, tmp_path):
    return shutil.copytree(first.folder, tmp_path / "out")


def by_label(stored):
    return {record.case.label: record for record in stored.results.values()}


def spoil_predictions(out):
    """Any case that is scored again then differs from its record."""
    for file in (out / store.PREDICTIONS).iterdir():
        file.write_text("kept")


def test_only_a_new_model_is_scored_and_all_are_timed_together(project, first, out, tmp_path):
    spoil_predictions(out)
    grown = run(project, out, {"A": 1, "B": 2, "C": 3})
    texts = [file.read_text() for file in sorted((out / store.PREDICTIONS).iterdir())]
    assert texts[:2] == ["kept", "kept"] and texts[2].count("\n") == 6
    groups = {record.timing_group for record in grown.results.values()}
    assert len(groups) == 1 and groups != {by_label(first)["A"].timing_group}
    assert grown.records[:2] == first.records and grown.info.finished
    fresh = run(
        project, tmp_path / "fresh", {"A": 1, "B": 2, "C": 3}, metrics=["memory", "accuracy"]
    )
    assert vitbench.load(out)[EXACT].equals(vitbench.load(fresh.folder)[EXACT])


@pytest.mark.parametrize(
    ("kind", "number"),
    [pytest.param(journal.SetUp, 2, marks=pytest.mark.slow), (journal.Played, 1), (Record, 1)],
)
def test_a_stop_while_it_grows_loses_nothing(project, first, out, kind, number):
    seen, later = [], []

    def stop(event):
        seen.append(event)
        if sum(isinstance(each, kind) for each in seen) == number:
            raise KeyboardInterrupt

    kernels = {"C": 3, "A": 1, "B": 2}
    with pytest.raises(KeyboardInterrupt):
        run(project, out, kernels, stop, lambda done, total, record: stop(record))
    assert by_label(store.read(out))["B"] == by_label(first)["B"]
    grown = run(project, out, kernels, later.append)
    steps = [type(event) for event in (*seen, *later)]
    assert (steps.count(journal.SetUp), steps.count(journal.Played)) == (3, 2)
    assert len({record.timing_group for record in grown.results.values()}) == 1
    assert len(grown.records) == 5 and all(record.accuracy for record in grown.records)


def test_renaming_and_removing_measure_nothing_and_keep_every_record(project, first, out):
    steps = []
    renamed = run(project, out, {"Z": 1}, steps.append)
    assert not steps and list(vitbench.load(out)["label"]) == ["Z"]
    (case,) = renamed.results
    assert renamed.results[case].latency == by_label(first)["A"].latency
    assert (out / store.PREDICTIONS / f"{case}.jsonl").read_text().count("\n") == 6
    assert renamed.records[:2] == first.records


def test_a_model_that_comes_back_is_timed_with_those_that_came_meanwhile(project, out):
    run(project, out, {"A": 1, "C": 3})
    spoil_predictions(out)
    back = run(project, out, {"A": 1, "B": 2, "C": 3})
    assert len(back.results) == 3 and len({r.timing_group for r in back.results.values()}) == 1
    assert {file.read_text() for file in (out / store.PREDICTIONS).iterdir()} == {"kept"}


def test_a_new_claim_or_metric_adds_its_figure_and_times_nothing(project, first, out):
    claim = {"id": "x", "kind": "value", "model": "A", "resolution": 8, "metric": "fvcore"}
    grown = run(project, out, {"A": 1, "B": 2}, claims=claim | {"equals": 384})
    before, after = by_label(first)["A"], by_label(grown)["A"]
    assert after.fvcore.total == 384 and len(grown.records) == 3
    assert after.but(fvcore=None, case=before.case) == before


@pytest.mark.parametrize(
    ("kernels", "keys", "cause"),
    [
        ({"A": 1, "B": 3}, {}, "the `args` of B changed"),
        ({"A": 1}, {"dataset": {"path": "val", "limit": 4}}, "`dataset` changed"),
        ({"A": 1}, {"timing": {"seconds": 1}}, "`timing` changed"),
        ({"Z": 5}, {}, "its suite was another"),
    ],
)
def test_another_experiment_is_refused_and_changes_nothing(
    project, first, out, kernels, keys, cause
):
    with pytest.raises(InputError, match=cause):
        run(project, out, kernels, **keys)
    assert store.read(out).info == first.info


def test_a_new_label_does_not_hide_changed_code(project, out, tmp_path):
    edited = shutil.copytree(project.folder, tmp_path / "edited")
    (edited / "net.py").write_bytes(NET.replace(b".mean(", b".amax("))
    with pytest.raises(InputError, match="the graph of Mine"):
        run(replace(project, folder=edited), out, {"Mine": 1})


def test_a_model_that_failed_before_any_figure_may_be_mended(project, tmp_path):
    project = replace(project, folder=tmp_path)
    statuses = []
    for code in (NET.replace(b"(3, 2,", b"(4, 2,"), NET):
        write(tmp_path, {"net.py": code})
        stored = run(project, tmp_path / "out", {"A": 1}, dataset=None, metrics="macs")
        statuses += [record.status for record in stored.results.values()]
    assert statuses == ["error", "ok"]


def test_a_scoring_outlasts_a_stop_and_then_a_new_label(project, tmp_path):
    def stop(entry):
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        run(project, tmp_path, {"A": 1}, stop)
    spoil_predictions(tmp_path)
    (record,) = run(project, tmp_path, {"B": 1}).results.values()
    assert record.accuracy and record.latency and record.case.label == "B"
    assert {file.read_text() for file in (tmp_path / store.PREDICTIONS).iterdir()} == {"kept"}


def test_a_label_does_not_take_its_scores_to_another_model(project, first, out):
    write(out, {"scores.csv": b"model,mIoU\nA,10\nB,20\n"})
    with pytest.raises(InputError, match="goes by labels"):
        run(project, out, {"B": 1, "A": 2})
    assert store.read(out).info == first.info
    run(project, out, {"A": 1, "Earlier": 2})
    with pytest.raises(InputError, match="the label B"):
        run(project, out, {"A": 1, "Earlier": 2, "B": 3})


def test_an_edit_that_was_accepted_holds_for_what_is_added_and_not_for_what_was_away(
    project, tmp_path
):
    project, out = replace(project, folder=tmp_path), tmp_path / "out"
    # The inverse has no formula, so such a model is held to its file.
    net = NET.replace(b"(x).mean", b"(x if self.kernel_size[0] == 1 else x.pinverse()).mean")

    def grown(kernels, comment):
        write(tmp_path, {"net.py": net + comment})
        findings = project.findings._replace(files={"net.py:Net": tmp_path / "net.py"})
        return run(replace(project, findings=findings), out, kernels, dataset=None, metrics="macs")

    grown({"A": 1}, b"")
    assert by_label(grown({"A": 1, "B": 2}, b"# edited"))["B"].counts.every_mark
    assert len(grown({"A": 1, "B": 2}, b"# edited").records) == 2
    grown({"A": 1}, b"# edited again")
    with pytest.raises(InputError, match=r"net\.py"):
        grown({"A": 1, "Back": 2}, b"# edited again")


def test_a_case_that_died_as_it_was_timed_again_is_retried_and_not_scored(project, out):
    stored = by_label(store.read(out))
    with store.writing(out) as writer:
        writer.append(stored["B"].without_timings().but(status="error", reason="Killed."))
        anew = stored["A"].latency.paired.model_copy(update={"group": "later"})
        writer.append(
            stored["A"].but(latency=stored["A"].latency.model_copy(update={"paired": anew}))
        )
    spoil_predictions(out)
    again = run(project, out, {"A": 1, "Renamed": 2}).results.values()
    assert {record.status for record in again} == {"ok"}
    assert len({record.timing_group for record in again}) == 1
    assert {file.read_text() for file in (out / store.PREDICTIONS).iterdir()} == {"kept"}
