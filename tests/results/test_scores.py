"""The user's own scores and groups, from suites and from files as spreadsheets save them."""

import pytest
from helpers import stored_run, suite_of
from papers import paper_run

import vitbench
from vitbench import InputError
from vitbench.report import pick
from vitbench.results import choice, columns, scores
from vitbench.results.published import timm_tables
from vitbench.schema import spellings
from vitbench.suite import loading

CLEAN = "model,top1,mIoU,group\nNet-T,74.6,41.125,Ours\nNet-S,79.3,,Ours\n"
EXPECTED = {"Net-T": ({"top1": 74.6, "mIoU": 41.125}, "Ours"), "Net-S": ({"top1": 79.3}, "Ours")}


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    keys = {"resolutions": [224, 384], "precision": ["fp32", "bf16"]}
    return paper_run(tmp_path_factory.mktemp("run"), scored=False, **keys)


def read(run, tmp_path, content):
    file = tmp_path / "mine.csv"
    file.write_bytes(content if isinstance(content, bytes) else content.encode())
    return scores.of(run, file)


@pytest.mark.parametrize(
    "content",
    [
        CLEAN,
        "\ufeff" + CLEAN.replace("\n", "\r\n"),
        CLEAN.replace(",", "\t"),
        "sep=;\n" + CLEAN.replace(",", ";").replace(".", ","),
        "My results, March\n\n" + CLEAN + ",,,\nAverage,76.95,41.125,\n",
        '"Model", "top1" ,"mIoU","Group",,\n"net-t ","74,6 %","41,125",Ours,,\ntimm:net-s,"79,3",n/a,Ours',
        ",label,top1,mIoU,group,remark\n0,Net-T,7.46E+01,41.125,Ours,seed 1\n1,Net-S,79.3,-,Ours,\n",
    ],
)
def test_a_file_as_spreadsheets_save_it_reads_as_the_clean_one(run, tmp_path, content):
    found = read(run, tmp_path, content).rows
    assert {e.name: (e.scores, e.group) for e in found if e.scores} == EXPECTED


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("model;top1\nNet-T;1,234\n", r"mine.csv:2: top1: '1,234' could be 1.234 or 1234"),
        ("model,top1\nNet-T,74,6\n", "mine.csv:2: this row has more cells"),
        ("model,top1\nNet-T,74.6\nNet-S,7g.3\n", "mine.csv:3: top1: '7g.3' is not a number"),
        ("model,top1\nNet-T,74.6\nNet-T,75\n", "mine.csv:3: Net-T has another top1 at .*:2"),
        ("model,top1\nNetT,74.6\n", "names no model of this run.*Did you mean Net-T"),
        ("model,latency\nNet-T,3\n", "one of vitbench's own columns"),
        ("model,top1,size\nNet-T,3,big\n", "mine.csv:2: 'big' is not a size"),
        ("Net-T,74.6\n", "has no header"),
        ("model,top1\nNet-T,74.6\n".encode("utf-16"), "not UTF-8"),
    ],
)
def test_an_unclear_file_is_refused_with_its_cause(run, tmp_path, content, message):
    with pytest.raises(InputError, match=message):
        read(run, tmp_path, content)


def test_a_row_may_name_a_size_or_a_setting(run, tmp_path):
    content = (
        "model,size,precision,top1\nNet-T,384px,bf16,76\nNet-T,,,74.6\nNet-T,384,,77\nGone,,,1\n"
    )
    found, notices = read(run, tmp_path, content)
    own = {(e.case.height, e.case.precision): e.scores["top1"] for e in found if e.scores}
    assert own == {(224, "fp32"): 74.6, (384, "fp32"): 77, (384, "bf16"): 76}
    assert notices == ["mine.csv: no case matches Gone."]


def test_the_folders_file_replaces_the_suites_scores_without_a_new_run(tmp_path):
    paper_run(tmp_path)
    (tmp_path / "scores.csv").write_text("model,Top-1,FID (lower is better)\nNet-T,75.5,3\n")
    frame = vitbench.load(tmp_path).set_index("label")
    assert list(frame["score_top1"][:2]) == [75.5, 71.5] and frame["group"]["Net-T"] == "Ours"
    found = scores.of(paper_run(tmp_path / "other"), tmp_path / "scores.csv").rows
    assert [columns.named(name, found).higher_is_better for name in ("top1", "fid")] == [
        True,
        False,
    ]


