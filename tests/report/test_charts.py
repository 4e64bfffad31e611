"""What a chart holds, and what is drawn of it."""

from xml.etree import ElementTree

import pytest
from helpers import made_up, stored_run

from vitbench.report.plots import comparisons, drawing
from vitbench.results import reading


def chart_of(run, metric):
    return comparisons.against_size(reading.of_run(run), metric)


def test_unlike_settings_and_gpus_never_share_a_line(tmp_path):
    def make(case):
        return made_up(case, hardware="GPU A" if case.height < 600 else "GPU B")

    keys = {"resolutions": [224, 448, 672], "batch_sizes": [1, 8], "precision": ["fp32", "bf16"]}
    chart = chart_of(stored_run(tmp_path, make, models="swin_tiny", **keys), "latency")
    lines = [curve for panel in chart.panels for curve in panel.traces]
    assert sorted(len(line.dots) for line in lines) == [1] * 4 + [2] * 4


@pytest.mark.parametrize(("count", "sizes"), [(94, 224), (200, 224), (200, [224, 448])])
def test_plots_of_many_models_keep_the_extremes(tmp_path, count, sizes):
    def make(case):
        return made_up(case, macs=case.pixels * (count - int(case.model[6:])))

    run = stored_run(tmp_path, make, models=[f"timm:m{i}" for i in range(count)], resolutions=sizes)
    figure, caption, notices = drawing.draw(chart_of(run, "macs"))
    texts = figure.legends[0].texts if figure.legends else figure.axes[0].get_yticklabels()
    named = {text.get_text() for text in texts}
    assert {"timm:m0", f"timm:m{count - 1}"} <= named
    assert (
        len(named) == 94
        if count == 94
        else len(named) <= 40 and "200" in " ".join([caption, *notices])
    )


def test_any_label_gives_a_valid_svg_with_no_missing_glyph(tmp_path, recwarn, monkeypatch):
    monkeypatch.setattr(drawing, "FORMATS", ("svg",))
    models = [
        {"name": "deit_tiny", "label": label} for label in ("bell\a\x1b[0m", "模型\U00010c00")
    ]
    drawing.save(chart_of(stored_run(tmp_path, models=models), "macs"), tmp_path)
    assert ElementTree.parse(tmp_path / "macs.svg").getroot().tag.endswith("svg")
    assert not [each for each in recwarn if "Glyph" in str(each.message)]


def test_models_at_their_own_sizes_are_ranked_with_each_size_named(tmp_path):
    sizes = {"timm:a": 224, "timm:b": 384}

    def make(case):
        return made_up(case, observed=dict.fromkeys(("height", "width"), sizes[case.model]))

    charts = comparisons.of_rows(reading.of_run(stored_run(tmp_path, make, models=list(sizes))))
    for chart in (each for each in charts if each.name in ("macs", "latency", "macs_by_kind")):
        assert list(chart.panels[0].y.ticks.values()) == ["timm:a, 224", "timm:b, 384"]
    assert charts[0].caption == "MACs at each model's own size."
