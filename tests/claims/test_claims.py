import pytest
from helpers import made_up, verdict_on

from vitbench.schema.telemetry import Telemetry
from vitbench.suite import loading

CATALOGUE = {claim["id"]: claim for claim in loading.load("claims").suite.stored()["claims"]}
SHALLOW_SWIN = {"name": "swin_tiny", "args": {"depths": [2], "heads": [3]}}
GLOBAL_SWIN = {"name": "swin_tiny", "args": {"depths": [2], "heads": [3], "window": 9999}}


@pytest.mark.parametrize(
    ("claim", "broken"),
    [
        (CATALOGUE["swin-linear"] | {"model": SHALLOW_SWIN}, GLOBAL_SWIN),
        (
            CATALOGUE["t2t-token-length"]
            | {"resolutions": "47x61", "over": {"k": [4, 7], "s": 3, "p": 2}},
            "broken_models.py:t2t_with_the_wrong_stride",
        ),
        (
            CATALOGUE["swin-cyclic-shift"] | {"resolutions": "56x84"},
            "broken_models.py:swin_whose_mask_leaks",
        ),
        (
            CATALOGUE["convit-gate"] | {"resolutions": 64},
            "broken_models.py:convit_with_the_gate_reversed",
        ),
        (
            {"kind": "value", "model": "swin_tiny", "equals": "4.5e9", "tolerance": 0.02},
            {"name": "swin_tiny", "args": {"window": 56}},
        ),
        (
            {"kind": "comparison", "model": SHALLOW_SWIN, "than": "deit_small", "resolutions": 896},
            GLOBAL_SWIN,
        ),
    ],
    ids=["scaling", "formula", "property: mask", "property: gate", "value", "comparison"],
)
def test_breaking_the_model_flips_the_verdict(claim, broken):
    assert verdict_on(claim).verdict == "holds"
    verdict = verdict_on(claim | {"model": broken})
    assert verdict.verdict == "refuted"
    assert verdict.evidence["counterexample"]


@pytest.mark.parametrize(
    "claim", [c for c in CATALOGUE.values() if c["kind"] == "property"], ids=lambda c: c["id"]
)
def test_the_catalogues_properties(claim):
    assert verdict_on(claim | {"resolutions": claim["resolutions"][-1:]}).verdict == claim["expect"]


def linear(model, **keys):
    return {"kind": "scaling", "model": model, "degree": 1, "resolutions": [32, 64, 96, 128]} | keys


def test_a_quadratic_term_of_a_thousandth_refutes_linearity():
    verdict = verdict_on(
        linear("nets.py:NearlyLinear", resolutions=["32x32", "32x64", "32x96", 64])
    )
    assert (verdict.verdict, verdict.evidence["law"]) == ("refuted", "1/16384 P^2 + 252 P")
    assert 4096**2 / 16384 / verdict.evidence["points"][-1]["value"] == pytest.approx(
        0.001, rel=0.02
    )


def test_a_lower_degree_refutes_too():
    assert verdict_on(linear("nets.py:tiny", degree=2)).verdict == "refuted"


def test_a_degree_in_a_modules_tokens():
    model = {"name": "vit_tiny_patch16", "args": {"depth": 1}}
    verdict = verdict_on(linear(model, degree=2, module="blocks.0", tokens="blocks.0"))
    assert (verdict.verdict, verdict.evidence["law"]) == ("holds", "384 N^2 + 442368 N")


@pytest.mark.parametrize(
    ("claim", "why"),
    [
        (linear("nets.py:tiny", resolutions=[32, 64]), "takes 3 different sizes"),
        (linear("nets.py:tiny", resolutions=["32x64", "64x32", 32]), "takes 3 different sizes"),
        (linear("deit_tiny", resolutions=[32, 64, 96, 100]), "cannot run at 100x100"),
        (linear("nets.py:Fourier"), "MACs leave out aten::_fft"),
        (
            {"kind": "property", "model": "nets.py:tiny", "function": "builtins:callable"},
            "size of an error",
        ),
        (
            {
                "kind": "formula",
                "model": "nets.py:tiny",
                "module": "0",
                "metric": "tokens",
                "equals": 1,
            },
            "metric: shape",
        ),
        (
            linear({"name": "nets.py:Faulty", "args": {"fault": "raises"}}, metric="memory"),
            "on purpose",
        ),
        (linear("nets.py:tiny", module="nowhere"), "no module 'nowhere'"),
        ({"kind": "formula", "model": "nets.py:tiny", "equals": 1, "where": "H < 0"}, "No point"),
        ({"kind": "property", "model": "nets.py:tiny", "function": "builtins:sum"}, "failed at"),
    ],
)
def test_what_cannot_be_decided_never_holds(claim, why):
    verdict = verdict_on(claim)
    assert verdict.verdict == "inconclusive"
    assert why in verdict.evidence["summary"]


def timed(milliseconds, **fields):
    return lambda suite: {c.id: made_up(c, ms=milliseconds(c), **fields) for c in suite.plan.cases}


@pytest.mark.parametrize(
    ("power", "spread", "degree", "expected"),
    [
        (1, 0.01, 1, "holds"),
        (2, 0.01, 2, "holds"),
        (2, 0.01, 1, "refuted"),
        (1, 0.01, 2, "refuted"),
        (1.5, 0.01, 2, "inconclusive"),
        (1, 0.5, 1, "inconclusive"),
        (0, 0.01, 1, "inconclusive"),
        (0, 0.01, 0, "holds"),
        (0.1, 0.01, 0, "refuted"),
    ],
)
def test_measured_scaling_allows_for_a_fixed_overhead(power, spread, degree, expected):
    results = timed(lambda case: 5 + (case.pixels / 1024) ** power, spread=spread)
    claim = linear("deit_tiny", metric="latency", degree=degree, resolutions=[32, 64, 96, 128, 192])
    assert verdict_on(claim, results).verdict == expected


