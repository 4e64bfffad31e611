import csv
import json
from fractions import Fraction

import jsonschema
import pytest
import yaml
from helpers import ROOT, suite_of

from vitbench import InputError
from vitbench.suite import expressions, loading, planning
from vitbench.suite.keys import Suite, json_schema

CLEAN = """\
models:
  - {name: swin_tiny, label: Schwäne 模型, args: {drop_path: 0.01}}
resolutions: [224, 480x640]
batch_sizes: [1]
precision: [bf16]
timing: {seconds: 0.01}
"""


@pytest.fixture
def load(tmp_path):
    def loaded(content):
        file = tmp_path / "süite.yaml"
        file.write_bytes(content if isinstance(content, bytes) else content.encode())
        return loading.load(file).suite

    return loaded


@pytest.mark.parametrize(
    "typed",
    [
        b"\xef\xbb\xbf" + CLEAN.encode(),
        CLEAN.encode("utf-16"),
        CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("[1]", "1").replace("[bf16]", "bf16"),
        CLEAN.replace("224", '"224"').replace("[1]", '["1"]'),
        *(
            CLEAN.replace("480x640", size)
            for size in ("480X640", "480×640", "[480, 640]", "480 x 640")
        ),
        *(CLEAN.replace("swin_tiny", name) for name in ("Swin_Tiny", "swin-tiny")),
        *(CLEAN.replace("bf16", name) for name in ("BF16", "bfloat16", "torch.bfloat16")),
        CLEAN.replace("0.01", "1e-2"),
        CLEAN + "check: {memory: 1%}\n",
        CLEAN.replace("[224,", "[224, 224x224,"),
        "x-base: &base {name: swin_tiny}\n" + CLEAN.replace("name: swin_tiny", "<<: *base"),
        CLEAN + "claims:\n",
    ],
)
def test_a_suite_as_people_type_it(load, typed):
    assert load(typed) == load(CLEAN)
    assert planning.plan(load(typed)) == planning.plan(load(CLEAN))


def claim(text):
    return f"models: [swin_tiny]\nclaims:\n  - {{id: a, model: swin_tiny, {text}}}"


BOMB = "x-0: &a0 [1, 1, 1, 1, 1, 1, 1, 1, 1]\n" + "".join(
    f"x-{i}: &a{i} [{', '.join([f'*a{i - 1}'] * 9)}]\n" for i in range(1, 12)
)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (
            CLEAN.replace("resolutions", "resolution"),
            r":3: resolution: unknown key.*mean resolutions",
        ),
        (CLEAN.replace("label", "lable"), r":2: models\[0\]\.lable: .*mean label"),
        (CLEAN + "precision: fp32\n", r":7: precision: .*repeated; it is first on line 5"),
        (CLEAN.replace("  - ", "\t- "), r":2:1: there is a tab"),
        (CLEAN.replace("224", "0"), r":3: resolutions\[0\]: a side must be from 1"),
        (CLEAN.replace("640", "-640"), r":3: resolutions\[1\]: a side must be from 1"),
        (CLEAN.replace("224", "99999"), r"from 1 to 16384"),
        (CLEAN.replace("[224, 480x640]", "224, 448"), r"in brackets"),
        (CLEAN.replace("[1]", "[1.5]"), r":4: batch_sizes\[0\]: .*whole number"),
        (CLEAN.replace("bf16", "bf61"), r":5: precision\[0\]: .*mean bf16"),
        (CLEAN.replace("swin_tiny", "swin_tny"), r":2: models\[0\]\.name: .*mean swin_tiny"),
        (CLEAN.replace("seconds: 0.01", "seconds: .inf"), r":6: timing\.seconds"),
        (CLEAN.encode("utf-8").replace("ä".encode(), b"\xe4"), r"Save it as UTF-8"),
        (CLEAN + "check: {latency: 5}", r"check\.latency: .*Write 5% or 0\.05"),
        ("name:\u00a0x\n" + CLEAN, r"no-break spaces"),
        ("", r"a suite is a mapping"),
        ("name: x", r"'models' is missing"),
        ("models: []", r"empty"),
        (
            "models: [{name: deit_tiny, label: A}, {name: swin_tiny, label: A}]",
            r"two models are called 'A'",
        ),
        ("models: !!python/object/apply:os.getcwd []", r"tag .* is not allowed"),
        ("models: &a [*a]", r"contains itself"),
        pytest.param("models: " + "[" * 5000, r"nested", id="deep"),
        pytest.param(BOMB, r"aliases expand", id="aliases"),
        pytest.param("#" * 2_000_000, r"at most 1,000,000 bytes", id="large"),
        (
            "models: swin_tiny\nresolutions: {from: 1, to: 16000, step: 1}\nbatch_sizes: [1,2,3,4,5,6,7]",
            "112,000 cases",
        ),
        (claim("kind: scalling"), r":3: claims\[0\]: .*mean scaling"),
        (claim("kind: scaling"), r":3: claims\[0\]: the key 'degree' is missing"),
        (claim("kind: scaling, degre: 1"), r"claims\[0\]\.degre: .*mean degree"),
        (
            claim("kind: value, equals: 1").replace("model: swin_tiny", "model: Swin-X"),
            r"no built-in model",
        ),
        (claim("kind: formula, equals: H*w"), r"no variable 'w'"),
        (claim("kind: formula, equals: \"__import__('os').getcwd()\""), r"not allowed"),
        (claim("kind: formula, equals: 9^9^9"), r"exponent"),
        (claim("kind: formula, equals: (H^60)^60"), r"passes 2\^512"),
        (claim("kind: formula, equals: 1/(H-W)"), r"divides by zero"),
        (claim("kind: scaling, degree: 1, metric: latency, module: head"), r"whole models only"),
    ],
)
def test_an_error_gives_the_file_the_place_and_the_cause(load, content, message):
    with pytest.raises(InputError, match=r"süite\.yaml.*" + message):
        load(content)


