"""Each way of keeping a dataset gives the clean one's score, or a message that names the cause."""

import io
import json
import tarfile

import numpy as np
import pytest
from drawn import NAMES, PLAIN, class_folders, picture, samples, write
from helpers import HERE, only, suite_of
from scipy.io import savemat

from vitbench import InputError
from vitbench.schema.accuracy import Dataset
from vitbench.subject import datasets, labels
from vitbench.subject.datasets import classes, imagenet
from vitbench.subject.datasets.listing import Item, Listing
from vitbench.subject.source import Source

IDS = ("n01440764", "n02102040", "n03888257")
IMAGENET = {"outputs": 1000, "places": [0, 217, 701]}
FLAT = {name: file for name, _, file in samples()}
ROWS = [(name, label) for name, label, _ in samples()]


def keys(path, args=None, **dataset):
    model = {"name": "drawn.py:colours", "args": args or {}, "preprocess": PLAIN}
    dataset = {
        key: value if key in ("limit",) or isinstance(value, list) else str(value)
        for key, value in dataset.items()
    }
    return {
        "models": model,
        "resolutions": 16,
        "metrics": "accuracy",
        "dataset": {"path": str(path), **dataset},
    }


def scored(*args, **dataset):
    record = only(**keys(*args, **dataset))
    assert (record.status, record.reason) == ("ok", None)
    return record


def is_clean(record):
    return (record.accuracy.images_scored, record.accuracy.top1.value, record.warnings()) == (
        30,
        80,
        [],
    )


def refusal(*args, **dataset):
    with pytest.raises(InputError) as caught:
        labels.check(Source(suite_of(**keys(*args, **dataset)).plan.cases[0], HERE))
    return str(caught.value)


@pytest.mark.parametrize(
    ("names", "args"),
    [
        (NAMES, {}),
        (IDS, IMAGENET),
        (IDS, {}),
        ([f"{id}_thing" for id in IDS], IMAGENET),
        (IDS, {"outputs": 1001, "places": [1, 218, 702]}),
        (("2", "10", "100"), {"outputs": 1000, "places": [2, 10, 100]}),
        (("2", "10", "100"), {"outputs": 1001, "places": [3, 11, 101]}),
        (("Tench", "english_springer", "parachute, chute"), IMAGENET),
        (("Cardigan", "cardigan", "tench"), {"outputs": 1000, "places": [264, 474, 0]}),
    ],
)
def test_class_folders(tmp_path, names, args):
    litter = [".DS_Store", f"{names[0]}/._im000.png", f"{names[1]}/Thumbs.db", "__MACOSX/a/b.png"]
    write(class_folders(tmp_path, names), dict.fromkeys(litter, "not an image"))
    assert is_clean(scored(tmp_path, args))


def test_links_are_followed_and_a_circle_of_them_is_not(tmp_path):
    class_folders(tmp_path / "all")
    (subset := tmp_path / "subset").mkdir()
    for name in NAMES:
        (subset / name).symlink_to(tmp_path / "all" / name)
    (subset / NAMES[0] / "up").symlink_to(subset)
    assert is_clean(scored(subset))


def test_an_empty_class_folder_keeps_its_place(tmp_path):
    (class_folders(tmp_path) / "aa_none").mkdir()
    assert is_clean(scored(tmp_path, {"outputs": 4, "places": [0, 2, 3]}))


@pytest.mark.parametrize(
    "file",
    [
        "c_blue\na_red\r\nb_green\n",
        '{"c_blue": 0, "a_red": 1, "b_green": 2}',
        '{"1": "a_red", "0": "c_blue", "2": "B green"}',
    ],
)
def test_classes_gives_the_models_order(tmp_path, file):
    name = "classes.json" if "{" in file else "classes.txt"
    write(tmp_path, {name: file})
    assert is_clean(
        scored(class_folders(tmp_path / "val"), {"places": [1, 2, 0]}, classes=tmp_path / name)
    )


