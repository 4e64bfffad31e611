import csv

import pytest
from helpers import AWKWARD, cli, made_up, stored_run

from vitbench import InputError
from vitbench.report import compare, finding_words, pages, pick
from vitbench.report.tables import efficiency, timm_csv
from vitbench.results import choice, reading

MODELS = [
    {"name": "swin_tiny", "label": AWKWARD},
    {"name": "deit_small", "label": "=1+1"},
    {"name": "convit_tiny", "label": r"_$\bad{$ [x]"},
]


def eventful(case):
    if (case.model, case.height) == ("deit_small", 896):
        return made_up(case, status="oom", reason="<i>too large</i>")
    return made_up(case, uncounted=("aten::_fft_r2c",) * (case.model == "convit_tiny"))


@pytest.fixture(scope="module")
def report(tmp_path_factory):
    claim = {
        "id": "<u>a/b",
        "kind": "scaling",
        "model": "swin_tiny",
        "degree": 1,
        "statement": AWKWARD,
    }
    folder = tmp_path_factory.mktemp("run")
    run = stored_run(
        folder, eventful, name=AWKWARD, models=MODELS, resolutions=[224, 448, 896], claims=claim
    )
    return pages.write(run)


def test_labels_stay_text_in_csv_markdown_and_plots(report):
    folder = report.run.folder
    rows = list(csv.DictReader((folder / "results.csv").read_text().splitlines()))
    assert [row["label"] for row in rows[::3]] == [AWKWARD, "'=1+1", MODELS[2]["label"]]
    assert (rows[5]["status"], rows[5]["latency_ms"], rows[6]["uncounted"]) == (
        "oom",
        "",
        "aten::_fft_r2c",
    )
    markdown = (folder / "report.md").read_text()
    assert r'| &lt;b&gt;R&amp;D_50% \$x\$ \| "é" | 224x224 |' in markdown
    assert not any(tag in markdown for tag in ("<b>", "<i>", "<u>"))
    drawn = (folder / "plots/latency.svg").read_text()
    assert all(
        text in drawn for text in ("50% $x$", r"_$\bad{$ [x]†", "out of memory", "Latency (ms)")
    )
    assert {file.suffix for file in folder.glob("plots/macs.*")} == {".png", ".svg", ".pdf"}


def test_ratios_and_escapes_in_csv(report):
    table = efficiency.table(report.rows, ["macs"], relative_to="=1+1")
    assert table.body[0][3].value == len(AWKWARD) / len("=1+1")
    assert "'=1+1" in table.csv()
    with pytest.raises(InputError, match="Did you mean latency"):
        efficiency.table(report.rows, ["latncy"])


def test_findings_in_words(tmp_path):
    def make(case):
        swin = case.model == "swin_tiny"
        return made_up(
            case, macs=case.pixels * (9 if swin else 10), ms=30 if swin else case.height / 10
        )

    run = stored_run(
        tmp_path, make, models=["swin_tiny", "deit_small"], resolutions=[224, 300, 448]
    )
    found = finding_words.in_words(reading.of_run(run))
    assert "deit_small is fastest (22.4 ms)" in found["Cheapest and fastest"][0]
    assert "not told apart" in found["Cheapest and fastest"][1]
    assert found["Where models cross"] == [
        "swin_tiny drops below deit_small in latency between 224x224 and 448x448."
    ]
    assert found["Where MACs and speed disagree"] == [
        "At 224x224, swin_tiny has 0.90× the MACs of deit_small and takes 1.34× as long."
    ]


def test_timms_table_is_read_and_written(tmp_path):
    run = stored_run(
        tmp_path / "run", lambda case: made_up(case, ms=10), models=["swin_tiny", "timm:resnet50"]
    )
    (tmp_path / "timm.csv").write_text(
        "\ufeffinfer_img_size,model,infer_batch_size,infer_samples_per_sec,infer_step_time,param_count\r\n"
        "224,swin_tiny_patch4_window7_224,1024.0,5000,204.8,\r\n224,resnet50,1,200,5,25.56\r\n224,other,1,,,\r\n"
    )
    ratios = compare.compare([run.folder, tmp_path / "timm.csv"]).ratios
    assert [[cell.text for cell in row[5:]] for row in ratios.body] == [
        ["205", "", "5,000", "50.00×", "batch 1024 against 1"],
        ["5.00", "0.50×", "200", "2.00×", ""],
    ]
    (tmp_path / "ours.csv").write_text(timm_csv.write(reading.of_run(run)))
    assert (
        (tmp_path / "ours.csv")
        .read_text()
        .startswith(
            "model,infer_samples_per_sec,infer_step_time,infer_batch_size,infer_img_size,infer_gmacs,infer_macts,param_count\n"
            "swin_tiny,100.0,10.0,1,224,"
        )
    )
    assert len(compare.compare([run.folder, tmp_path / "ours.csv"]).ratios.body) == 2


def test_pick_ranks_within_pretraining_and_explains_the_rest(tmp_path):
    milliseconds = {
        **{"deit_tiny": 5, "swin_tiny": 20, "swin_large": 25, "timm:resnet50": 9},
        **{"maxvit_tiny": 29.9, "deit_base": 45, "convit_tiny": None},
    }

    def make(case):
        taken = milliseconds[case.model]
        return made_up(case, ms=taken) if taken else made_up(case, status="oom", reason="No room.")

    found = reading.of_run(stored_run(tmp_path, make, models=list(milliseconds), resolutions=224))
    chosen = choice.choose(choice.of_a_run(found, (224, 224), None), {"latency": 30})
    ranked = [[each.row.name for each in ranking.placed] for ranking in chosen.rankings]
    assert ranked == [["swin_tiny", "timm:resnet50", "deit_tiny"], ["swin_large"]]
    assert next(iter(pick.ranked(chosen, []).values())).body[0][3].text == "224 px, ImageNet-1k"
    reasons = [why for _, (why,) in chosen.rejected]
    assert (
        "too close" in reasons[0]
        and "45.0 ms is over 30.0 ms" in reasons[1]
        and "oom" in reasons[2]
    )
    with pytest.raises(InputError, match="does not extrapolate"):
        choice.of_a_run(found, (480, 640), None)
    assert cli("pick", tmp_path, "--max-latency", "1ms", "--max-memory", "500MB").returncode == 1