def test_words_that_yaml_would_turn_into_other_things_stay_text(load):
    suite = load("models: [{name: deit_tiny, label: no}, {name: swin_tiny, label: 1.10}]")
    assert [model.label for model in suite.models] == ["no", "1.10"]


def test_expressions_are_exact():
    variables = {"H": Fraction(10), "k": Fraction(3)}
    assert expressions.evaluate("0.1 + 0.2 == 0.3", variables) == 1
    assert expressions.evaluate("floor(H/k) + ceil(H/k) - 2*k^2 + H/k", variables) == Fraction(
        -23, 3
    )


def test_a_claim_shares_the_sweeps_cases_and_brings_the_rest(load):
    suite = load(claim("kind: scaling, degree: 1, resolutions: [224, 448, 672]"))
    assert [(case.kind, case.height, case.is_timed) for case in planning.plan(suite).cases] == [
        ("model", 224, True),
        ("probe", 448, False),
        ("probe", 672, False),
    ]


@pytest.mark.parametrize("name", loading.builtin_suites())
def test_builtin_suites_load_survive_storage_and_fit_the_schema(name):
    scored = name in ("int8", "resolution")
    suite = loading.load(name, {"dataset": {"path": "val"}} if scored else None).suite
    restored = Suite.model_validate(json.loads(json.dumps(suite.stored())))
    assert planning.plan(restored) == planning.plan(suite)
    jsonschema.validate(yaml.safe_load(loading.builtin_suites()[name].read_bytes()), json_schema())


def test_the_published_schema_is_current_and_rejects_a_wrong_key():
    def meaning(text):
        """Without what some versions of pydantic spell out, and others leave implied."""
        return json.loads(
            text,
            object_hook=lambda node: {
                key: value
                for key, value in node.items()
                if not (key == "enum" and "const" in node)
                and (key, value) != ("additionalProperties", True)
            },
        )

    published = (ROOT / "docs/suite.schema.json").read_text()
    assert meaning(published) == meaning(json.dumps(json_schema()))
    with pytest.raises(jsonschema.ValidationError):
        jsonschema.validate({"models": "swin_tiny", "resolutons": 224}, json_schema())


def test_the_published_suite_covers_every_published_count():
    claimed = {
        (c.model, c.resolution[0], c.metric, round(c.equals))
        for c in loading.load("published").suite.claims
    }
    table = csv.DictReader((ROOT / "vitbench/data/published.csv").read_text().splitlines())
    assert claimed == {
        (row["model"], int(row["resolution"] or 224), metric, round(float(row[column]) * unit))
        for row in table
        for metric, column, unit in (("params", "params_m", 1e6), ("macs", "gmacs", 1e9))
        if row[column]
    }


@pytest.mark.parametrize("stop", [KeyboardInterrupt, SystemExit])
def test_a_signal_that_lands_while_a_suite_is_stored_is_still_a_stop(stop, monkeypatch):
    class Interrupting:
        def __eq__(self, other):
            raise stop

        __hash__ = None

    suite = suite_of(models="deit_tiny", resolutions=224).suite
    monkeypatch.setattr("vitbench.schema.names.NATIVE", Interrupting())
    with pytest.raises(stop):
        suite.stored()
