"""Sweeps in turns, with real workers: groups, failures, kills and changed code."""

from dataclasses import replace

import pytest
import torch
from helpers import HERE, suite_of

import vitbench
from vitbench import InputError, store
from vitbench.launch import grouping, recording, sweeps
from vitbench.schema.rounds import sittings_of, turns_of
from vitbench.store import journal
from vitbench.suite import planning

NETS = HERE / "turn_nets.py"


@pytest.fixture(scope="module")
def sweep_of():
    """Suites that share one fork server."""
    with sweeps.opened(suite_of(models=f"{NETS}:Plain", resolutions=8)) as first:

        def made(folder=HERE, **keys):
            loaded = suite_of(**{"resolutions": 8, "timing": {"seconds": 0.02}} | keys)
            plan = planning.placed(loaded.plan, lambda _: "cpu")
            return replace(first, suite=loaded.suite, plan=plan, folder=folder)

        yield made


def logging(label, folder, name="Logs"):
    return {"name": f"{NETS}:{name}", "args": {"file": str(folder / label)}, "label": label}


def processes(file):
    return len(set(file.read_text().split()))


def test_groups_share_their_rounds_and_a_late_crash_costs_one_row(sweep_of, tmp_path, monkeypatch):
    monkeypatch.setattr(grouping, "MOST_SEATED", 3)
    models = [logging("crashes", tmp_path, "FailsInALaterProcess")]
    models += [logging(label, tmp_path) for label in "abcd"]
    recording.run(sweep_of(models=models), tmp_path / "out")
    rows = vitbench.load(tmp_path / "out").set_index("label")
    assert rows.status.to_dict() == {"crashes": "error", **dict.fromkeys("abcd", "ok")}
    assert "SIGABRT" in rows.reason["crashes"] and rows.macs["crashes"] == 768
    timed = rows.drop("crashes")
    assert (timed.timing_group.nunique(), timed.yardstick.nunique()) == (1, 1)
    # Turns that other tests disturb are set aside, down to three.
    assert (timed.latency_ratio > 0).all() and (timed.latency_samples >= 3).all()
    assert min(processes(tmp_path / label) for label in "abcd") == 1 + 4
    assert not (tmp_path / "out" / journal.FILE).exists()


def test_cases_that_do_not_fit_together_are_seated_one_at_a_time(sweep_of, tmp_path, monkeypatch):
    monkeypatch.setattr(grouping, "host_room", lambda *_: -1)
    args = {"lock": str(tmp_path / "lock"), "message": "two were alive at once"}
    models = [{"name": f"{NETS}:NeedsTheDevice", "args": args, "label": label} for label in "ab"]
    sweep = sweep_of(models=models, metrics="latency", timing={"seconds": 0.02, "rounds": 2})
    recording.run(sweep, tmp_path / "out")
    records = store.read(tmp_path / "out").records
    assert [(each.status, each.latency.rounds, each.throughput) for each in records] == [
        ("ok", 2, None)
    ] * 2


def stop_after_a_round(entry):
    if isinstance(entry, journal.Played):
        raise KeyboardInterrupt


def test_resume_keeps_finished_rounds_and_notices_imported_files(sweep_of, tmp_path):
    (tmp_path / "width.py").write_text("WIDTH = 4")
    (tmp_path / "net.py").write_text(
        "import torch\nfrom width import WIDTH\nbuild = lambda: torch.nn.Conv2d(3, WIDTH, 1)"
    )
    models = [f"{tmp_path}/net.py:build", logging("a", tmp_path)]
    sweep = sweep_of(tmp_path, models=models, timing={"seconds": 0.02, "rounds": 3})
    out = tmp_path / "out"
    with pytest.raises(KeyboardInterrupt):
        recording.run(sweep, out, working=stop_after_a_round)
    first_round = journal.read(out)[-1].round
    with (out / journal.FILE).open("a") as file:
        file.write('\n{"lane": "torn')
    (tmp_path / "width.py").write_text("WIDTH = 64")
    with pytest.raises(InputError, match=r"graph and weights of .* \(see width\.py\) changed"):
        recording.run(sweep, out, resume=True)
    (tmp_path / "width.py").write_text("WIDTH = 4  # as it was")
    recording.run(sweep, out, resume=True)
    built, logged = store.read(out).records
    assert set(built.imported) == {"net.py", "width.py"}
    kept = first_round.sittings[logged.case.id].turns[0].samples_s["latency"][0]
    assert kept in (*logged.latency.samples_s, *(logged.latency.set_aside_s or ()))
    assert processes(tmp_path / "a") == 1 + 3 + 2  # each resume builds it once more


