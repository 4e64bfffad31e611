"""The gate's decisions and its pages, from made-up records and seeded timings."""

import itertools
import os
import random
import subprocess
from xml.etree import ElementTree

import pytest
import yaml
from helpers import AWKWARD, ROOT, made_up, suite_of

from vitbench import InputError
from vitbench.analysis import turn_series
from vitbench.gate import exact, exports, pairing, summary, tolerances
from vitbench.gate.outcomes import Outcome, Result
from vitbench.schema.caveats import Caveat
from vitbench.suite.check_keys import Check
from vitbench.worker.requests import Calls


@pytest.fixture(scope="module")
def case():
    return suite_of(models="deit_tiny").plan.cases[0]


def verdicts(before, after):
    return {change.metric: change.verdict for change in exact.compare(before, after, Check())}


def with_uncounted(case, macs, **elements):
    record = made_up(case, macs=macs, uncounted=tuple(elements))
    known = {name: count for name, count in elements.items() if count}
    counts = record.counts.model_copy(update={"uncounted_elements": known})
    return record.model_copy(update={"counts": counts})


def test_macs_that_leave_work_out_decide_only_if_it_is_the_same_work(case):
    whole, partial = made_up(case, macs=1000), with_uncounted(case, 500, fft=10)
    hidden = verdicts(whole, partial)
    assert (hidden["macs"], hidden["uncounted_work"]) == ("inconclusive", "regressed")
    assert verdicts(partial, whole)["macs"] == "inconclusive"
    assert verdicts(partial, partial)["macs"] == "unchanged"
    assert verdicts(partial, with_uncounted(case, 600, fft=10))["macs"] == "regressed"
    old_baseline = with_uncounted(case, 500, fft=None)
    assert verdicts(old_baseline, partial)["macs"] == "inconclusive"


def test_a_marked_figure_never_passes(case):
    marks = (Caveat(text="some weights are hidden", metrics=("params", "memory")),)
    plain, marked = made_up(case, macs=10**7), made_up(case, macs=10**6, marks=marks)
    for pair in ((plain, marked), (marked, marked)):
        assert verdicts(*pair)["params"] == verdicts(*pair)["memory"] == "inconclusive"


def test_a_case_that_runs_on_neither_side_is_not_compared(case):
    for status in ("oom", "timeout", "skipped"):
        stopped = made_up(case, status=status, reason="Too large.")
        assert verdicts(stopped, stopped)["case"] == "not compared"
        assert verdicts(stopped, made_up(case))["case"] == "new"


def timed_verdict(seed, named, stall=0.0, bursts=0.0):
    """A model of 4 ms, whose new side stalls on every fifth call."""
    rng, pairs = random.Random(seed), []

    def call(number, seat):
        burst = rng.expovariate(200) if rng.random() < bursts else 0
        stalled = stall if seat == pairing.NEW and number % 5 == 4 else 0
        return 0.004 * rng.lognormvariate(0, 0.02) + burst + stalled

    for count in itertools.count(1):
        turns = [range(start, start + 2) for start in range(0, 40, 2)]
        pairs.append(
            [
                {seat: Calls([call(n, seat) for n in turn]) for seat in pairing.SEATS}
                for turn in turns
            ]
        )
        if count >= 4:
            changes = pairing.judge_pairs(pairs, named, 1, 0.03, 1, final=count == 20)
            if count == 20 or pairing.is_decided(changes):
                return Outcome("", changes).verdict


def test_throughput_sees_stalls_and_is_not_fooled_by_load():
    both = ("latency", "throughput")
    assert timed_verdict(0, ("latency",), stall=0.1) == "unchanged"
    for named in (both, ("throughput",)):
        assert {timed_verdict(seed, named, stall=0.002) for seed in range(20)} == {"regressed"}
    loaded = [timed_verdict(seed, both, bursts=0.15) for seed in range(100)]
    assert loaded.count("unchanged") >= 95 and loaded.count("regressed") <= 2


