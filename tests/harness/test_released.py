"""The two promises: what was released keeps working, and what it stored keeps opening."""

import json
import shutil

import pandas as pd
import released
from helpers import cli

from vitbench.report import pages
from vitbench.runs import store
from vitbench.suite.keys import json_schema


def test_every_public_name_argument_flag_and_key_is_still_there(data):
    then = json.loads((data / "public_v1.json").read_text())
    assert sorted(set(then) - set(released.surface(json_schema()))) == []


def test_a_version_1_run_opens_whole(data, tmp_path):
    shutil.copytree(data / "run_v1", tmp_path / "run")
    report = pages.write(store.read(tmp_path / "run"))
    assert report.run.notices() == []
    stored_verdicts = json.loads((data / "run_v1" / "claims.json").read_text())
    assert [v.verdict for v in report.verdicts] == [v["verdict"] for v in stored_verdicts]
    then, now = (
        pd.read_csv(folder / "results.csv") for folder in (data / "run_v1", tmp_path / "run")
    )
    pd.testing.assert_frame_equal(now[then.columns], then)


def test_a_version_1_baseline_still_gates(data, tmp_path):
    baseline = data / "baseline_v1"
    done = cli("check", baseline / "suite.yaml", "--baseline", baseline, "--fail-on-inconclusive")
    assert (done.returncode, "3 unchanged" in done.stdout) == (0, True), done.stdout
    wider = (baseline / "suite.yaml").read_text().replace("num_classes: 10", "num_classes: 11")
    (tmp_path / "suite.yaml").write_text(wider)
    done = cli("check", tmp_path / "suite.yaml", "--baseline", baseline)
    assert (done.returncode, "1 regressed" in done.stdout) == (1, True)