def table(line, head=""):
    return head + "".join(
        line.format(name, label, NAMES[label], IDS[label], name[:-4])
        for name, label in reversed(ROWS)
    )


@pytest.mark.parametrize(
    ("text", "args"),
    [
        (table("{0},{1}\n"), {}),
        (table("{0};{2}\r\n", "\ufeffBild;Klasse\r\n"), {}),
        (table("{1}\t{0}\n", "# made today\n\nlabel\tfile\n"), {}),
        (table("val/{0} {1}\n"), {}),
        (table('7,"C:\\data\\{0}",{1}.0,val\n', ",path,label,split\n"), {}),
        (table("{4},{3} 85 1 499 272 {3} 1 2 3 4 \n", "ImageId,PredictionString\n"), IMAGENET),
        (table("{0}\t{3}\t0\t32\t44\t62\n"), IMAGENET),
        ("".join(f"{IDS[label]}\n" for _, label in ROWS), IMAGENET),
    ],
)
def test_a_flat_folder_with_a_file_of_labels(tmp_path, text, args):
    write(tmp_path, {"labels.csv": text})
    assert is_clean(scored(write(tmp_path / "val", FLAT), args, labels=tmp_path / "labels.csv"))


def test_images_that_are_called_by_numbers_and_a_table_beside_them(tmp_path):
    files = {f"{n}.png": file for n, file in enumerate(FLAT.values())}
    text = "".join(f"{label},{n}\n" for n, (_, label) in enumerate(ROWS))
    assert is_clean(scored(write(tmp_path, files | {"truth.csv": text})))


def test_row_numbers_are_not_taken_for_the_names_of_images(tmp_path):
    write(tmp_path, {f"{n}.png": file for n, file in enumerate(FLAT.values())})
    text = "".join(f"{n},{29 - n},{ROWS[29 - n][1]}\n" for n in range(30))
    assert "which column names" in refusal(
        tmp_path, labels=write(tmp_path, {"a.txt": text}) / "a.txt"
    )
    write(tmp_path, {"b.csv": ",id,kind\n" + text})
    assert is_clean(scored(tmp_path, labels=tmp_path / "b.csv"))


def test_the_rows_of_another_split_are_not_these_images(tmp_path):
    write(tmp_path, {"all.csv": table("train/{0},0\nval/{0},{1}\n")})
    assert is_clean(scored(write(tmp_path / "val", FLAT), labels=tmp_path / "all.csv"))


def test_other_pictures_of_the_same_names_and_sizes_are_another_dataset(tmp_path):
    for name, seed in (("clean", 0), ("noisy", 1)):
        write(tmp_path / name, {f"0/{n}.bmp": picture(0, seed, kind="BMP") for n in range(4)})
    assert len({scored(tmp_path / name).accuracy.digest for name in ("clean", "noisy")}) == 2


@pytest.mark.parametrize(
    ("outputs", "given", "own", "expected"),
    [(4, (), "1234", [0, 1, 2]), (1001, [*"321", *map(str, range(4, 1001))], (), [3, 2, 1])],
)
def test_numbers_may_be_the_names_of_classes(tmp_path, outputs, given, own, expected):
    found = datasets.listing(Dataset(path=str(class_folders(tmp_path, "123"))), HERE)
    assert [*classes.match(found, outputs, given, list(own)).outputs.values()] == expected


def test_the_devkits_numbers_need_its_mapping(tmp_path):
    others = [each.id for each in imagenet.classes() if each.id not in IDS]
    order = [*others[:5], *IDS, *others[5:]]
    write(tmp_path, {"truth.txt": "".join(f"{label + 6}\n" for _, label in ROWS)})
    write(tmp_path, {"map.txt": "".join(f"{id} {n} name\n" for n, id in enumerate(order, 1))})
    savemat(tmp_path / "meta.mat", {"synsets": np.array([(id,) for id in order], [("WNID", "O")])})
    given = write(tmp_path / "val", FLAT), IMAGENET
    assert "start at 1" in refusal(*given, labels=tmp_path / "truth.txt")
    for mapping in ("map.txt", "meta.mat"):
        assert is_clean(scored(*given, labels=tmp_path / "truth.txt", classes=tmp_path / mapping))


