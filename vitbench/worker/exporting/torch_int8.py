"""torch's quantiser: static for convolutions, and dynamic for linear layers.

Only this module imports the deprecated `torch.ao`. Its successor, torchao, runs convolutions in
int8 only when compiled, so it cannot stand in for an eager case.
"""

import warnings
from collections.abc import Callable
from contextlib import suppress

import torch
from torch import nn
from torch.ao import quantization
from torch.ao.quantization import quantize_fx

from vitbench.subject.inside import holdings
from vitbench.subject.subject import Subject

_CONVOLUTIONS = (nn.Conv1d, nn.Conv2d, nn.Conv3d)
_MOSTLY_CONVOLUTIONS = 0.9


def _calibrate(model: Callable[..., object], subject: Subject) -> None:
    for inputs in subject.calibration():
        inputs.feed(model)


def _as_one_graph(subject: Subject, engine: str) -> nn.Module:
    """Quantise the whole graph, so that activations stay in int8 from one convolution to the next."""
    sample, mapping = subject.inputs(1, "cpu"), quantization.get_default_qconfig_mapping(engine)
    observed = quantize_fx.prepare_fx(subject.model, mapping, sample.args)
    _calibrate(observed, subject)
    converted = quantize_fx.convert_fx(observed)
    sample.feed(converted)
    return converted


def _layer_by_layer(subject: Subject, engine: str) -> nn.Module:
    holder = nn.ModuleList([subject.model])  # the model may itself be one layer
    for parent in list(holder.modules()):
        for name, layer in parent.named_children():
            if type(layer) in _CONVOLUTIONS and not isinstance(layer.padding, str):
                wrapped = quantization.QuantWrapper(layer)
                wrapped.qconfig = quantization.get_default_qconfig(engine)
                wrapped.weight = torch.empty(0)  # transformers' models ask for its dtype
                setattr(parent, name, wrapped.eval())
    quantization.prepare(holder, inplace=True)
    _calibrate(holder[0], subject)
    quantization.convert(holder, inplace=True)
    dynamic = {nn.Linear: quantization.per_channel_dynamic_qconfig}
    return quantization.quantize_dynamic(holder, dynamic, inplace=True)[0]


def _is_convolutional(model: nn.Module) -> bool:
    layers = [m for m in model.modules() if isinstance(m, (*_CONVOLUTIONS, nn.Linear))]
    return sum(isinstance(m, _CONVOLUTIONS) for m in layers) > _MOSTLY_CONVOLUTIONS * len(layers)


@torch.no_grad()
def quantised(subject: Subject) -> tuple[nn.Module, str]:
    """Return the model in int8, and how it was made."""
    engines = torch.backends.quantized
    if engines.engine == "none":  # on Apple silicon torch has qnnpack, and does not choose it
        engines.engine = next(
            (
                supported_engine
                for supported_engine in engines.supported_engines
                if supported_engine != "none"
            ),
            "none",
        )
    engine = engines.engine
    holdings.set_mode(subject.model.cpu(), training=False)
    with warnings.catch_warnings(action="ignore"):
        if _is_convolutional(subject.model):
            with suppress(Exception):  # fx cannot trace every model
                return _as_one_graph(subject, engine), "static, as one graph"
        return _layer_by_layer(subject, engine), "convolutions static, linear layers dynamic"
