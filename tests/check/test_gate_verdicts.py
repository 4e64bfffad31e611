"""The gate's decisions and its pages, from made-up records."""

import json
import os
import shutil
import subprocess
from xml.etree import ElementTree

import pytest
import yaml
from helpers import AWKWARD, ROOT, answers, made_up, only, suite_of

from vitbench import InputError
from vitbench.check import exports, regressions, summary, tolerances
from vitbench.check.outcomes import Outcome, Result
from vitbench.schema.caveats import Caveat
from vitbench.suite.check_keys import Check


@pytest.fixture(scope="module")
def case():
    return suite_of(models="deit_tiny").plan.cases[0]


def verdicts(before, after):
    return {change.metric: change.verdict for change in regressions.compare(before, after, Check())}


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
        assert verdicts(stopped.but(counts=None), made_up(case))["case"] == "not compared"


def test_the_markdown_leads_with_the_worst_and_stays_short(case):
    def outcome(name, macs):
        changes = regressions.compare(made_up(case, macs=1000), made_up(case, macs=macs), Check())
        return Outcome(name, changes)

    outcomes = [outcome(f"net{n}", 1000 + n) for n in range(900)]
    result = Result(
        "commit abc", [*outcomes, outcome(f"{AWKWARD}\n```\x1b", 3000)], ["Note"] * 9, True
    )
    page = summary.markdown(result)
    shown, _, folded = page.partition("<details>")
    assert shown.startswith("### vitbench check: regressed. MACs +200.00% in &lt;b&gt;")
    assert len(shown.splitlines()) <= 15 and "the model itself: +2,000 MACs" in shown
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
        changes = (
            regressions.compare(made_up(case), after, Check()) if after else [regressions.VANISHED]
        )
        outcome = Outcome(model, changes)
        assert tolerances.with_acceptances(outcome, entries).verdict == verdict


@pytest.mark.parametrize(
    ("keys", "name"),
    [
        ({}, "deit_tiny at 224x224, cpu, batch 1, fp32, inference, sdpa"),
        (
            {"threads": 1, "precision": "bf16", "fuse": True, "runtime": "openvino"},
            "deit_tiny at 224x224, cpu, batch 1, bf16 autocast, inference, openvino, sdpa, fused, 1 thread",
        ),
    ],
)
def test_the_name_by_which_a_service_charts_a_case_stays_the_same(keys, name):
    (case,) = suite_of(models="deit_tiny", **keys).plan.cases
    result = Result("HEAD", [Outcome(case, [], made_up(case))])
    assert list(json.loads(exports.bencher(result))) == [name]


def test_accepting_that_one_case_vanished_excuses_no_other():
    gone, other = (
        Outcome(case, [regressions.VANISHED])
        for case in suite_of(models="deit_tiny", resolutions=[32, 64]).plan.cases
    )
    written = "\n".join(tolerances.entries_to_accept([gone])).replace("reason:", "reason: Retired")
    entries = Check(**yaml.safe_load(written)["check"]).accept
    verdicts = [tolerances.with_acceptances(outcome, entries).verdict for outcome in (gone, other)]
    assert verdicts == ["accepted", "regressed"]
    assert not tolerances.unused_acceptances([gone], entries)
    assert "matches no case" in tolerances.unused_acceptances([other], entries)[0]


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


@pytest.mark.parametrize("form", ["tensor", "object", "masked"])
def test_outputs_that_stop_being_finite_are_a_regression(form):
    finite, broken = (
        only(models={"name": "nets.py:scaled", "args": {"form": form, "by": by}}, metrics="memory")
        for by in ("1", "nan")
    )
    assert verdicts(finite, broken)["output_error"] == "regressed"
    assert "output_error" not in verdicts(broken, broken) | verdicts(broken, finite)


