"""The inference fast paths give the standard values, and step aside for whoever would notice."""

import pytest
import torch
from torch import nn
from torch.nn import functional
from torch.nn.utils import parametrize, prune
from torch.testing import assert_close
from torch.utils._python_dispatch import TorchDispatchMode

import vitbench_models
from vitbench_models import kernels

ONEDNN = "mkldnn::_linear_pointwise"


@pytest.fixture(autouse=True)
def inference_on_several_threads(monkeypatch):
    monkeypatch.setattr(torch, "get_num_threads", lambda: 2)
    torch.manual_seed(0)
    with torch.no_grad():
        yield


def operators(call):
    with torch.autograd.profiler.profile() as profile:
        call()
    return {event.name for event in profile.function_events}


@pytest.mark.skipif(not torch.backends.mkl.is_available(), reason="oneDNN only stands in for MKL")
@pytest.mark.parametrize("bias", [True, False])
@pytest.mark.parametrize(
    ("shape", "onednn"),
    [((2, 49, 512), True), ((512,), True), ((2, 400, 512), False), ((0, 512), False)],
)
def test_few_tokens_take_onednn_to_the_same_values(shape, onednn, bias):
    layer = nn.Linear(512, 1024, bias)
    layer.weight.data = layer.weight.T.contiguous().T
    x = torch.randn(*shape, 2)[..., 0]
    assert (ONEDNN in operators(lambda: kernels.linear(layer, x))) == onednn
    assert_close(kernels.linear(layer, x), layer(x))


class Doubled(nn.Module):
    def forward(self, weight):
        return 2 * weight


CHANGES = {
    "hook": lambda layer: layer.register_forward_hook(lambda _, args, out: 2 * out),
    "pre-hook": lambda layer: layer.register_forward_pre_hook(lambda _, args: args[0].flip(-1)),
    "patched": lambda layer: setattr(layer, "forward", lambda x: -type(layer).forward(layer, x)),
    "parametrized": lambda layer: parametrize.register_parametrization(layer, "weight", Doubled()),
    "pruned": lambda layer: prune.random_unstructured(layer, "weight", 0.5),
}


@pytest.mark.parametrize("change", CHANGES)
@pytest.mark.parametrize(
    ("kernel", "build", "shape"),
    [
        (kernels.linear, lambda: nn.Linear(512, 1024), (3, 512)),
        (kernels.layer_norm, lambda: nn.LayerNorm(8), (3, 8)),
        (kernels.patchwise, lambda: nn.Conv2d(3, 8, 4, 4), (2, 3, 8, 8)),
    ],
)
def test_a_users_change_to_a_layer_takes_effect(kernel, build, shape, change):
    layer, x = build(), torch.randn(shape)
    before = kernel(layer, x)
    CHANGES[change](layer)
    after = kernel(layer, x)
    assert not torch.allclose(after, before)
    assert_close(after, layer(x))


def test_a_global_hook_sees_every_layer_with_weights():
    model = vitbench_models.create("deit_tiny", 32, depth=1).eval()
    called = set()
    with nn.modules.module.register_module_forward_hook(lambda layer, *_: called.add(layer)):
        model(torch.randn(1, 3, 32, 32))
    assert called >= {layer for layer in model.modules() if hasattr(layer, "weight")}


def test_autocast_operator_counters_and_tangents_get_the_standard_product():
    layer, x, seen = nn.Linear(512, 1024), torch.randn(3, 512), []

    class Counter(TorchDispatchMode):
        def __torch_dispatch__(self, operator, types, args=(), kwargs=None):
            seen.append(operator)
            return operator(*args, **kwargs or {})

    with Counter():
        kernels.linear(layer, x)
    assert torch.ops.aten.addmm.default in seen
    with torch.autocast("cpu"):
        assert kernels.linear(layer, x).dtype == torch.bfloat16
    _, tangent = torch.func.jvp(lambda x: kernels.linear(layer, x), (x,), (x,))
    assert_close(tangent, x @ layer.weight.T)


@pytest.mark.parametrize(
    ("arguments", "size", "product"),
    [
        ({"kernel_size": (4, 2), "stride": (4, 2)}, (8, 6), True),
        ({"kernel_size": 1, "bias": False}, (5, 3), True),
        ({"kernel_size": 1}, (32, 32), False),
        ({"kernel_size": 4, "stride": 4}, (9, 8), False),
        ({"kernel_size": 4, "stride": 2}, (8, 8), False),
        ({"kernel_size": 2, "stride": 2, "padding": 1}, (8, 8), False),
        ({"kernel_size": 2, "stride": 2, "dilation": 2}, (8, 8), False),
        ({"kernel_size": 1, "groups": 2}, (8, 8), False),
    ],
)
@pytest.mark.parametrize("layout", [torch.contiguous_format, torch.channels_last])
def test_only_a_few_separate_patches_become_a_product(arguments, size, product, layout):
    layer = nn.Conv2d(4, 6, **arguments).to(memory_format=layout)
    x = torch.randn(2, 4, *size).contiguous(memory_format=layout)
    assert ("aten::conv2d" not in operators(lambda: kernels.patchwise(layer, x))) == product
    assert_close(kernels.patchwise(layer, x), layer(x))


@pytest.mark.parametrize("view", [lambda x: x, lambda x: x.permute(2, 0, 1), lambda x: x[:, 1:]])
def test_tanh_gelu_in_any_layout_and_far_from_zero(view):
    x = view(30 * torch.randn(3, 500, 400))
    expected = functional.gelu(x, approximate="tanh")
    assert_close(kernels.gelu(x, "tanh"), expected)


def test_dropout_left_in_training_mode_still_acts():
    model = vitbench_models.create("deit_tiny", 32, depth=1, dropout=0.5).eval()
    images = torch.randn(1, 3, 32, 32)
    assert torch.equal(model(images), model(images))
    model.blocks[0].mlp.dropout.train()
    assert not torch.equal(model(images), model(images))


@pytest.mark.parametrize("name", ["swin_tiny", "maxvit_tiny", "vit_small_patch16", "mixer_s32"])
def test_whole_models_give_the_logits_that_they_give_with_gradients(name):
    model, images = vitbench_models.create(name, 64).eval(), torch.randn(2, 3, 64, 64)
    with torch.enable_grad():
        expected = model(images)
    assert_close(model(images), expected)
