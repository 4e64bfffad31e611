"""A guess marks a score until the user states it, and leaves a drop as valid as it was."""

import io
import json
import random

import numpy as np
import pytest
from drawn import NAMES, PLAIN, class_folders, samples, write
from helpers import HERE, measure, source_of, suite_of
from PIL import Image

from vitbench import InputError
from vitbench.schema.preprocessing import Preprocessing
from vitbench.subject import image_processors, labels, preprocessing
from vitbench.subject.datasets import pixels
from vitbench.subject.source import Source
from vitbench.timing import proportions
from vitbench.worker.trackers import chance


@pytest.fixture(scope="module")
def photos(tmp_path_factory):
    return str(class_folders(tmp_path_factory.mktemp("val")))


def loaded(photos, name="colours", keys=None, **model):
    usual = {"resolutions": 16, "metrics": "accuracy", "dataset": str(photos)}
    return suite_of(models={"name": f"drawn.py:{name}", **model}, **usual | (keys or {}))


def records(*given, **more):
    return list(measure(loaded(*given, **more)).values())


def test_guessed_preprocessing_marks_the_score_and_not_the_drop_until_one_word_states_it(photos):
    guessed, _ = records(photos, keys={"precision": "bf16"})
    assert not guessed.decides("measured_top1") and guessed.decides("top1_drop")
    assert "`preprocess: imagenet`" in guessed.warnings()[0]
    assert not records(photos, preprocess={"crop_fraction": 0.9})[0].decides("measured_top1")
    (stated,) = records(photos, preprocess="imagenet")
    assert stated.decides("measured_top1") and "mean 0.485" in stated.preprocessing


def test_which_of_several_outputs_was_scored_is_said_and_may_be_chosen(photos):
    (first,) = records(photos, "two_exits", preprocess=PLAIN)
    assert "output 0 of 0 to 1" in first.accuracy.method and not first.decides("measured_top1")
    (last,) = records(photos, "two_exits", preprocess=PLAIN, scored_output=-1)
    assert (last.accuracy.top1.value, last.warnings()) == (
        80,
        [],
    ) and first.accuracy.top1.value < 30
    with pytest.raises(InputError, match="no output 2"):
        labels.check(Source(loaded(photos, "two_exits", scored_output=2).plan.cases[0], HERE))


def test_a_single_logit_is_scored_once_its_threshold_is_stated(tmp_path):
    own = (each for n, each in enumerate(samples()) if n % 5 and each[1] < 2)
    write(tmp_path, {f"{NAMES[label]}/{name}": file for name, label, file in own})
    with pytest.raises(InputError, match="`positive_above: 0` for a logit"):
        labels.check(Source(loaded(tmp_path, "green_over_red").plan.cases[0], HERE))
    (record,) = records(tmp_path, "green_over_red", preprocess=PLAIN, positive_above=0)
    assert record.accuracy.top1.value == 100


def test_two_datasets_with_the_same_names_and_sizes_are_not_one(tmp_path):
    def score(name, shade, limit=None):
        for n in range(30):
            Image.new("RGB", (9 + n, 9), (shade, 0, n)).save(saved := io.BytesIO(), "BMP")
            write(tmp_path / name, {f"{n % 3}/{n}.bmp": saved.getvalue()})
        dataset = {"dataset": {"path": str(tmp_path / name), "limit": limit}}
        return records("", keys=dataset)[0].accuracy

    first = score("a", 200)
    assert proportions.disagreement(first, score("b", 200, limit=9)).images == 9
    assert proportions.disagreement(first, score("c", 160)) is None


def test_pictures_with_an_exif_turn_mark_the_score_until_the_user_says(tmp_path):
    (tags := Image.Exif())[0x0112] = 6
    for name, label, file in samples():
        Image.open(io.BytesIO(file)).save(saved := io.BytesIO(), "JPEG", exif=tags)
        write(tmp_path, {f"{label}/{name}.jpg": saved.getvalue()})
    assert "EXIF" in records(tmp_path, preprocess=PLAIN)[0].warnings()[0]
    for turn in (True, False):
        assert records(tmp_path, preprocess=PLAIN | {"exif": turn})[0].warnings() == []
        assert pixels.decode(saved.getvalue(), turn=turn).size == ((24, 20) if turn else (20, 24))


def test_any_swap_is_named_and_a_confusion_of_similar_classes_is_not():
    rng, called = random.Random(0), {8: "washer10", 9: "washer8"}

    def answers(share):
        swapped = {8: 9, 9: 8}
        return [
            (n, swapped.get(n, n) if rng.random() < share else n)
            for n in range(100)
            for _ in range(20)
        ]

    assert "washer10 and washer8 swapped" in chance.mismatch(answers(0.9), 100, called)
    assert not any(chance.mismatch(answers(0.5), 100, called) for _ in range(50))


@pytest.mark.parametrize("mode", ["center", "squash"])
def test_a_crop_above_one_is_padded_as_timm_pads_it(mode):
    from timm.data import create_transform

    image = Image.fromarray(np.random.default_rng(0).integers(0, 256, (50, 70, 3), np.uint8))
    theirs = create_transform(40, crop_pct=1.15, crop_mode=mode, normalize=False)(image)
    ours = pixels.prepare(image, (40, 40), Preprocessing(crop_fraction=1.15, crop_mode=mode))
    assert np.array_equal(ours.transpose(2, 0, 1), theirs)


def test_a_picture_past_the_limit_is_refused_before_it_is_decoded():
    with (
        pytest.raises(pixels.Damaged, match="the limit"),
        pytest.warns(Image.DecompressionBombWarning),
    ):
        pixels.decode(b"P5 13000 13000 255 ")


def test_a_deviation_of_255_is_of_pixels_to_255_and_mixed_scales_are_refused():
    assert (
        loaded("val", preprocess={"mean": 0, "std": 255}).plan.cases[0].preprocess["std"] == [1] * 3
    )
    for mixed in ({"mean": 0.5, "std": 58}, {"mean": 123, "std": 0.2}, {"std": 255}):
        with pytest.raises(InputError, match="or both of pixels from 0 to 255"):
            loaded("val", preprocess=mixed)


def test_a_folder_of_weights_has_the_preprocessing_of_its_own_config(tmp_path):
    configs = {"config.json": 0.1, "best/config.json": 0.7}
    write(
        tmp_path, {n: json.dumps({"pretrained_cfg": {"mean": [m] * 3}}) for n, m in configs.items()}
    )
    case = source_of("deit_tiny").case.model_copy(update={"weights": "best"})
    assert preprocessing.choose(case, None, tmp_path, (8, 8)).mean == (0.7,) * 3


def test_a_processor_that_divides_by_its_deviation_twice_is_followed(tmp_path):
    transformers = pytest.importorskip("transformers")
    settings = {"image_mean": [0.4] * 3, "image_std": [0.5] * 3, "include_top": True, "resample": 2}
    transformers.EfficientNetImageProcessor(**settings).save_pretrained(tmp_path)
    found = image_processors.preprocessing(str(tmp_path))
    assert found.source and [*found.mean, *found.std] == pytest.approx(
        [0.4] * 3 + [0.25] * 3, abs=1e-4
    )
