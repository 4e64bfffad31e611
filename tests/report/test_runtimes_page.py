"""A report across runtimes and precisions, and one of many models."""

import pytest
from browsing import column, drawn, filtered, marks
from helpers import made_up, stored_run

import vitbench
from vitbench import store
from vitbench.report import missing, opening, pages
from vitbench.report.plots import comparisons, drawing
from vitbench.report.tables import efficiency, paper_table
from vitbench.results import choice, reading
from vitbench.schema.costs import Memory
from vitbench.schema.record import Fidelity
from vitbench.schema.turns import Paired

HOSTILE = "</script><img src=x onerror=alert(1)> '+{datum}\\ &hide=#"
#: Milliseconds in fp32 and in int8.
TIMES = {
    ("ResNet-50", "torch"): (40, 20),
    ("ResNet-50", "openvino"): (20, 10),
    (HOSTILE, "torch"): (30, 60),
    (HOSTILE, "openvino"): (5, 5.02),
}


@pytest.fixture(scope="module", autouse=True)
def one_format():
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(drawing, "FORMATS", ("svg",))
        yield


def deployed(case):
    is_int8 = case.precision == "int8"
    record = made_up(case, ms=TIMES[case.label, case.runtime][is_int8])
    paired = Paired(group="one", margin=0.01)
    resident = Memory(peak_bytes=2**26, input_bytes=0, method="resident")
    return record.but(
        latency=record.latency.model_copy(update={"paired": paired}),
        memory=record.memory if case.runtime == "torch" else resident,
        fidelity=Fidelity(error=0.19 if is_int8 else 1e-6, method="made up"),
    )


@pytest.fixture(scope="module")
def deploy(tmp_path_factory):
    models = [
        {"name": "timm:resnet50", "label": "ResNet-50"},
        {"name": "deit_tiny", "label": HOSTILE},
    ]
    keys = {"runtime": ["torch", "openvino"], "precision": ["fp32", "int8"]}
    return pages.write(stored_run(tmp_path_factory.mktemp("run"), deployed, models=models, **keys))


@pytest.fixture
def page(visit, deploy):
    return visit(deploy.run.folder / "report.html")


def test_the_opening_names_each_models_fastest_way_and_what_int8_costs(page):
    overall, resnet, other, int8, *_ = page.locator("#answer > div > ul > li").all_inner_texts()
    assert f"the fastest of all is {HOSTILE} with fp32, openvino (5.00 ms)" in overall
    assert resnet == (
        "ResNet-50 is fastest with int8, openvino: 10.0 ms, 4.00× as fast as with fp32, torch, "
        "for an output error of 0.19."
    )
    assert other.endswith("6.00× as fast as with fp32, torch. Tied: int8, openvino.")
    assert int8.startswith("Against fp32, int8 gives 0.50× to 2.00× the speed (least for </script>")
    assert int8.endswith("Its output error is 0.19. What that costs in accuracy was not measured.")
    assert len(marks(page, "top1_by_cost")) == 4
    assert not any("int8" in mark for mark in marks(page, "top1_by_cost"))


def test_every_ratio_is_to_one_case_and_the_heading_names_it(page, deploy):
    headings = page.locator("#results th").all_inner_texts()
    number = 1 + headings.index(f"Ratio to fastest ({HOSTILE}, fp32, openvino)")
    ratios = [float(text.partition("×")[0]) for text in column(page, number)]
    assert ratios == [8, 4, 4, 2, 6, 12, 1, 1]
    assert f"The fastest is {HOSTILE}, fp32" in efficiency.table(deploy.rows, form="brief").notes[1]


def test_memory_taken_in_unlike_ways_is_never_on_one_axis_unmarked(page, deploy):
    for panel, method in zip(
        page.locator("[data-chart=memory] .panel").all(),
        ["the allocator's peak", "resident memory"],
        strict=True,
    ):
        names = panel.locator(".names text").all_text_contents()
        assert len(names) == 4 and f"Peak memory (MiB): {method}" in panel.text_content()
    assert all(("openvino" in m) == ("resident" in m) for m in marks(page, "memory"))
    assert [text.endswith("‡") for text in column(page, 6)] == [False, False, True, True] * 2
    assert "Resident memory" in paper_table.table(deploy.rows, ["memory"]).notes[0]
    figure = vitbench.plot(deploy.run.folder, "latency", "memory", labels=False)
    keys = [text.get_text() for text in figure.legends[0].texts]
    assert "ResNet-50, int8, openvino, resident memory" in keys


