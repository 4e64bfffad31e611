"""Claims about a researcher's own block: over its arguments, and on work that MACs leave out."""

import pytest
from helpers import HERE, suite_of, verdict_on

from vitbench import InputError
from vitbench.counting import laws
from vitbench.worker import in_process

LINEAR = {"kind": "scaling", "degree": 1, "resolutions": [16, 24, 32]}
SWEPT = {"name": "handwritten.py:neighbourhood", "label": "Mine", "over": {"k": [3, 5, 7, 9]}}


def on_the_sweep(**claim):
    return verdict_on({"model": "Mine", **claim}, models=SWEPT, resolutions=16)


def test_full_attention_written_by_hand_is_not_linear():
    assert verdict_on(LINEAR | {"model": "handwritten.py:broadcast_net"}).verdict == "refuted"
    assert verdict_on(LINEAR | {"model": "handwritten.py:neighbourhood"}).verdict == "holds"


def test_a_law_does_not_hold_while_other_work_grows_faster():
    verdict = verdict_on(LINEAR | {"model": "handwritten.py:distance_net"})
    assert verdict.verdict == "inconclusive"
    assert "elementwise work and its largest tensor grow faster" in verdict.evidence["summary"]
    within = verdict_on(LINEAR | {"model": "handwritten.py:distance_net", "module": "embed"})
    assert within.verdict == "holds"


def test_a_found_law_says_so_too(monkeypatch):
    monkeypatch.chdir(HERE)
    found = in_process.laws(suite_of(models="handwritten.py:unreduced_net"), (16, 32))
    assert "grow faster" in found.uncounted["handwritten.py:unreduced_net"][0]


@pytest.mark.parametrize(
    ("counts", "faster"),
    [
        ([10**9 + 10**6 * x + x * x for x in (1, 2, 3, 4)], True),
        ([max(22, 10 * x) for x in (1, 2, 3, 4)], False),
        ([x * x for x in (1, 2, 3)], True),
        ([0, 0, 0], False),
    ],
)
def test_what_outgrows_a_line(counts, faster):
    assert laws.outgrows(enumerate(counts, 1), 1) is faster


def test_a_degree_in_an_argument():
    verdict = on_the_sweep(kind="scaling", over="k", degree=1)
    assert verdict.verdict == "holds" and verdict.evidence["law"] == "256 k + 6144"
    assert on_the_sweep(kind="scaling", over="k", degree=2).verdict == "refuted"


def test_a_formula_has_the_swept_argument_as_a_variable():
    assert on_the_sweep(kind="formula", equals="H*W*(24 + k)").verdict == "holds"
    verdict = on_the_sweep(kind="formula", equals="H*W*(24 + 3)")
    assert "At k=5, H=16" in verdict.evidence["summary"]


def test_a_comparison_is_about_each_value():
    assert on_the_sweep(kind="comparison", than="handwritten.py:broadcast_net").verdict == "holds"
    middle = {"name": "handwritten.py:neighbourhood", "args": {"k": 7}}
    assert on_the_sweep(kind="comparison", than=middle).verdict == "refuted"


@pytest.mark.parametrize(
    ("claim", "words"),
    [
        ({"kind": "scaling", "degree": 1}, "add `over: k`"),
        ({"kind": "scaling", "degree": 1, "over": "j"}, "sweeps j"),
        ({"kind": "scaling", "degree": 1, "over": "k", "resolutions": [16, 32]}, "one size"),
        ({"kind": "value", "equals": 1}, "one model"),
    ],
)
def test_a_claim_that_cannot_range_says_why(claim, words):
    with pytest.raises(InputError, match=words):
        on_the_sweep(**claim)