def test_imagenet_r_is_scored_over_its_own_classes(tmp_path):
    places, ids = zip(
        *((n, c.id) for n, c in enumerate(imagenet.classes()) if "R" in c.subsets), strict=True
    )
    write(tmp_path, {f"{id}/a.png": picture(0, 0) for id in ids})
    record = scored(tmp_path, {"outputs": 1000, "places": [0, places[3], 3]})
    assert "masked to the 200 of ImageNet-R" in record.accuracy.method
    assert record.accuracy.ranks.index("1") == 3


def tar(path, files, mode="w"):
    with tarfile.open(path, mode) as archive:
        for name, content in files:
            member = tarfile.TarInfo(name)
            member.size = len(content)
            archive.addfile(member, io.BytesIO(content))
    return path


def test_tar_shards(tmp_path):
    for shard, some in enumerate((samples()[:11], samples()[11:])):
        pairs = (((f"{name[:-4]}.cls", b"%d" % label), (name, file)) for name, label, file in some)
        tar(tmp_path / f"val-{shard}.tar", (each for pair in pairs for each in pair))
    assert is_clean(scored(tmp_path))
    write(tmp_path, {"classnames.txt": "\n".join(IDS)})
    assert is_clean(scored(tmp_path / "val-*.tar", IMAGENET))
    (tmp_path / "cut.tar").write_bytes((tmp_path / "val-0.tar").read_bytes()[:2000])
    assert "cut short" in refusal(tmp_path / "cut.tar")


def test_an_archive_of_class_folders(tmp_path):
    files = ((f"./v2/{label}/{name}", file) for name, label, file in samples())
    assert is_clean(scored(tar(tmp_path / "v2.tar.gz", files, "w:gz")))


def parquet(path, rows, names):
    arrow, files = pytest.importorskip("pyarrow"), pytest.importorskip("pyarrow.parquet")
    found = arrow.Table.from_pylist(
        [{"image": {"bytes": file, "path": name}, "label": label} for name, label, file in rows]
    )
    stated = json.dumps({"info": {"features": {"label": {"names": names}}}})
    files.write_table(
        found.replace_schema_metadata({"huggingface": stated}), path, row_group_size=7
    )
    return path


def test_parquet_shards(tmp_path):
    names = ["tench, Tinca tinca", "English springer", "parachute"]
    parquet(tmp_path / "validation-0.parquet", samples()[:20], names)
    parquet(tmp_path / "validation-1.parquet", samples()[20:], names)
    test = parquet(
        tmp_path / "test-0.parquet", [(name, -1, file) for name, _, file in samples()], names
    )
    assert is_clean(scored(tmp_path / "validation-*", IMAGENET))
    assert is_clean(scored(tmp_path / "validation-*"))
    assert scored(tmp_path / "validation-*", limit=9).accuracy.images_scored == 9
    assert "several splits: test and validation" in refusal(tmp_path)
    assert "test split" in refusal(test)
    assert "no column of `labels` (kind)" in refusal(test, labels="kind")
    assert "is not Parquet" in refusal(write(tmp_path / "bad", {"a.parquet": "text"}))


