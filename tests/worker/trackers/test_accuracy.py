"""Scoring through each workload, the paired drop, marks, and going on after a stop."""

import json
from dataclasses import replace

import pytest
from drawn import NAMES, PLAIN, class_folders, picture, samples, write
from helpers import HERE, cli, in_this_process, jobs_of, measure, only, suite_of

import vitbench
from vitbench.subject.source import Source
from vitbench.worker.trackers import accuracy

COLOURS = {"name": "drawn.py:colours", "preprocess": PLAIN}


@pytest.fixture(scope="module")
def photos(tmp_path_factory):
    return str(class_folders(tmp_path_factory.mktemp("val")))


def records(photos, **keys):
    keys = {"models": COLOURS, "resolutions": 16, "metrics": "accuracy", "dataset": photos} | keys
    return list(measure(suite_of(**keys)).values())


@pytest.mark.parametrize(
    "settings",
    [
        {"batch_sizes": 7, "channels_last": True, "precision": "bf16"},
        {"batch_sizes": 64, "precision": "bf16", "cast": "weights"},
        {"batch_sizes": 4, "runtime": "onnxruntime"},
        {"batch_sizes": 4, "runtime": "openvino"},
        {"fuse": True, "models": COLOURS | {"name": "drawn.py:in_place"}},
    ],
    ids=str,
)
def test_each_variant_is_scored_and_paired_with_eager_fp32_though_that_is_not_listed(
    photos, settings
):
    variant, reference = records(photos, **settings)
    assert (reference.case.kind, reference.case.is_reference, reference.drop) == (
        "probe",
        True,
        (0, 0, 0),
    )
    assert (variant.accuracy.top1.value, variant.accuracy.images_scored) == (80, 30)
    assert variant.drop.low < variant.drop.value == 0 < variant.drop.high
    assert variant.fidelity.error < 0.02 and variant.decides("top1_drop")


@pytest.mark.parametrize("runtime", ["torch", "onnxruntime"])
def test_int8_is_never_scored_on_what_it_was_calibrated_on(photos, runtime):
    plain, narrow, *_ = records(photos, precision=["fp32", "int8"], runtime=runtime)
    calibration = Source(narrow.case, HERE).build().images.contents
    in_order = [file for *_, file in sorted(samples(), key=lambda each: (each[1], each[0]))]
    assert [sign == "-" for sign in narrow.accuracy.ranks] == [
        file in calibration for file in in_order
    ]
    assert (plain.accuracy.images_scored, narrow.disagreement.images) == (30, 24)


def test_calibration_takes_images_beyond_the_limit_or_those_that_are_given(photos, tmp_path):
    limited, _ = records(photos, precision="int8", dataset={"path": photos, "limit": 20})
    write(
        tmp_path,
        {"copy.png": samples()[3][2], "other.png": picture(1, 99), "third.png": picture(2, 99)},
    )
    given, _ = records(photos, precision="int8", images=str(tmp_path))
    assert (limited.accuracy.images_scored, given.accuracy.images_scored) == (20, 29)


@pytest.mark.parametrize(
    ("names", "model", "cause"),
    [
        (
            NAMES,
            {"name": "deit_tiny", "args": {"depth": 1, "num_classes": 3}},
            "weights are random",
        ),
        ("012", COLOURS | {"args": {"outputs": 7, "places": [6, 5, 0]}}, "in another order"),
        ("123", COLOURS | {"args": {"outputs": 9}}, "off by one"),
        (
            ("1", "2", "10"),
            COLOURS | {"args": {"outputs": 12, "places": [1, 4, 2]}},
            "sorted as text",
        ),
    ],
)
def test_a_score_that_the_labels_or_weights_spoil_is_marked_with_its_cause(
    tmp_path, names, model, cause
):
    (record,) = records(str(class_folders(tmp_path, names)), models=model)
    assert cause in record.doubts("measured_top1")[0] and not record.decides("measured_top1")


def test_a_stopped_scoring_goes_on_where_it_was(photos, tmp_path, monkeypatch):
    (job,) = jobs_of(suite_of(models=COLOURS, resolutions=16, metrics="accuracy", dataset=photos))
    job = replace(job, predictions=tmp_path)
    whole = in_this_process(job).accuracy
    (file,) = tmp_path.iterdir()
    lines = file.read_text().splitlines(keepends=True)
    assert json.loads(lines[0]) == {
        "checksum": whole.checksums[:2],
        "position": 0,
        "image": "a_red/im000.png",
        "label": 0,
        "predicted": 1,
        "rank": pytest.approx(2.5, abs=0.5),
    }
    file.write_text("".join(lines[:20]) + lines[20][:9])
    ranked, calls = accuracy._ranked, []
    monkeypatch.setattr(accuracy, "_ranked", lambda *args: calls.append(1) or ranked(*args))
    assert in_this_process(job).accuracy == whole
    assert len(calls) == 10 and file.read_text() == "".join(lines)


def test_training_has_no_accuracy(photos):
    record = only(models=COLOURS, mode="train", dataset=photos, metrics="accuracy")
    assert (record.status, record.why_empty("measured_top1")) == ("ok", "n/a")


@pytest.mark.slow
def test_a_whole_run_from_flags_and_its_refusals(tmp_path):
    class_folders(tmp_path / "val")
    bench = [
        "bench",
        f"{HERE}/drawn.py:colours",
        "-r",
        16,
        "--device",
        "cpu",
        "--seconds",
        0.1,
        "--dataset",
        "val",
        "--out",
        "run",
    ]
    refused = cli(*bench, "--arg", "outputs=5", cwd=tmp_path)
    assert (
        refused.returncode == 2
        and "5 outputs" in refused.stderr
        and not (tmp_path / "run").exists()
    )
    bench += ["--precision", "fp32,bf16", "--metric", "latency", "--limit", 25]
    done = cli(*bench, cwd=tmp_path)
    assert done.returncode == 0 and "25 images of val" in done.stdout, done.stderr
    plain, half = (
        vitbench.load(tmp_path / "run").sort_values("precision", ascending=False).itertuples()
    )
    assert (
        plain.measured_top1_low < plain.measured_top1 < plain.measured_top1_high
        and plain.latency_ms
    )
    assert (half.images_scored, half.top1_drop, half.measured_top5) == (25, 0, 100)
    assert "assumed" in half.preprocessing and half.top1_drop_high > 0
    assert (tmp_path / "run/plots/measured_top1_by_cost.png").exists()
    write(tmp_path, {"val/a_red/new.png": picture(0, 1)})
    assert "val changed" in cli(*bench, "--resume", cwd=tmp_path).stderr
