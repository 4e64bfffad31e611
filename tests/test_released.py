"""What a release stored keeps opening. test_docs.py runs its examples."""

import json
import shutil
from dataclasses import replace
from functools import partial

import pandas as pd
import pytest
from helpers import cli, made_up, stored_run

import vitbench
from vitbench import store
from vitbench.launch import resuming
from vitbench.report import pages
from vitbench.store import journal, upgrades
from vitbench.suite import loading
from vitbench.tune import tuning_page


def old_record(case, round=0):
    return upgrades.OldRecord(**made_up(case).model_dump(), round=round)


@pytest.mark.parametrize("name", ["run_v1", "run_v2", "scored_v2", "tune_v2"])
def test_a_stored_run_opens_whole(data, tmp_path, name):
    stored = data / name
    run = store.read(shutil.copytree(stored, tmp_path / "run"))
    report = (tuning_page if run.tuned else pages).write(run)
    assert report.run.notices() == []
    stored_verdicts = json.loads((stored / "claims.json").read_text())
    assert [v.verdict for v in report.verdicts] == [v["verdict"] for v in stored_verdicts]
    then, now = (pd.read_csv(folder / "results.csv") for folder in (stored, tmp_path / "run"))
    pd.testing.assert_frame_equal(now[then.columns], then)


def test_a_stored_tuning_gives_the_same_answer(data, tmp_path):
    folder = shutil.copytree(data / "tune_v2", tmp_path / "tuning")
    assert cli("report", folder).returncode == 0
    then, now = ((place / "report.md").read_text("utf-8") for place in (data / "tune_v2", folder))
    answer = then.splitlines()[2:5]
    assert answer[0].startswith("- Ship") and now.splitlines()[2:5] == answer


def test_rows_that_were_timed_with_freed_memory_kept_say_so(tmp_path):
    def as_stored(case):
        record = old_record(case)
        kept = {"method": "wall time of one batch, with freed memory kept for the next call"}
        return record.but(latency=record.latency.model_copy(update=kept))

    stored_run(tmp_path, as_stored, models="deit_tiny")
    assert list(vitbench.load(tmp_path).allocator) == ["keep"]


def test_an_old_line_gains_the_fields_that_stand_for_its_text(tmp_path):
    models = [{"name": "deit_tiny", "args": {"depth": 2}}, {"name": "deit_small", "label": "Mine"}]
    file = stored_run(tmp_path, old_record, models=models).folder / store.RECORDS_FILE
    lines = list(map(json.loads, file.read_text().splitlines()))
    for line in lines:
        del line["case"]["is_labelled"]
    mark = {"text": "its fp32 output is wrong", "metrics": ["latency"]}
    lines[0] |= {"outputs_wrong": True, "marks": [mark]}
    file.write_text("\n".join(map(json.dumps, lines)))
    unlabelled, labelled = store.read(tmp_path).results.values()
    assert (unlabelled.case.is_labelled, labelled.case.is_labelled) == (False, True)
    assert [caveat.kind for caveat in unlabelled.caveats] == ["wrong_outputs"]


def test_a_finished_run_with_a_round_to_retry_is_timed_again_whole(tmp_path):
    run = stored_run(tmp_path, partial(old_record, round=1), models=["deit_tiny", "deit_small"])

    def finished(run):
        info = resuming.reopened(run, run.info, run.results).info
        return resuming.finished_cases(info, run.info, run.results)

    assert len(finished(run)) == 2
    run = replace(run, records=[run.records[0].but(round=0, retry=True), *run.records])
    assert finished(run) == set()


def test_a_suite_with_a_withdrawn_key_is_read_only_from_an_earlier_commit(tmp_path):
    (file := tmp_path / "suite.yaml").write_text("models: deit_tiny\ntiming: {interval: 1%}")
    assert loading.load(file, upgrade=upgrades.suite).plan.cases
    with pytest.raises(vitbench.InputError, match="unknown key 'interval'"):
        loading.load(file)


def test_an_unfinished_version_2_run_keeps_its_records_and_its_set_ups(data):
    run = store.read(data / "unfinished_v2")
    assert (len(run.records), run.damage, run.info.finished) == (3, [], False)
    kinds = [type(entry).__name__ for entry in journal.read(run.folder)]
    assert kinds == ["SetUp", "SetUp"]  # its one round was of another method, and is played again


@pytest.mark.parametrize(
    ("version", "tally"),
    [(1, "3 unchanged"), (2, "1 inconclusive, 1 unchanged")],  # one estimate is marked
)
def test_a_stored_baseline_still_gates(data, tmp_path, version, tally):
    baseline = data / f"baseline_v{version}"
    done = cli("check", baseline / "suite.yaml", "--baseline", baseline)
    assert done.returncode == 0 and " ".join(done.stdout.split()).endswith(f": {tally}.")
    wider = (baseline / "suite.yaml").read_text().replace("num_classes: 10", "num_classes: 11")
    (tmp_path / "suite.yaml").write_text(wider)
    done = cli("check", tmp_path / "suite.yaml", "--baseline", baseline)
    assert (done.returncode, "1 regressed" in done.stdout) == (1, True)