def test_a_legend_hides_its_cases_everywhere_and_a_label_stays_text_in_the_link(
    page, visit, deploy
):
    page.locator("[data-chart=latency]").get_by_role("button", name="</script>").click()
    linked = visit(deploy.run.folder / "report.html", "?" + drawn(page).url.partition("?")[2])
    for each in (page, linked):
        assert column(each, 1) == ["ResNet-50"] * 4 and len(marks(each, "macs")) == 1
        assert each.locator("#fastest-ways + div tbody tr:visible").count() == 1
        assert HOSTILE in each.inner_text("#shown") and each.locator("img[src=x]").count() == 0
    linked.locator("[data-chart=memory]").get_by_role("button", pressed=False).click()
    assert len(marks(drawn(linked), "latency")) == 8
    assert f"{HOSTILE}, at 224x224" in marks(linked, "macs")[1]


def test_a_count_stands_for_every_case_that_has_it(page):
    filtered(page, "int8 openvino")
    assert len(column(page, 1)) == len(marks(page, "latency")) == len(marks(page, "macs")) == 2


@pytest.mark.slow
def test_any_of_many_models_is_found_in_the_table_and_by_name_in_charts(tmp_path, visit):
    names = ["timm:resnet50", "timm:resnet18", *(f"timm:net{i}x" for i in range(128))]
    run = stored_run(
        tmp_path,
        lambda c: made_up(c, macs=10**7 * (1 + names.index(c.model)) % 997 + 1),
        models=names,
    )
    pages.write(run)
    page = visit(tmp_path / "report.html")
    assert len(marks(page, "latency")) == 130
    for typed, name in (("resnet-50", names[0]), ("ResNet 50", names[0]), ("net64x", names[66])):
        assert column(filtered(page, typed), 1) == [name]
        for chart in ("macs", "latency", "macs_by_kind", "latency_by_macs"):
            assert page.locator(f"[data-chart={chart}] .names").text_content() == name
    top1 = 1 + page.locator("#results th").all_inner_texts().index("Published top-1 (%)")
    assert column(filtered(page, "resnet50"), top1) == ["80.4"]


@pytest.mark.parametrize(
    ("keys", "said", "lead"),
    [
        ({"batch_sizes": [1, 8]}, "Against batch 1, batch 8 gives 2.00× (", "throughput_by_batch"),
        (
            {"compile": [False, True]},
            "deit_tiny is fastest with compiled: 5.00 ms, 2.00×",
            "latency",
        ),
        (
            {"resolutions": [224, 448]},
            "From 224x224 to 448x448, latency grows by 4.00× for",
            "macs",
        ),
    ],
)
def test_the_opening_answers_for_whatever_was_varied(tmp_path, keys, said, lead):
    def make(case):
        slower = case.pixels / 224**2 * (4 if case.batch_size == 8 else 1)
        return made_up(case, ms=10 * slower / (1 + case.compile))

    found = reading.of_run(stored_run(tmp_path, make, models="deit_tiny", **keys))
    assert any(cell.text.startswith(said) for cell in opening.sentences(found, []))
    assert opening.chart(comparisons.of_rows(found), found).name == lead


def test_a_long_front_is_summed_up(tmp_path):
    models = [{"name": f"timm:m{i}", "scores": {"top1": 70 + i}} for i in range(9)]
    report = pages.write(
        stored_run(tmp_path, lambda c: made_up(c, ms=1 + int(c.model[6:])), models=models)
    )
    assert opening.sentences(report.rows, [])[0].text.endswith(
        "9 cases are not beaten on both at once. The cheapest is timm:m0, with 70 at 1.00 ms. "
        "The best is timm:m8, with 78 at 9.00 ms."
    )


def test_what_a_race_did_not_take_is_not_blamed_on_a_suite(tmp_path, monkeypatch):
    def make(case):
        raced = case.model_copy(update={"metrics": ("macs", "latency")})
        return made_up(raced, memory=None) if case.compile else made_up(case)

    run = stored_run(
        tmp_path, make, models="deit_tiny", compile=[False, True], metrics=["latency", "memory"]
    )
    monkeypatch.setattr(store.Run, "tuned", object())
    found = reading.of_run(store.read(run.folder))
    ((_, (why,)),) = choice.choose(found, {"memory": 1e12}).rejected
    assert "its race" in why and "suite" not in why
    (cause,) = missing.causes(found, raced=True)
    assert "its race" in cause.why


def test_checkpointing_is_told_by_what_it_costs_and_saves(tmp_path):
    def make(case):
        record = made_up(
            case, macs=10**9 * (3 + case.checkpointing), ms=10 + 2.5 * case.checkpointing
        )
        peak = 2**20 * (50 if case.checkpointing else 100)
        return record.but(memory=record.memory.model_copy(update={"peak_bytes": peak}))

    keys = {"models": "deit_tiny", "mode": "train", "checkpointing": [False, True]}
    said = opening.sentences(reading.of_run(stored_run(tmp_path, make, **keys)), [])[0].text
    assert said.startswith("Against no checkpointing, checkpointing gives 0.80× (")
    assert said.endswith("the speed, and 1.33× the MACs, and 0.50× the peak memory.")