def test_turns_that_others_disturbed_are_no_stalls_though_they_fall_on_one_side():
    def verdict(disturbed):
        calm = dict.fromkeys(pairing.SEATS, Calls([0.01, 0.01]))
        slow = calm | {pairing.NEW: Calls([0.01, 0.09], disturbed)}
        changes = pairing.judge_pairs([[calm] * 9 + [slow]] * 4, ["throughput"], 1, 0.03, 1, False)
        return Outcome("", changes).verdict

    assert (verdict(disturbed=True), verdict(disturbed=False)) == ("unchanged", "regressed")
    assert turn_series.was_disturbed(0.1, waited_s=0.08, others_s=0.07)
    assert not turn_series.was_disturbed(0.1, waited_s=0.08, others_s=0)  # its own threads' doing


def test_the_markdown_leads_with_the_worst_and_stays_short(case):
    def outcome(name, macs):
        changes = exact.compare(made_up(case, macs=1000), made_up(case, macs=macs), Check())
        return Outcome(name, changes, model=name)

    outcomes = [outcome(f"net{n}", 1000 + n) for n in range(900)]
    result = Result(
        "commit abc", [*outcomes, outcome(f"{AWKWARD}\n```\x1b", 3000)], ["Note"] * 9, True
    )
    page = summary.markdown(result)
    shown, _, folded = page.partition("<details>")
    assert shown.startswith("### vitbench check: regressed. MACs +200.00% in &lt;b&gt;")
    assert len(shown.splitlines()) <= 15 and "the model itself +2,000 MACs" in shown
    assert len(page) < 65_536 and "\x1b" not in page and "````yaml" not in shown
    assert "<b>" not in folded.partition("How to accept")[0]
    suite = ElementTree.fromstring(exports.junit(result, False))[0]
    assert (suite.get("failures"), suite.get("errors")) == ("900", "0")


def test_a_crash_cannot_be_accepted_and_a_vanished_case_can(case):
    entries = Check(accept=[{"model": "net", "up_to": {"case": "any"}, "reason": "Retired"}]).accept
    crashed = made_up(case, status="error", reason="Boom.")
    for model, after, verdict in (
        ("net", None, "accepted"),
        ("other", None, "regressed"),
        ("net", crashed, "regressed"),
    ):
        outcome = Outcome("", exact.compare(made_up(case), after, Check()), model=model)
        assert tolerances.with_acceptances(outcome, entries).verdict == verdict


@pytest.mark.parametrize(
    ("up_to", "message"), [({"mac": "5%"}, "Did you mean macs"), ({"macs": 12}, "Write 12%")]
)
def test_a_wrong_acceptance_is_refused(up_to, message):
    with pytest.raises(InputError, match=message):
        suite_of(
            models="deit_tiny", check={"accept": [{"model": "m", "up_to": up_to, "reason": "r"}]}
        )


def test_the_actions_inputs_stay_text(tmp_path):
    step = yaml.safe_load((ROOT / "action.yml").read_text())["runs"]["steps"][-1]
    (tmp_path / "python").write_text('#!/bin/sh\nprintf "%s\\n" "$@"\n')
    (tmp_path / "python").chmod(0o755)
    given = {
        "SUITE": "a b;$(c).yaml",
        "AGAINST": "HEAD^1",
        "EXACT": "true",
        "FAIL_ON_INCONCLUSIVE": "false",
    }
    assert given.keys() == step["env"].keys() and "${{" not in step["run"]
    runner = {"RUNNER_TEMP": str(tmp_path), "GITHUB_OUTPUT": str(tmp_path / "out")}
    environment = {"PATH": f"{tmp_path}:{os.environ['PATH']}"} | given | runner
    words = subprocess.check_output(
        ["bash", "-ec", step["run"]], env=environment, text=True
    ).splitlines()
    assert words[-3:] == ["--exact", "--", given["SUITE"]] and "--against=HEAD^1" in words