@pytest.mark.parametrize(
    ("names", "args", "message"),
    [
        (("crane", "tench", "goldfish"), IMAGENET, "crane could be class 134"),
        (("tench", "goldfish", "my dog"), IMAGENET, "no class of ImageNet is called my dog"),
        (NAMES, {"outputs": 10}, "10 outputs, and the dataset 3 classes"),
        (("1", "2", "3"), {}, "seem to start at 1"),
        (("train/a", "train/b", "val/a"), {}, "splits train and val"),
        ((".", ".", "."), {}, "Give a file of labels"),
    ],
)
def test_labels_that_cannot_be_matched_are_refused(tmp_path, names, args, message):
    assert message in refusal(class_folders(tmp_path, names), args)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (table("{0},{1}\n") + "im000.png,2\n", "im000.png has another label"),
        (table("{0},{1},{1}\n"), "which column"),
        (table("x{0},{1}\n"), "names none of the 30 images"),
        (table("{0},{1}\n").encode("utf-16"), "not UTF-8"),
    ],
)
def test_an_unclear_file_of_labels_is_refused(tmp_path, text, message):
    assert message in refusal(write(tmp_path, FLAT | {"labels.csv": text}))


def test_damaged_and_unlabelled_images_are_named_and_the_rest_are_scored(tmp_path):
    cut = picture(0, 0, (200, 200), "JPEG")[:2000]
    write(
        class_folders(tmp_path), {"a_red/cut.jpg": cut, "b_green/empty.png": b"", "stray.png": cut}
    )
    record = scored(tmp_path)
    assert is_clean(record) and record.accuracy.damaged == 2
    assert all(name in " ".join(record.notes) for name in ("cut.jpg", "empty.png", "stray.png"))


def test_a_limit_is_spread_over_the_classes_and_holds_every_smaller_one(tmp_path):
    few, more = (scored(class_folders(tmp_path), limit=n).accuracy.ranks for n in (9, 15))
    assert all(sign in ("-", other) for sign, other in zip(few, more, strict=True))
    assert all(few[start : start + 10].strip("-") for start in (0, 10, 20))


def with_labels(tmp_path, lines, **more):
    write(tmp_path, {f"val/{name}": file for name, file in FLAT.items()})
    write(tmp_path, {"labels.csv": "\n".join(lines)})
    return {"path": tmp_path / "val", "labels": tmp_path / "labels.csv", **more}


def one_hot(label, more=""):
    return more + ",".join(str(int(label == each)) for each in range(3))


@pytest.mark.parametrize(
    "lines",
    [
        ["Labels of the val set,,", "image,label,site", *(f"{n},{c},north" for n, c in ROWS)],
        ["Labels,of the val set,2024", "", "site,image,class", *(f"x,{n},{c}" for n, c in ROWS)],
        ["file,Unlabeled,zebra,ant,bee", *(f"{n},{one_hot(c, '0,')}" for n, c in ROWS)],
        ["image,class_0,class_1,class_2", *(f"{n},{one_hot(c)}" for n, c in ROWS)],
        ["file,background,target,clutter", *(f"{n},{one_hot(c)}" for n, c in ROWS)],
        ["image,kind", *(f"{n},{('K', 'Na', 'Zn')[c]}" for n, c in ROWS)],
        ["image,predicted_class,truth", *(f"{n},0,{c}" for n, c in ROWS)],
        ["image,label,blurry,dark", *(f"{n},{c},0,1" for n, c in ROWS)],
        ["image,class", *(f"{n},{c:.18e}" for n, c in ROWS)],
        ["label", *(f"{c}.0" for _, c in ROWS)],
    ],
    ids=lambda lines: lines[0],
)
def test_titles_and_one_hot_columns_give_the_clean_score(tmp_path, lines):
    assert is_clean(scored(**with_labels(tmp_path, lines)))


@pytest.mark.parametrize("gap", ["NA", "#N/A", "nan", "NULL", "None", "?"])
def test_a_missing_value_leaves_its_image_out_by_name(tmp_path, gap):
    record = scored(
        **with_labels(tmp_path, [f"{n},{gap if n == 'im001.png' else c}" for n, c in ROWS])
    )
    assert record.accuracy.images_scored == 29 and "im001.png" in record.notes[0]


