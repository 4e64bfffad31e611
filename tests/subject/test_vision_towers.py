"""Encoders that take patches and a grid, and what they give to whatever follows."""

from types import SimpleNamespace

import numpy as np
import pytest
import torch
import transformers
from helpers import HERE, only, suite_of
from PIL import Image

import vitbench
from vitbench.counting import counts, output_tokens, prediction
from vitbench.counting.repeated_attention import RepeatedAttention
from vitbench.subject.source import Source

TOWER = {
    "depth": 2,
    "hidden_size": 32,
    "intermediate_size": 64,
    "num_heads": 2,
    "out_hidden_size": 48,
}
QWEN = {"name": "hf:qwen2_5_vl", "args": {"vision_config": TOWER | {"fullatt_block_indexes": [1]}}}
SMALL = {
    "hidden_size": 32,
    "intermediate_size": 64,
    "num_hidden_layers": 1,
    "num_attention_heads": 2,
}
NAFLEX = {"name": "hf:siglip2_vision_model", "args": SMALL}


def source(model, size=224, **keys):
    return Source(suite_of(models=model, resolutions=[size], **keys).plan.cases[0], HERE)


def test_qwens_tower_is_counted_and_predicted_without_data_and_says_its_real_size():
    record = only(models=QWEN, resolutions=230, metrics=["memory", "predicted_memory"])
    # To embed, in layers, in windows, in full attention, and to merge.
    assert record.counts.macs == 9_633_792 + 5_242_880 + 1_048_576 + 4_194_304 + 1_441_792
    assert (record.ran.size, record.counts.output_tokens, record.warnings()) == ((224, 224), 64, [])
    assert "without data" in record.counts.method and record.counts.params < 10**5
    assert record.predicted_memory.peak_bytes == pytest.approx(record.memory.peak_bytes, rel=0.05)


def test_naflex_gets_as_many_patches_as_the_size_has():
    counted = counts.count(source(NAFLEX, "160x320")).counts
    assert (counted.output_tokens, counted.inputs) == (200, "pixel_values 200x768")
    assert "without data" in counted.method and not counted.every_mark


def test_a_saved_model_gives_its_own_tokens_for_real_images(tmp_path):
    rope = {"rope_type": "default", "rope_theta": 1e4, "mrope_section": [4, 4, 4]}
    text = SMALL | {"hidden_size": 48, "num_key_value_heads": 2, "rope_parameters": rope}
    config = transformers.Qwen2_5_VLConfig(vision_config=TOWER, text_config=text)
    whole = transformers.Qwen2_5_VLForConditionalGeneration(config).eval()
    whole.save_pretrained(tmp_path / "model")
    processor = transformers.Qwen2VLImageProcessor(min_pixels=28**2, max_pixels=84**2)
    processor.save_pretrained(tmp_path / "model")
    (photos := tmp_path / "photos").mkdir()
    pictures = np.random.default_rng(0).integers(256, size=(2, 84, 84, 3), dtype=np.uint8)
    for number, picture in enumerate(pictures):
        Image.fromarray(picture).save(photos / f"{number}.png")
    entry = {"name": f"hf:{tmp_path / 'model'}", "weights": "pretrained"}
    subject = source(entry, 448, images=str(photos)).build()
    with torch.no_grad():
        ours = subject.inputs(2, "cpu").feed(subject.model)
        theirs = whole.model.get_image_features(**processor(list(pictures), return_tensors="pt"))
    assert subject.size == (84, 84) and subject.model.language_model is None
    torch.testing.assert_close(ours, torch.stack(getattr(theirs, "pooler_output", theirs)))


@pytest.mark.slow
@pytest.mark.parametrize(
    "kind", ["qwen2_vl", "qwen3_vl", "glm4v", "paddleocr_vl", "video_llama_3", "siglip2"]
)
def test_others_of_that_kind_work_by_name(kind):
    encoder = source(f"hf:{kind}")
    counted = counts.count(encoder).counts
    assert "without data" in counted.method and counted.output_tokens in (49, 64, 196)
    assert not counted.every_mark and prediction.predict(encoder, 2).activation_bytes


def test_values_that_follow_from_the_size_need_no_data(monkeypatch):
    model = source("adaptive_nets.py:ReadsItsWindows", 8)
    counted = counts.count(model).counts
    assert counted.macs == 4 * (2 * 16 * 16 * 3 + 16 * 9) and not counted.every_mark
    assert "without data" in counted.method and prediction.predict(model, 2).activation_bytes
    monkeypatch.setattr(RepeatedAttention, "call", lambda _, attend, a, k, *__: attend(*a, **k))
    assert counts.count(model).counts == counted


@pytest.mark.parametrize(
    ("name", "size", "tokens"),
    [
        ("deit_tiny_distilled", 224, 198),
        ("swin_tiny", (224, 448), 98),
        ("mixer_s32", 224, 49),
        ("timm:mobilenetv3_small_050", 224, 49),
        ("timm:vit_base_patch16_siglip_224", 224, 196),
    ],
)
def test_a_classifiers_output_tokens_are_those_before_its_pooling(name, size, tokens):
    assert vitbench.count(name, size).output_tokens == tokens


@pytest.mark.parametrize(
    ("shapes", "tokens"),
    [
        ({"": (1, 8, 3136)}, 3136),
        ({"stem": (1, 8, 56, 56), "encoder": (5, 1, 8), "": (1, 10)}, 5),
        ({"stem": (1, 256, 8), "kept": (97, 8), "": (1, 10)}, None),
        ({"backbone": (1, 8, 7, 7), "": (100, 4)}, None),
        ({"": (1, 8, 224, 224)}, None),
        ({"decoder": (1, 100, 8), "": (1, 100, 8)}, None),
    ],
)
def test_output_tokens_are_right_or_empty(shapes, tokens):
    assert (
        output_tokens.of(SimpleNamespace(last_shapes=shapes, widths={8, 10}), (224, 224)) == tokens
    )


def test_a_value_that_the_image_was_added_to_is_no_longer_known():
    assert counts.count(source("adaptive_nets.py:HaltsOnASum", 8)).counts.macs == 8 * 8 * 8 * 3


def test_a_row_says_when_patches_leave_an_edge_out():
    model = torch.nn.Conv2d(3, 4, 14, 14)
    assert vitbench.count(model, 230).notes == ("its patches cover only 224x224 of the image",)
    assert vitbench.count(model, 224).notes == ()