@pytest.mark.parametrize(
    ("power", "spread", "expected"),
    [
        (1.1, 0.01, "holds"),
        (1.5, 0.01, "refuted"),
        (0.3, 0.01, "refuted"),
        (1, 0.5, "inconclusive"),
    ],
)
def test_without_an_overhead_the_slope_is_over_the_sizes_that_were_timed(power, spread, expected):
    def results(loaded):
        return {
            case.id: made_up(case, ms=case.pixels**power, spread=spread)
            if case.height < 128
            else made_up(case, status="skipped")
            for case in loaded.plan.cases
        }

    claim, sizes = {"kind": "scaling", "model": "deit_tiny", "degree": 1}, [32, 64, 96, 128]
    claim |= {"metric": "latency", "overhead": False}
    verdict = verdict_on(claim, results, resolutions=sizes)
    assert verdict.verdict == expected and "From 32x32 to 96x96" in verdict.evidence["summary"]
    assert verdict.evidence["fit"]["exponent"] == pytest.approx(power)
    assert verdict_on(claim | {"resolutions": sizes}, results).verdict == "inconclusive"


@pytest.mark.parametrize(
    ("keys", "fields", "expected"),
    [
        ({}, {}, "holds"),
        ({"equals": 150}, {}, "refuted"),
        ({}, {"spread": 0.4}, "inconclusive"),
        ({"hardware": "V100"}, {}, "inconclusive"),
        ({"hardware": "A10"}, {"hardware": "NVIDIA A100"}, "inconclusive"),
        ({"hardware": "V100"}, {"hardware": "Tesla V100-SXM2"}, "holds"),
        ({}, {"telemetry": Telemetry(throttled=True)}, "inconclusive"),
    ],
)
def test_a_published_timing(keys, fields, expected):
    claim = {
        "kind": "value",
        "model": "deit_tiny",
        "metric": "throughput",
        "equals": 100,
        "tolerance": "5%",
    }
    assert verdict_on(claim | keys, timed(lambda case: 10, **fields)).verdict == expected


@pytest.mark.parametrize(
    ("keys", "expected"),
    [
        ({"relation": "less"}, "refuted"),
        ({"relation": "overtakes"}, "holds"),
        ({"relation": "less", "resolutions": [96, 128]}, "holds"),
        ({"relation": "more", "resolutions": [32, 64]}, "inconclusive"),
        ({"relation": "ratio", "factor": 2, "tolerance": 0.1, "resolutions": 32}, "holds"),
        ({"relation": "ratio", "factor": 3, "tolerance": 0.1, "resolutions": 32}, "refuted"),
    ],
)
def test_measured_comparisons(keys, expected):
    claim = {"kind": "comparison", "metric": "latency", "model": "swin_tiny", "than": "deit_tiny"}
    results = timed(lambda case: 64 if case.model == "swin_tiny" else case.height)
    assert verdict_on(claim | {"resolutions": [32, 64, 96]} | keys, results).verdict == expected


def test_timings_from_unlike_hardware_are_not_compared():
    def results(suite):
        return {c.id: made_up(c, ms=len(c.model), hardware=c.model) for c in suite.plan.cases}

    claim = {"kind": "comparison", "metric": "latency", "order": ["swin_tiny", "swin_small"]}
    assert "unlike hardware" in verdict_on(claim, results).evidence["summary"]


def test_every_crossing_is_listed():
    claim = CATALOGUE["swin-always-cheaper-than-deit"] | {
        "model": "swin_tiny",
        "than": "deit_small",
    }
    assert len(verdict_on(claim).evidence["crossings"]) == 4


@pytest.mark.parametrize(
    ("shape", "expected"), [([4, 56, 56], "holds"), ([4, 4, 56, 56], "refuted")]
)
def test_a_shape_may_repeat_a_length(shape, expected):
    claim = {"kind": "formula", "model": "nets.py:tiny", "module": "0", "metric": "shape"}
    assert verdict_on(claim | {"equals": shape}).verdict == expected


def test_latencies_at_unlike_batch_sizes_are_not_compared():
    def results(suite):
        found = timed(lambda case: len(case.model))(suite)
        return {k: r.model_copy(update={"batch_size": len(r.case.model)}) for k, r in found.items()}

    claim = {"kind": "comparison", "metric": "latency", "order": ["swin_tiny", "swin_small"]}
    assert "unlike batch sizes" in verdict_on(claim, results, batch_sizes="max").evidence["summary"]


@pytest.mark.parametrize(
    ("layout", "equals", "verdict"),
    [
        ("flat", ["H * W", 3], "holds"),
        ("first", ["H * W", 3], "holds"),
        ("rows", ["H", "W", 3], "holds"),
        ("rows", ["H * W", 3], "inconclusive"),
    ],
)
def test_a_first_axis_that_holds_tokens_is_not_taken_for_the_batch(layout, equals, verdict):
    model = {"name": "nets.py:tokens", "label": "net", "args": {"layout": layout}}
    claim = {"kind": "formula", "model": "net", "metric": "shape", "module": "0", "equals": equals}
    assert verdict_on(claim, models=model, resolutions=[4, 6]).verdict == verdict