def test_code_that_changes_between_rounds_fails_its_case(sweep_of, tmp_path):
    net = tmp_path / "net.py"
    net.write_text("import torch\nbuild = lambda: torch.nn.Conv2d(3, 4, 1)")

    def edit(entry):
        net.write_text("import torch\nbuild = lambda: torch.nn.Conv2d(3, 64, 1)")

    recording.run(sweep_of(tmp_path, models=f"{net}:build"), tmp_path / "out", working=edit)
    (record,) = store.read(tmp_path / "out").records
    assert (record.reason, record.latency) == ("Its graph changed during the run.", None)


def test_weights_that_are_replaced_between_rounds_fail_their_case(sweep_of, tmp_path):
    def save(entry):
        state = {"weight": torch.ones(4, 3, 1, 1), "bias": torch.full([4], float(bool(entry)))}
        torch.save(state, tmp_path / "w.pth")

    save(None)
    sweep = sweep_of(tmp_path, models={"name": f"{NETS}:Plain", "weights": "w.pth"})
    recording.run(sweep, tmp_path / "out", working=save)
    assert store.read(tmp_path / "out").records[0].reason == "Its weights changed during the run."


def test_a_kill_between_two_records_leaves_one_experiment(sweep_of, tmp_path):
    def stop_after_a_record(done, total, latest):
        if latest:
            raise KeyboardInterrupt

    sweep = sweep_of(models=[logging(label, tmp_path) for label in "abc"])
    with pytest.raises(KeyboardInterrupt):
        recording.run(sweep, tmp_path / "out", progress=stop_after_a_record)
    every = sittings_of(e.round for e in journal.read(tmp_path / "out") if hasattr(e, "round"))
    recording.run(sweep, tmp_path / "out", resume=True)
    rows = vitbench.load(tmp_path / "out")
    assert (len(rows), rows.timing_group.nunique(), rows.yardstick.nunique()) == (3, 1, 1)
    for case, record in store.read(tmp_path / "out").results.items():
        assert len(record.latency.turns) == len(turns_of(every[case]))


def test_the_default_pays_for_page_faults_as_a_plain_program_does(sweep_of, tmp_path):
    model = logging("faults", tmp_path, "Faults")
    keys = {"allocator": ["system", "keep"], "timing": {"seconds": 0.2}}
    recording.run(sweep := sweep_of(models=model, **keys), tmp_path / "out")
    rows = vitbench.load(tmp_path / "out").set_index("allocator")
    assert rows.page_faults["system"] > 10 * rows.page_faults["keep"]
    assert "`allocator: keep` may avoid" in rows.notes["system"] and rows.notes.isna()["keep"]
    (unstated,) = suite_of(models=model, resolutions=8).plan.cases
    assert rows.case_id["system"] == sweep.privacy().of(unstated).id


def test_a_size_that_a_smaller_one_shows_to_be_too_slow_is_never_called(sweep_of, tmp_path):
    timing = {"seconds": 0.02, "skip_over_seconds": 20}
    model = logging("slow", tmp_path, "TakesItsTime")
    recording.run(sweep_of(models=model, resolutions=[80, 8], timing=timing), tmp_path / "out")
    rows = vitbench.load(tmp_path / "out").set_index("height")
    assert rows.status.to_dict() == {80: "skipped", 8: "ok"} and rows.macs[80] == 76800
    assert "at its best rate on smaller images" in rows.reason[80]
