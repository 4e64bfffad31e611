import pytest
import torch
from families import SMALL
from helpers import HERE, only, suite_of
from torch import nn

import vitbench
import vitbench_models
from vitbench import InputError
from vitbench.results import flat
from vitbench.subject.source import Source
from vitbench_models import UnsupportedError

LIGHT = {"channels": 16, "classes": 5}
OTHERS = ["timm:resnet18", "timm:convnext_atto", "timm:vit_tiny_patch16_224", "timm:densenet121"]


def built(model, size, **keys):
    (case,) = suite_of(models=model, resolutions=[size], **keys).plan.cases
    return Source(case, HERE).build()


@pytest.fixture(scope="module")
def configs(tmp_path_factory):
    transformers, folder = pytest.importorskip("transformers"), tmp_path_factory.mktemp("hf")
    tiny = {"num_hidden_layers": 4, "hidden_size": 24, "num_attention_heads": 2}
    for name, config in {
        "swin": transformers.SwinConfig(embed_dim=24, depths=[1] * 4),
        "vit": transformers.ViTConfig(**tiny, intermediate_size=48),
        "segformer": transformers.SegformerConfig(),
        "resnet": transformers.ResNetConfig(depths=[1] * 4, hidden_sizes=[8, 16, 32, 64]),
    }.items():
        config.save_pretrained(folder / name)
    return folder


@pytest.mark.parametrize("name", SMALL)
def test_each_family_gives_a_score_for_each_pixel(name):
    model = built(
        {"name": name, "args": SMALL[name], "head": {"name": "fpn", **LIGHT}}, "224x448"
    ).model
    with torch.no_grad():
        assert model.eval()(torch.randn(1, 3, 224, 448)).shape == (1, 5, 224, 448)
    assert not any("network.head" in key for key in model.state_dict())


@pytest.mark.slow
@pytest.mark.parametrize("head", ["upernet", "fpn"])
@pytest.mark.parametrize("name", [*SMALL, *OTHERS[:3], "resnet"])
def test_a_backbone_with_a_head_exports_to_onnx(name, head, configs):
    entry = {
        "name": f"hf:{configs / name}" if name == "resnet" else name,
        "args": SMALL.get(name, {}),
    }
    entry["head"] = {"name": head, **LIGHT}
    size = "224x448" if head == "fpn" else 224
    record = only(models=entry, resolutions=size, runtime="onnxruntime", metrics="output_error")
    assert (record.status, record.reason, record.warnings()) == ("ok", None, [])
    assert record.fidelity.error < 1e-4


@pytest.mark.parametrize("name", ["swin", "vit", "segformer", "resnet"])
def test_a_transformers_model_takes_a_head(name, configs):
    counts = vitbench.count(f"hf:{configs / name}", (256, 320), head={"name": "upernet", **LIGHT})
    assert counts.by_module[""].output_shape == (1, 5, 256, 320)
    assert counts.by_module["head"].output_shape == (1, 5, 64, 80)


@pytest.mark.parametrize("name", OTHERS)
def test_a_timm_model_takes_a_head_and_loses_its_classifier(name):
    pytest.importorskip("timm")
    plain, dense = (vitbench.count(name, 64, head=head) for head in (None, "fpn"))
    assert dense.by_module["head"].output_shape == (1, 150, 16, 16)
    assert 150_000 < plain.params - dense.shares()["backbone_params"] < 1_100_000


def test_a_row_gives_the_shares_and_says_how_the_auxiliary_head_is_counted():
    entry = {"name": "swin_tiny", "args": SMALL["swin_tiny"], "head": "UPerNet"}
    inference, train = (
        flat.row(only(models=entry, metrics="macs", mode=m)) for m in ("inference", "train")
    )
    assert inference["label"].endswith("+ upernet") and inference["head"] == "upernet"
    assert inference["backbone_macs"] + inference["head_macs"] == inference["macs"]
    assert 0 < inference["backbone_params"] < inference["head_params"]
    assert inference["auxiliary_head"] == "in parameters only"
    assert train["auxiliary_head"] == "in parameters and MACs"


def test_training_a_pooled_batch_norm_on_one_image_is_unsupported_and_still_predicted():
    entry = {"name": "mixer_s16", "args": SMALL["mixer_s16"], "head": {"name": "upernet", **LIGHT}}
    record = only(models=entry, mode="train", metrics=["predicted_memory", "memory"])
    assert (record.status, "batch of 2" in record.reason) == ("unsupported", True)
    assert record.predicted_memory.peak_bytes > 0


