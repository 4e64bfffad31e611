import pytest
import torch
from torch import nn

import vitbench
import vitbench_models
from vitbench_models import UnsupportedError, heads

_UPERNET_KEYS = {
    "psp_modules": "pooling.branches",
    "fpn_bottleneck": "fuse",
    "bottleneck": "pooling.fuse",
    "lateral_convs": "laterals",
    "fpn_convs": "smoothers",
    "batch_norm": "norm",
    "convs.0": "hidden",
}


def _renamed(state):
    for theirs, ours in _UPERNET_KEYS.items():
        state = {key.replace(theirs, ours): value for key, value in state.items()}
    return state


def test_upernet_gives_the_logits_and_macs_of_transformers():
    transformers = pytest.importorskip("transformers")
    torch.manual_seed(0)
    stages = ["stage1", "stage2", "stage3", "stage4"]
    swin = transformers.SwinConfig(embed_dim=24, depths=[2] * 4, out_features=stages)
    config = transformers.UperNetConfig(
        backbone_config=swin, hidden_size=32, num_labels=7, auxiliary_in_channels=96
    )
    theirs = transformers.UperNetForSemanticSegmentation(config).eval()
    for name, tensor in theirs.state_dict().items():
        if "head" in name and tensor.is_floating_point():
            tensor.uniform_(0.5, 1.5) if tensor.ndim == 1 else nn.init.kaiming_normal_(tensor)
    theirs.backbone.feature_maps = lambda images: theirs.backbone(images).feature_maps
    ours = heads.attach(theirs.backbone, "upernet", classes=7, channels=32).eval()
    ours.head.load_state_dict(_renamed(theirs.decode_head.state_dict()))
    ours.auxiliary.load_state_dict(_renamed(theirs.auxiliary_head.state_dict()))
    images = torch.randn(2, 3, 224, 250)
    with torch.no_grad():
        wanted = theirs(images).logits
        assert wanted.std() > 0.1
        torch.testing.assert_close(ours(images), wanted, atol=1e-4, rtol=0)
    own, other = (vitbench.count(model, (224, 250)) for model in (ours, theirs))
    assert own.params == other.params
    # transformers runs the auxiliary head in inference too, and throws its output away.
    assert own.macs == other.macs - other.by_module["auxiliary_head"].macs


def test_swin_under_upernet_has_the_published_cost():
    counts = vitbench.count("swin_tiny", (512, 2048), head="upernet")
    assert (round(counts.params / 1e4), round(counts.macs / 1e9)) == (5994, 944)
    assert counts.by_module["backbone.network.head"].params == 0


def test_semantic_fpn_costs_what_its_layers_add_up_to():
    pixels = [32**2, 16**2, 8**2, 4**2]
    neck = sum(pixels) * 256 * (3 + 9 * 256)
    first, further = sum(pixels) * 9 * 256 * 128, (2 * pixels[1] + pixels[2]) * 9 * 128 * 128
    counts = vitbench.count(Mine(), 64, head="fpn")
    assert counts.shares()["head_macs"] == neck + first + further + pixels[0] * 128 * 150


@pytest.mark.parametrize("patch", [8, 16, 32])
def test_one_scale_becomes_a_pyramid_from_a_quarter_of_the_image(patch):
    network = vitbench_models.create("vit_tiny_patch16", 64, depth=2, patch=patch)
    model = heads.attach(network, "fpn", 64, channels=8)
    maps = model.pyramid(model.backbone(torch.randn(2, 3, 64, 64)))
    assert [x.shape[2] for x in maps] == [16, 8, 4, 2]


def test_every_weight_of_a_segmenter_is_trained():
    network = vitbench_models.create("deit_tiny_distilled", 32, depth=4)
    model = heads.attach(network, "upernet", 32, channels=8, classes=3)
    sum(out.square().mean() for out in model(torch.randn(2, 3, 32, 32))).backward()
    assert [name for name, weight in model.named_parameters() if weight.grad is None] == []


class Mine(nn.Module):
    def __init__(self, order=1):
        super().__init__()
        self.stages = nn.ModuleList(nn.Conv2d(3, 3, 2, 2) for _ in range(4))
        self.fc, self.order = nn.Linear(3, 1000), order

    def feature_maps(self, x):
        return [x := stage(x) for stage in self.stages][:: self.order]


def test_a_users_model_takes_a_head_and_is_left_as_it_was():
    model = Mine()
    counts = vitbench.count(model, 64, head={"name": "fpn", "classes": 2})
    assert counts.shares()["backbone_params"] == 4 * (36 + 3)
    assert counts.shares()["backbone_macs"] == 36 * (32**2 + 16**2 + 8**2 + 4**2)
    assert isinstance(model.fc, nn.Linear)


@pytest.mark.parametrize(
    ("model", "words"), [(nn.Conv2d(3, 3, 1), "Add a method feature_maps"), (Mine(-1), "finest")]
)
def test_a_model_without_fit_maps_is_told_what_they_must_be(model, words):
    with pytest.raises(UnsupportedError, match=words):
        vitbench.count(model, 64, head="fpn")