@pytest.mark.parametrize(("lost", "gained", "code"), [(4, 0, 1), (2, 2, 0), (0, 0, 0)])
def test_an_undecided_score_fails_if_its_estimate_is_past_the_tolerance(case, lost, gained, code):
    guessed = {"marks": (Caveat.of("guessed_score", "a guess"),), "preprocessing": "assumed"}
    before = made_up(case, accuracy=answers("1" * 90 + "0" * 10), **guessed)
    ranks = "0" * lost + "1" * (90 - lost + gained) + "0" * (10 - gained)
    changes = regressions.compare(before, before.but(accuracy=answers(ranks)), Check())
    result = Result("HEAD", [Outcome(case, changes)], can_accept=True)
    assert result.exit_code() == code and (result.verdict == "unchanged") == (not lost)
    if code:
        assert "Deciding would take about" in summary.markdown(result)
        assert "<failure" in exports.junit(result, False) and summary.acceptance(result)


@pytest.mark.parametrize(
    ("keys", "can_time", "remedy"),
    [
        ({"check": {"latency": "5%"}}, False, "Use --against"),
        ({"check": {"latency": "5%"}, "metrics": "macs"}, True, "Add latency"),
        ({"check": {"top1": 1}}, True, "`dataset`"),
        ({"check": {"estimate": "1%"}}, True, "`estimate_for`"),
    ],
)
def test_a_tolerance_that_cannot_be_applied_is_refused(keys, can_time, remedy):
    loaded = suite_of(models="deit_tiny", **keys)
    with pytest.raises(InputError, match=remedy):
        tolerances.refuse_unused(loaded.suite.check, loaded.plan, can_time)
    tolerances.refuse_unused(Check(macs="1%"), loaded.plan, can_time)


def test_a_stated_tolerance_with_no_figure_to_hold_is_not_compared(case):
    here, there = (made_up(case, hardware=name) for name in "AB")
    for settings, verdict in ((Check(), "inconclusive"), (Check(memory="2%"), "not compared")):
        assert Outcome(case, regressions.compare(here, there, settings)).verdict == verdict


@pytest.mark.parametrize(("ms", "fails"), [(15, False), (100, True)])
def test_a_stored_timing_gates_only_far_past_any_drift(case, ms, fails):
    changes = regressions.stored_timing(made_up(case, ms=10), made_up(case, ms=ms), 0.03)
    assert Result("stored", [Outcome(case, changes)]).fails() == fails


@pytest.mark.parametrize(("has_a_gpu", "installs"), [(False, 2), (True, 1)])
def test_the_action_installs_no_cuda_without_a_gpu_and_lets_git_read_the_checkout(
    tmp_path, has_a_gpu, installs
):
    install, check = yaml.safe_load((ROOT / "action.yml").read_text())["runs"]["steps"]
    python = '#!/bin/sh\n[ "$3" != show ] && echo "$@" "$GIT_CONFIG_KEY_0"\n'
    for name in ("python", *["nvidia-smi"] * has_a_gpu):
        (tmp_path / name).write_text(python)
        (tmp_path / name).chmod(0o755)
    (tmp_path / "mktemp").symlink_to(shutil.which("mktemp"))
    given = {"PATH": str(tmp_path), "RUNNER_OS": "Linux", "RUNNER_TEMP": str(tmp_path)}
    given |= {"GITHUB_OUTPUT": os.devnull, "EXACT": "true", "FAIL_ON_INCONCLUSIVE": "false"}
    said, checked = (
        subprocess.check_output([shutil.which("bash"), "-ec", step["run"]], env=given, text=True)
        for step in (install, check)
    )
    assert (said.count("pip install"), "whl/cpu" in said) == (installs, not has_a_gpu)
    assert checked.split()[-1] == "safe.directory"


def test_a_change_cannot_shorten_either_budget_by_lengthening_the_other():
    assert tolerances.stricter(Check(), Check(seconds=21))[0].budget == (21, 150)
    short, _ = tolerances.stricter(Check(seconds=5), Check(seconds=5))
    assert (short.budget, short.seconds_before_failing) == ((5, 5), 150)