def test_pick_ranks_by_any_score(tmp_path):
    (tmp_path / "mine.csv").write_text("model,FID ↓\nNet-T,9\nNet-S,4\nNet-B,2\n")
    found = scores.of(paper_run(tmp_path / "run"), tmp_path / "mine.csv").rows

    def ranked(by):
        chosen = choice.choose(found, {"latency": 30}, choice.own_score(found, by))
        return {
            title: [row[1].text for row in t.body] for title, t in pick.ranked(chosen, []).items()
        }

    assert ranked(None) == {"By your own top1, highest first": ["Net-S", "Net-T", "Base-S"]}
    assert list(ranked("fid").values()) == [["Net-S", "Net-T"], ["Base-S"]]
    with pytest.raises(InputError, match="latency is a cost"):
        ranked("latency")


def test_scores_stay_out_of_ids_and_are_never_shared_between_models(tmp_path):
    entry = {"name": "deit_tiny", "over": {"depth": [2, 4]}}
    scored = entry | {"scores": {"top1": ["60,5", None]}, "group": "Ours"}
    assert suite_of(models=[entry]).plan == suite_of(models=[scored]).plan
    found = scores.of(stored_run(tmp_path, models=[scored])).rows
    assert [(e.scores, e.group) for e in found] == [({"top1": 60.5}, "Ours"), ({}, "Ours")]
    for wrong in (entry, {"name": "deit_*"}):
        with pytest.raises(InputError, match=r"one number for each model|wildcard"):
            suite_of(models=[wrong | {"scores": {"top1": 70}}])
    both = suite_of(
        models=[{"name": "deit_tiny", "scores": {"a": 1}}, {"name": "deit_*", "group": "D"}]
    )
    assert (both.suite.models[0].scores, both.suite.models[0].group) == ({"a": (1,)}, "D")


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("batch_sizes: 1.000", "write 1000"),
        ("batch_sizes: [1,024]", "without a comma"),
        ("lengths: [1.000]", "write 1000"),
        ("timing: {min_samples: 5.000}", "write 5000"),
        ("memory_limit: 1.500MB", "write 1500"),
        ("  - {name: deit_small, scores: {top1: 81,9}}", "decimals with a point"),
    ],
)
def test_a_number_that_reads_two_ways_is_refused(tmp_path, line, message):
    (tmp_path / "s.yaml").write_text(f"models:\n  - deit_tiny\n{line}\n")
    with pytest.raises(InputError, match=rf"s.yaml:3: .*{message}"):
        loading.load(tmp_path / "s.yaml")


def test_numbers_in_other_spellings():
    spelled = {"1.234,5": 1234.5, "1,234.5": 1234.5, "1 234,5": 1234.5, "0,125": 0.125, "−3": -3}
    assert {text: spellings.parse_number(text) for text in spelled} == spelled
    assert not any(map(spellings.is_number, ["", ".", "inf", "1.2.3", "1e999"]))


def test_timms_table_from_a_european_spreadsheet(tmp_path):
    (tmp_path / "a.csv").write_text(
        "model;infer_img_size;infer_samples_per_sec;infer_step_time;infer_batch_size\r\n"
        "resnet18;224;1.126,23;7,907;1.024\r\nTotal;224;1.126,23;7,907;1\r\n"
    )
    (entry,) = timm_tables.read(tmp_path / "a.csv")
    figures = [entry.figures[name].value for name in ("throughput", "latency")]
    assert (entry.batch_size, figures) == (1024, [1126.23, 7.907])


@pytest.mark.slow
def test_a_run_resumes_with_new_scores(tmp_path):
    suite = "models: [{name: mixer_s32, args: {depth: 1}, scores: {top1: %s}}]\nmetrics: macs\n"
    for top1 in (70.5, 71.5):
        (tmp_path / "s.yaml").write_text(suite % top1)
        folder = vitbench.run(tmp_path / "s.yaml", tmp_path / "out", resume=True)
        assert list(vitbench.load(folder)["score_top1"]) == [top1]
    assert len((folder / "records.jsonl").read_text().splitlines()) == 1


@pytest.mark.parametrize(
    ("name", "higher"),
    [
        ("Top-1 error (%)", False),
        ("val_loss", False),
        ("FID", False),
        ("Error ↑", True),
        ("Top-1 with focal loss (ours)", True),
        ("gloss", None),
    ],
)
def test_which_way_is_better_follows_the_name(name, higher):
    assert columns.of_score(name).higher_is_better is higher


def test_top1_names_the_scores_where_nothing_is_published(run, tmp_path):
    entries = read(run, tmp_path, "model,Accuracy\nNet-T,74.6\n").rows
    with pytest.raises(InputError, match="Your own scores are: Accuracy"):
        columns.named("top1", entries)


def test_a_seed_or_a_runs_number_is_no_score(run, tmp_path):
    found = read(run, tmp_path, "label,Seed,Run ID,random_seed,top1\nNet-T,1,17,42,74.6\n").rows
    assert scores.names(found) == ["top1"]
