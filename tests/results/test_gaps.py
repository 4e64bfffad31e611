"""Gaps between profiles, on seeded samples."""

import numpy as np
import pytest
from helpers import suite_of

from vitbench.report import gap_pages
from vitbench.results import gaps
from vitbench.schema.profile import OUTSIDE, Part, Profile, Share, merged
from vitbench.schema.series import Series

USUAL = {
    **{(f"blocks.{n}.mlp.fc1", "mlp"): 5 for n in range(4)},
    **{(f"blocks.{n}.attn", "movement"): 0.5 for n in range(4)},
    **{(f"blocks.{n}.norm1", "norm"): 0.5 for n in range(4)},
    ("", OUTSIDE): 1,
}


def profile_of(case, milliseconds=USUAL, seed=0, doubts=()):
    """Make up what four processes saw, each part with 10% of noise."""
    random, seconds = np.random.default_rng(seed), sum(milliseconds.values()) / 1e3
    ends = {"low_s": seconds / 1.03, "high_s": seconds * 1.03}
    latency = Series(samples_s=[seconds], median_s=seconds, method="", **ends)

    def one_process():
        seen = np.array([*milliseconds.values()]) * random.lognormal(0, 0.1, len(milliseconds))
        parts = [
            Part(module=module, kind=kind, shares=[share])
            for (module, kind), share in zip(milliseconds, seen / seen.sum(), strict=True)
        ]
        whole = {"": Share(seconds=seconds)}
        facts = {"hardware": "", "peak_memory_bytes": 1, "uncounted": (), "doubts": doubts}
        return Profile(
            case=case, latency=latency, parts=parts, by_kind={}, by_module=whole, **facts
        )

    return merged([one_process() for _ in range(4)])


def gap_to(milliseconds, seed=0, **keys):
    a, b = suite_of(models=[{"name": "deit_tiny", "label": label} for label in "AB"]).plan.cases
    (gap,) = gaps.between(
        [profile_of(a, seed=seed + 1000), profile_of(b, milliseconds, seed, **keys)]
    )
    return gap


@pytest.mark.parametrize(
    ("planted", "kind", "module"),
    [
        ({("blocks.2.attn", "movement"): 8.5}, "movement", "blocks.2.attn"),
        ({(f"blocks.{n}.norm1", "norm"): 2.5 for n in range(4)}, "norm", "blocks.*.norm1"),
        ({("head", OUTSIDE): 8}, OUTSIDE, "head"),
    ],
)
def test_a_planted_cost_comes_first_and_the_parts_add_up(planted, kind, module):
    gap = gap_to(USUAL | planted)
    assert (gap.slower, gap.parts[0].kind, gap.parts[0].modules) == ("B", kind, (module,))
    assert sum(part.seconds.value for part in gap.parts) == pytest.approx(gap.seconds.value)
    assert gap.seconds.value == pytest.approx(0.008)
    assert gap_pages.answer(gap).startswith("B takes 8.0 ms longer than A (")


def test_a_part_within_noise_is_seldom_named():
    found = [gap_to(USUAL | {("head", "activation"): 8}, seed) for seed in range(40)]
    named = [[part.kind for part in gap.parts if part.is_shown] for gap in found]
    assert named.count(["activation"]) >= 38


def test_twins_show_no_difference_and_a_doubt_is_marked():
    gap = gap_to(USUAL, doubts=("other processes held its cores",))
    answer = gap_pages.answer(gap)
    assert answer.startswith("No difference shown") and "† B: other processes held" in answer
    assert not any(part.is_shown for part in gap.parts)


def test_a_part_that_both_designs_have_under_other_names_is_not_blamed():
    renamed = {
        (f"stages.0.{module}" if module else "", kind): ms for (module, kind), ms in USUAL.items()
    }
    gap = gap_to(renamed | {("stages.0.downsample", "movement"): 4})
    assert gap.parts[0].modules == ("stages.0.downsample",)


@pytest.mark.parametrize(
    ("keys", "pairs"),
    [
        ({"resolutions": [32, 64]}, [("deit_tiny, 32x32", "deit_tiny, 64x64")]),
        ({"runtime": ["torch", "openvino"]}, [("deit_tiny, openvino", "deit_tiny, torch")]),
        (
            {"models": ["deit_tiny", "mixer_s32"], "resolutions": [32, 64]},
            [(f"deit_tiny, {size}", f"mixer_s32, {size}") for size in ("32x32", "64x64")],
        ),
    ],
)
def test_each_case_is_set_against_its_like(keys, pairs):
    cases = suite_of(**{"models": "deit_tiny"} | keys).plan.cases
    found = gaps.between(list(map(profile_of, cases)))
    assert [tuple(sorted([gap.slower, gap.faster])) for gap in found] == pairs
