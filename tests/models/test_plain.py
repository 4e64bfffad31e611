"""What people do to a reference implementation: hook it, export it, give it other channels."""

import inspect

import pytest
import torch
from test_families import SIZE, SMALL, batch, every_family, small
from torch import nn
from torch.testing import assert_close

from vitbench_models import create, registry
from vitbench_models.layers import DropPath

# Swin pads its windows at both of its sizes here, and at 75x100 merges an odd map as well.
EXPORTS = [*((name, SIZE) for name in SMALL), ("swin_tiny", (75, 100)), ("swin_tiny", (56, 56))]
DYNAMIC_BATCH = ({0: torch.export.Dim.DYNAMIC},)


def is_layer(module):
    is_stock = type(module).__module__.startswith("torch.nn") and not list(module.children())
    return is_stock or isinstance(module, DropPath)


@every_family
def test_hooks_fire_on_every_layer_and_keep_what_they_would_with_gradients(name):
    model, kept, copies = small(name).eval(), {False: {}, True: {}}, {}
    layers = {layer: key for key, layer in model.named_modules() if is_layer(layer)}

    def keep(layer, _, output):
        kept[torch.is_grad_enabled()][layers[layer]] = output
        copies[layers[layer]] = output.clone()

    for layer in layers:
        layer.register_forward_hook(keep)
    model(batch())
    with torch.no_grad():
        model(batch())
    assert kept[False].keys() == set(layers.values())
    assert_close(kept[False], copies, atol=0, rtol=0)
    assert_close(kept[False], kept[True], atol=1e-4, rtol=1e-4)


def test_a_replaced_activation_takes_effect():
    model = small("vit_tiny_patch16").eval()
    before = model(batch())
    model.blocks[0].mlp.act = nn.Tanh()
    assert not torch.allclose(model(batch()), before)


@pytest.mark.parametrize(
    ("name", "size", "backend"),
    [
        *((*case, "sdpa") for case in EXPORTS),
        *((n, SIZE, "math") for n in ("swin_tiny", "convit_tiny")),
    ],
)
def test_exports_with_a_dynamic_batch(name, size, backend):
    model, images = create(name, size, backend, **SMALL[name]).eval(), torch.randn(3, 3, *size)
    exported = torch.export.export(model, (images[:2],), dynamic_shapes=DYNAMIC_BATCH).module()
    for count in (1, 3):
        assert_close(exported(images[:count]), model(images[:count]))


@pytest.mark.slow
@pytest.mark.parametrize(("name", "size"), EXPORTS)
def test_onnxruntime_agrees_at_any_batch(name, size, tmp_path):
    onnx, _, onnxruntime = map(pytest.importorskip, ("onnx", "onnxscript", "onnxruntime"))
    model, images = create(name, size, **SMALL[name]).eval(), torch.randn(3, 3, *size)
    file = str(tmp_path / "model.onnx")
    torch.onnx.export(model, (images[:2],), file, dynamic_shapes=DYNAMIC_BATCH)
    onnx.checker.check_model(file, full_check=True)
    session = onnxruntime.InferenceSession(file)
    for count in (1, 3):
        (logits,) = session.run(None, {"images": images[:count].numpy()})
        assert_close(torch.from_numpy(logits), model(images[:count]), atol=1e-4, rtol=1e-4)


@every_family
@pytest.mark.parametrize("channels", [1, 5])
def test_takes_any_number_of_channels(name, channels):
    model = small(name, in_channels=channels).eval()
    assert (model.in_channels, small(name).in_channels) == (channels, 3)
    assert model(torch.randn(2, channels, *SIZE)).shape == (2, 10)


@every_family
def test_the_signature_names_every_argument(name):
    signature = inspect.signature(registry.model_class(name))
    signature.bind(resolution=SIZE, in_channels=1, **registry.ENTRIES[name].config)
    with pytest.raises(TypeError, match="widht"):
        signature.bind_partial(widht=1)
