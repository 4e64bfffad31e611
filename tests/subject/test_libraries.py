"""Models of timm, torchvision and transformers get their inputs from their own configs."""

import drawn
import pytest
import torch
import transformers
from helpers import only, suite_of

import vitbench
from vitbench import InputError
from vitbench.subject.source import Source
from vitbench_models import UnsupportedError

pytestmark = pytest.mark.filterwarnings("ignore")
LAYERS = {
    "hidden_size": 32,
    "intermediate_size": 64,
    "num_hidden_layers": 1,
    "num_attention_heads": 2,
}
TOWER = LAYERS | {"image_size": 32, "patch_size": 8}
TEXT = LAYERS | {"vocab_size": 100, "bos_token_id": 1, "eos_token_id": 2}


@pytest.fixture
def hf(tmp_path):
    def saved(architecture, **settings):
        config = getattr(transformers, architecture).config_class
        config(architectures=[architecture], **settings).save_pretrained(tmp_path / architecture)
        return f"hf:{tmp_path / architecture}"

    return saved


@pytest.mark.parametrize(
    ("architecture", "settings", "side", "macs", "params"),
    [
        ("SegformerForSemanticSegmentation", {"num_labels": 150}, 512, 8_387_821_568, 3_752_694),
        ("CLIPVisionModelWithProjection", TOWER | {"projection_dim": 16}, 32, 256_576, 15_904),
        (
            "CLIPModel",
            {"vision_config": TOWER, "text_config": TEXT, "projection_dim": 16},
            32,
            256_576,
            15_904,
        ),
        ("VideoMAEForVideoClassification", TOWER | {"num_frames": 4}, 32, 720_960, None),
        (
            "ViTModel",
            TOWER | {"num_channels": 1},
            "native",
            16 * 32 * 64 + 17 * 8192 + 2 * 289 * 32 + 1024,
            None,
        ),
    ],
)
def test_transformers_heads_towers_frames_and_channels(
    hf, architecture, settings, side, macs, params
):
    counts = vitbench.count(hf(architecture, **settings), side)
    assert (counts.macs, counts.every_mark) == (macs, ())
    assert params in (None, counts.params)


def test_siglips_image_tower_is_its_vision_model(hf):
    whole = vitbench.count(hf("SiglipModel", vision_config=TOWER, text_config=TEXT), 48)
    tower = vitbench.count(hf("SiglipVisionModel", **TOWER), 48)
    assert (whole.macs, whole.params) == (tower.macs, tower.params)


def test_transformers_swin_has_no_position_table_to_interpolate(hf):
    assert "note" not in vitbench.count(hf("SwinModel", depths=[1], num_heads=[3]), 448).built


@pytest.mark.parametrize(
    ("backend", "kernel"),
    [
        ("math", "explicit products"),
        ("sdpa", "flash (CPU)"),
        pytest.param("flex", "flex, compiled", marks=pytest.mark.slow),
    ],
)
def test_transformers_attention_is_read_back(hf, backend, kernel):
    if backend == "flex":  # before that, its flex attention needs a GPU
        pytest.importorskip("transformers", minversion="5")
    record = only(models=hf("ViTModel", **TOWER), attention=backend, metrics="memory")
    assert (record.reason, record.attention_kernels, record.warnings()) == (None, (kernel,), [])


@pytest.mark.parametrize(
    ("name", "side"),
    [("torchvision:maxvit_t", 256), ("timm:coatnet_0_224", 200), ("SwinModel", 192)],
)
def test_a_refused_size_is_unsupported(hf, name, side):
    with pytest.raises(UnsupportedError, match=f"cannot run at {side}x{side}"):
        vitbench.count(name if ":" in name else hf(name), side)


def test_timms_channels_tags_and_training_forms():
    assert vitbench.count("timm:resnet18", in_chans=1).macs == 1_735_397_376
    with pytest.raises(InputError, match="no tag 'nope'"):
        vitbench.count("timm:resnet18.nope")
    assert "`fuse`" in vitbench.count("timm:mobileone_s0").notes[0]


def test_a_detector_says_where_it_resizes_and_its_suppression_is_no_product():
    counts = vitbench.count("torchvision:ssdlite320_mobilenet_v3_large", "480x640")
    assert (counts.macs, counts.every_mark) == (583_171_904, ())
    assert counts.notes == ("it resizes its input inside, to 320x320",)


@pytest.mark.slow
def test_a_two_stage_detector_fills_its_quota_of_proposals_and_is_marked():
    counts = vitbench.count("torchvision:fasterrcnn_resnet50_fpn", 800)
    assert (counts.macs, counts.uncounted) == (134_379_721_216, ())
    assert "depends on the data" in counts.marks[0].text


def test_torchvisions_video_and_flow():
    video = vitbench.count("torchvision:r3d_18", "native")
    assert (video.inputs, round(video.macs / 1e9, 2)) == ("3x16x112x112", 40.70)  # as published
    flow = vitbench.count("torchvision:raft_small", 128)
    assert (flow.inputs, flow.every_mark) == ("3x128x128, 3x128x128", ())


def test_a_video_transformer_of_one_size():
    # torchvision publishes 70.6 G and 36.6 M.
    counts = vitbench.count("torchvision:mvit_v1_b")
    assert (round(counts.macs / 1e9, 1), counts.params, counts.inputs) == (
        70.6,
        36_610_672,
        "3x16x224x224",
    )


@pytest.mark.parametrize("kind", ["ViT", "Swin"])
def test_the_weights_that_transformers_saved_load_with_their_preprocessing(tmp_path, kind):
    transformers = pytest.importorskip("transformers")
    sizes = {"num_hidden_layers": 1} if kind == "ViT" else {"depths": [1], "num_heads": [3]}
    config = getattr(transformers, f"{kind}Config")(**sizes)
    saved = getattr(transformers, f"{kind}ForImageClassification")(config)
    for part in (saved, transformers.ViTImageProcessor()):
        part.save_pretrained(tmp_path)
    entry = {"name": f"hf:{tmp_path}", "weights": str(tmp_path / "model.safetensors")}
    images = drawn.write(tmp_path / "photos", {"a.png": drawn.picture(0, 0)})
    subject = Source(suite_of(models=entry, images=str(images)).plan.cases[0]).build()
    torch.testing.assert_close(subject.model.state_dict(), saved.state_dict())
    assert subject.images.preprocessing.mean == (0.5, 0.5, 0.5)