@pytest.mark.parametrize(
    ("lines", "message"),
    [
        ([f"{n},{'O' if n == 'im003.png' else c}" for n, c in ROWS], "labels.csv:4: the label 'O'"),
        (
            [f"{n},{'Cat' if n == 'im002.png' else 'cat'}" for n, _ in ROWS],
            "labels.csv:3: the label 'Cat' is elsewhere spelled 'cat'",
        ),
        (
            ["image,a,b,c", "im000.png,1,1,0", *(f"{n},{one_hot(c)}" for n, c in ROWS[1:])],
            "labels.csv:2: this row has a 1 under both a and b",
        ),
        (
            ["image,a,b,c", "im000.png,l,0,0", *(f"{n},{one_hot(c)}" for n, c in ROWS[1:])],
            "labels.csv:2: 'l' is neither 1 nor 0",
        ),
        (["file,kind,male,female", *(f"{n},{NAMES[c]},0,1" for n, c in ROWS)], "which column"),
        (["file,species,label_source", *(f"{n},{c},web" for n, c in ROWS)], "which column"),
        ([f"{n},{'+-x'[c]}" for n, c in ROWS], "labels.csv:2: '-' may be a class"),
        (["image,label,site", *(f"{n},,north" for n, _ in ROWS)], "`label` is empty"),
        (["im000.png,0"] * 500_002, "past the limit of 500,000 lines"),
    ],
    ids=[
        "a slip",
        "another case",
        "two classes",
        "no 1",
        "flags",
        "a source",
        "a sign",
        "empty",
        "too long",
    ],
)
def test_a_cell_that_cannot_be_read_one_way_is_named(tmp_path, lines, message):
    assert message in refusal(**with_labels(tmp_path, lines))


def test_lines_without_names_are_refused_where_the_order_of_names_is_in_doubt(tmp_path):
    write(tmp_path / "val", {f"{n}.png": picture(n % 3, n) for n in range(12)})
    write(tmp_path, {"labels.txt": "\n".join(str(n % 3) for n in range(12))})
    assert "for 10.png or for 2.png" in refusal(tmp_path / "val", labels=tmp_path / "labels.txt")


def test_numbers_that_count_in_a_list_are_not_taken_for_names_that_are_digits():
    names = sorted(map(str, range(12)))
    items = [Item(str(n), str(n), 0, None) for n in range(12)]
    found = classes.match(Listing(items, None, names, numbers_are_places=True), 12, names, ())
    assert found.outputs == {str(n): n for n in range(12)}


def test_shards_find_their_classes_one_folder_up(tmp_path):
    (tmp_path / "test").mkdir()
    with tarfile.open(tmp_path / "test/0.tar", "w") as shard:
        for name, content in (("a.png", picture(0, 0)), ("a.cls", b"1")):
            (member := tarfile.TarInfo(name)).size = len(content)
            shard.addfile(member, io.BytesIO(content))
    write(tmp_path, {"classnames.txt": "cat\ndog"})
    assert datasets.listing(Dataset(path="test"), tmp_path).classes == ["cat", "dog"]


def test_a_runs_workers_list_a_dataset_once(tmp_path, monkeypatch):
    class_folders(tmp_path / "val")
    monkeypatch.setattr("os.environ", datasets.listed_once(tmp_path))
    first = datasets.listing(Dataset(path="val"), tmp_path)
    monkeypatch.setattr(datasets, "_listing", None)
    again = datasets.listing(Dataset(path="val", limit=5), tmp_path)
    assert again.items == first.items and next(again.read([0]))() == next(first.read([0]))()


def test_matching_many_classes_compares_each_name_only_a_few_times():
    class Name(str):
        comparisons, __hash__ = 0, str.__hash__

        def __eq__(self, other):
            Name.comparisons += 1
            return str.__eq__(self, other)

    names = [Name(f"class {n}") for n in range(2000)]
    assert classes._of_names(names, names, len(names), ()).outputs["class 1999"] == 1999
    assert Name.comparisons < 10 * len(names)
