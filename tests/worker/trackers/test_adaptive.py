"""Where the cost depends on the image, every figure is over the same images."""

import json
import statistics

import pytest
from adaptive_nets import DEEP, SHALLOW
from helpers import HERE, only
from hypothesis import given, settings, strategies
from PIL import Image

import vitbench
from vitbench.counting.over_images import Batch, OverImages
from vitbench.report.plots import paper
from vitbench.results import columns, flat
from vitbench.worker import limits

# The first is dark. Each four have a bright one, but for the last.
BRIGHT = [False, True, True, False, False, False, False, True, False, False, False, False]


@pytest.fixture(scope="module")
def photos(tmp_path_factory):
    folder = tmp_path_factory.mktemp("photos")
    for number, is_bright in enumerate(BRIGHT):
        (place := folder / str(number // 6)).mkdir(exist_ok=True)
        Image.new("RGB", (8, 8), (230 * is_bright, number, 0)).save(place / f"{number:02}.png")
    return str(folder)


def entry(name):
    return {"name": f"{HERE}/adaptive_nets.py:{name}", "preprocess": {"mean": 0, "std": 1}}


def measured(name, photos, **keys):
    return only(models=entry(name), resolutions=8, images=photos, **{"metrics": "macs"} | keys)


@pytest.mark.parametrize("metrics", ["macs", "memory"])
@pytest.mark.parametrize(
    ("name", "batch", "deep_share"),
    [
        ("AnyGoesOn", 1, 3 / 12),
        ("AnyGoesOn", 4, 8 / 12),
        ("AnyGoesOn", 32, 1),
        ("EachGoesOn", 15, 3 / 12),
        ("EachGoesOn", 5, 3 / 12),
    ],
)
def test_macs_are_the_mean_at_the_cases_batch_size(name, batch, deep_share, metrics, photos):
    record = measured(name, photos, batch_sizes=batch, metrics=metrics)
    counts = record.counts
    assert counts.macs == round(SHALLOW + deep_share * DEEP) == sum(counts.by_kind.values())
    assert counts.by_module["deep"].macs == round(deep_share * DEEP) and record.warnings() == []


def test_the_spread_is_in_the_row_and_in_plots(photos):
    row = measured("Ponders", photos)
    costs = [(SHALLOW + DEEP) * (1 + is_bright) for is_bright in BRIGHT]
    line = flat.row(row)
    spread = [line[f"macs{part}"] for part in ("", "_median", "_sd", "_min", "_max")]
    assert spread == pytest.approx(
        [f(costs) for f in (statistics.mean, statistics.median, statistics.pstdev, min, max)]
    )
    chart = paper.chart([row], *map(columns.of_metric, ("macs", "params")), paper.Options())
    (dot,) = chart.panels[0].traces[0].dots
    assert dot.x.high == pytest.approx(2 * dot.x.low) and "cheapest batch" in chart.caption


def test_a_model_that_only_looks_at_a_value_keeps_its_row(photos):
    record = measured("Asserts", photos, metrics="latency")
    assert (record.counts.macs_range, record.input_cycle, record.warnings()) == (None, None, [])


def test_memory_is_the_worst_seen(photos):
    adaptive, always = (measured(n, photos, metrics="memory") for n in ("AnyGoesOn", "Plain"))
    assert adaptive.memory.activation_bytes >= always.memory.activation_bytes


def test_a_case_that_stops_early_does_not_pass_one_image_off_as_the_mean(photos, monkeypatch):
    monkeypatch.setattr(limits, "available_bytes", lambda: 100)
    record = measured("AnyGoesOn", photos, metrics="memory")
    assert record.status != "ok" and not record.decides("macs")


def test_a_run_times_whole_passes_and_keeps_each_images_macs(photos, tmp_path):
    keys = {"resolutions": 8, "dataset": photos, "device": "cpu", "timing": {"seconds": 0.05}}
    (row,) = vitbench.bench([entry("AnyGoesOn")], out=tmp_path, **keys).itertuples()
    assert row.latency_samples % len(BRIGHT) == 0 and "mean over 12" in row.latency_method
    assert row.latency_ms * row.throughput_ips == pytest.approx(1000)
    lines = (tmp_path / f"predictions/{row.case_id}.jsonl").read_text().splitlines()
    assert [json.loads(line)["macs"] for line in lines] == [SHALLOW + DEEP * b for b in BRIGHT]


@settings(max_examples=30, derandomize=True, deadline=None)
@given(strategies.lists(strategies.sampled_from([1, 2, 3, 50]), min_size=1, max_size=400))
def test_the_batches_that_are_timed_stand_for_all_or_say_how_far_they_are(costs):
    over_images = OverImages(None)
    over_images.batches = [Batch((place,), cost, 0, 1) for place, cost in enumerate(costs)]
    chosen, error = over_images.to_time()
    mean = statistics.fmean(batch.macs_per_image for batch in chosen)
    assert abs(mean / statistics.fmean(costs) - 1) == pytest.approx(error)
    assert len(chosen) <= 64 and (error <= 0.02 or len(costs) > 64)


def test_time_that_has_no_macs_decides_which_batches_are_timed_too():
    over_images = OverImages(None)
    over_images.batches = [Batch((n,), 1, 0, 21 if n % 5 == 3 else 1) for n in range(80)]
    chosen, _ = over_images.to_time()
    assert statistics.fmean(b.seconds_per_image for b in chosen) == pytest.approx(5, rel=0.04)