@pytest.mark.parametrize("whole", [False, True])
def test_weights_may_be_the_classifiers_or_the_segmenters(whole, tmp_path):
    entry = {"name": "mixer_s16", "args": SMALL["mixer_s16"]}
    dense = entry | {"head": {"name": "fpn", **LIGHT}}
    state = {
        key: value + 1
        for key, value in built(dense if whole else entry, 32).model.state_dict().items()
    }
    torch.save(state, tmp_path / "w.pth")
    subject = built(dense | {"weights": str(tmp_path / "w.pth")}, 32)
    taken = subject.model.backbone.network.patch_embed.proj.bias
    assert torch.equal(taken, state["backbone.network." * whole + "patch_embed.proj.bias"])
    assert ("backbone alone" in subject.built["weights"]) != whole


def test_an_auxiliary_head_is_named_where_torchvision_publishes_another_figure():
    pytest.importorskip("torchvision")
    assert "aux_loss: true" in vitbench.count("torchvision:fcn_resnet50", 64).notes[0]
    notes = vitbench.count("torchvision:googlenet").notes
    assert "6,624,904" in notes[0] and "6,379,984 parameters and no MACs" in notes[1]
    assert vitbench.count("torchvision:resnet18").notes == ()


def gradients(entry, checkpointing):
    model = built(entry, 64, mode="train", checkpointing=checkpointing).model.train()
    torch.manual_seed(0)
    outputs = model(torch.randn(2, 3, 64, 64))
    sum(
        out.square().mean() for out in (outputs if isinstance(outputs, tuple) else [outputs])
    ).backward()
    return [weight.grad for weight in model.parameters() if weight.requires_grad]


@pytest.mark.parametrize("name", SMALL)
def test_checkpointing_changes_no_gradient(name):
    entry = {"name": name, "args": SMALL[name] | {"dropout": 0.1, "drop_path": 0.2}}
    assert all(map(torch.equal, gradients(entry, False), gradients(entry, True)))


def test_checkpointed_macs_include_what_torch_recomputes():
    from torch.utils.flop_counter import FlopCounterMode

    entry = {"name": "mixer_s16", "args": SMALL["mixer_s16"]}
    model = built(entry, 32, mode="train", checkpointing=True).model
    with FlopCounterMode(display=False) as theirs:
        model(torch.randn(1, 3, 32, 32)).sum().backward()
    plain, again = (
        only(models=entry, mode="train", checkpointing=on, metrics="macs") for on in (False, True)
    )
    assert plain.counts.macs < again.counts.macs == theirs.get_total_flops() // 2
    assert plain.counts.activations == again.counts.activations


@pytest.mark.parametrize("name", ["swin_tiny", "timm:vit_tiny_patch16_224", "vit"])
def test_checkpointing_saves_the_memory_that_is_predicted(name, configs):
    entry = {"name": f"hf:{configs / name}" if name == "vit" else name, "args": SMALL.get(name, {})}
    entry["args"] |= {"depth": 4} if "timm" in name else {}
    keys = {
        "mode": "train",
        "batch_sizes": 4,
        "resolutions": 128 if name == "swin_tiny" else 224,
        "metrics": ["memory", "predicted_memory"],
    }
    plain, lean = (only(models=entry, checkpointing=on, **keys) for on in (False, True))
    assert (lean.status, lean.warnings()) == ("ok", [])
    assert lean.memory.activation_bytes < 0.8 * plain.memory.activation_bytes
    scratch = 2**20  # of the attention kernel, which shows in so small a model
    assert lean.predicted_memory.peak_bytes == pytest.approx(
        lean.memory.peak_bytes, rel=0.05, abs=scratch
    )


class Ignores(nn.Conv2d):
    def set_grad_checkpointing(self, enable):
        pass


@pytest.mark.parametrize(
    ("kind", "words"), [(nn.Conv2d, "no switch"), (Ignores, "recomputes nothing")]
)
def test_a_model_that_cannot_checkpoint_is_unsupported(kind, words):
    with pytest.raises(UnsupportedError, match=words):
        vitbench.count(kind(3, 4, 1), 8, "train", checkpointing=True)


def test_a_library_that_cannot_checkpoint_is_unsupported(configs):
    record = only(
        models=f"hf:{configs / 'resnet'}", mode="train", checkpointing=True, metrics="macs"
    )
    assert record.status == "unsupported"


def test_counting_with_checkpointing_leaves_a_given_model_as_it_was():
    model = vitbench_models.create("mixer_s16", 32, depth=1)
    assert (
        vitbench.count(model, 32, "train", checkpointing=True).built["checkpointing"] == "1 block"
    )
    assert "forward" not in vars(model.blocks[0]) and not hasattr(model, "vitbench_recomputes")


def test_checkpointing_is_an_axis_of_training_alone():
    cases = suite_of(
        models="deit_tiny", mode=["inference", "train"], checkpointing=[False, True]
    ).plan.cases
    assert [(case.mode, case.checkpointing) for case in cases] == [
        ("inference", False),
        ("train", False),
        ("train", True),
    ]
    with pytest.raises(InputError, match="mode: train"):
        suite_of(models="deit_tiny", checkpointing=True)
