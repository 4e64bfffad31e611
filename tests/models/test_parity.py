"""Our logits against timm's, transformers' and the T2T-ViT authors'."""

import json
import zlib

import numpy as np
import pytest
import torch

import vitbench_models
from vitbench_models.attention import set_backend

TIMM_CASES = [
    ("vit_tiny_patch16", "vit_tiny_patch16_224", [(224, 224), (160, 288)]),
    ("deit_tiny", "deit_tiny_patch16_224", [(224, 224)]),
    ("deit_tiny_distilled", "deit_tiny_distilled_patch16_224", [(224, 224), (160, 288)]),
    ("mixer_s32", "mixer_s32_224", [(224, 224), (160, 288)]),
    ("swin_tiny", "swin_tiny_patch4_window7_224", [(224, 224), (224, 448), (256, 160), (250, 300)]),
    ("convit_tiny", "convit_tiny", [(224, 224)]),
    ("convmixer_1024_20", "convmixer_1024_20_ks9_p14", [(224, 224), (100, 150)]),
    ("convmixer_768_32", "convmixer_768_32", [(56, 84)]),
    ("maxvit_tiny", "maxvit_tiny_tf_224", [(224, 224), (96, 160)]),
]


@torch.no_grad()
def randomise(model, size=(224, 224)):
    """Freshly initialised biases, norms and statistics would hide a mix-up of any two of them."""
    norms = [module for module in model.modules() if isinstance(module, torch.nn.BatchNorm2d)]
    for norm in norms:
        norm.momentum = 1.0
    if norms:  # without realistic statistics, a deep ConvMixer forgets its input
        model.train()(torch.randn(2, 3, *size))
    for name, value in model.state_dict().items():
        if name.endswith("running_var"):
            value.mul_(torch.empty_like(value).uniform_(1.3, 1.9))
        elif "bias_table" in name or name.endswith("gating_param"):
            value.normal_()
        elif value.is_floating_point():
            value.add_(torch.randn_like(value), alpha=0.1 if value.ndim == 1 else 0.01)
    return model.eval()


@pytest.mark.parametrize(
    ("name", "reference", "size"),
    [(name, reference, size) for name, reference, sizes in TIMM_CASES for size in sizes],
)
def test_logits_match_timm(name, reference, size, record_property):
    # Older versions of timm build Swin's masks for maps that are rounded down.
    timm = pytest.importorskip("timm", minversion="1.0.31" if size == (250, 300) else None)
    torch.manual_seed(0)
    sized = {} if "convmixer" in name else {"img_size": size}
    theirs = randomise(timm.create_model(reference, **sized), size)
    ours = vitbench_models.create(name, size).eval()
    vitbench_models.load_weights(ours, theirs.state_dict())
    images = torch.randn(2, 3, *size)
    with torch.no_grad():
        expected = theirs(images)
    assert (expected[0] - expected[1]).abs().max() > 2e-4, "the logits must depend on the image"
    for backend, gradients in [("sdpa", False), ("math", True)]:
        set_backend(ours, backend)
        with torch.set_grad_enabled(gradients):
            error = (ours(images) - expected).abs().max().item()
        record_property(backend, error)
        assert error < 1e-4


def golden_value(salt, name, shape):
    z = np.random.RandomState(zlib.crc32(f"{salt}:{name}".encode())).standard_normal(shape)
    if name in ("input", "cls_token"):
        return torch.tensor(z)
    if name.endswith(".w"):
        return torch.tensor(0.7 * z)
    if len(shape) == 1:
        return torch.tensor(0.1 * z + (not name.endswith(".bias")))
    return torch.tensor(z / shape[1] ** 0.5 * (0.7 if name.endswith(".kqv.weight") else 1))


@pytest.mark.parametrize("backend", ["sdpa", "math"])
@pytest.mark.parametrize("name", ["t2t_vit_7", "t2t_vit_t_14"])
def test_t2t_matches_the_authors_logits(name, backend, data, record_property):
    golden = json.loads((data / "t2t_golden.json").read_text())
    model = vitbench_models.create(name, attention=backend).double().eval()
    state = {
        key: model.pos_embed if key == "pos_embed" else golden_value(golden["salt"], key, shape)
        for key, shape in golden["models"][name]["state_dict"].items()
    }
    vitbench_models.load_weights(model, state)
    with torch.no_grad():
        logits = model(golden_value(golden["salt"], "input", golden["input_shape"]))
    expected = torch.tensor(golden["models"][name]["logits"], dtype=torch.float64)
    error = (logits[:, :32] - expected).abs().max().item()
    record_property(backend, error)
    assert error < 1e-6


def check_against_transformers(theirs, weights, name, **sizes):
    ours = vitbench_models.create(name, **sizes).eval()
    vitbench_models.load_weights(ours, weights)
    images = torch.randn(2, 3, 224, 224, generator=torch.Generator().manual_seed(0))
    with torch.no_grad():
        error = (ours(images) - theirs.eval()(images).logits).abs().max().item()
    assert error < 1e-4
    return error


def test_transformers_keys_load():
    transformers = pytest.importorskip("transformers")
    config = transformers.ViTConfig(
        hidden_size=192,
        num_hidden_layers=2,
        num_attention_heads=3,
        intermediate_size=768,
        num_labels=1000,
    )
    theirs = randomise(transformers.ViTForImageClassification(config))
    check_against_transformers(theirs, theirs.state_dict(), "vit_tiny_patch16", depth=2)


@pytest.mark.slow
def test_real_vit_base_weights_give_transformers_logits(record_property):
    transformers = pytest.importorskip("transformers")
    from huggingface_hub import hf_hub_download

    repository = "google/vit-base-patch16-224"
    theirs = transformers.ViTForImageClassification.from_pretrained(repository)
    file = hf_hub_download(repository, "model.safetensors")
    record_property("error", check_against_transformers(theirs, file, "vit_base_patch16"))
