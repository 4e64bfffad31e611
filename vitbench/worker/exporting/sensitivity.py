"""Which layers of an ONNX file int8 would hurt most, for the quantisers to leave in float."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from torch import Tensor

from vitbench.host import extras
from vitbench.subject.sources import onnx_file

_MOST_BATCHES = 4
_SHARE_OF_MACS = 0.2


class Layer(NamedTuple):
    name: str
    output: str
    #: The variance that rounding its input and output to 256 levels adds, over its output's own.
    noise: float
    macs: float


def _rounding(values: Any) -> float:
    return float((max(values.max(), 0) - min(values.min(), 0)) / 255) ** 2 / 12


def _layers(file: Path, batches: list[dict[str, Tensor]]) -> Iterator[Layer]:
    onnx = extras.load("onnx")
    model = onnx.load(file)
    weights = {tensor.name: tensor for tensor in model.graph.initializer}
    nodes = [
        node
        for node in model.graph.node
        if node.op_type in ("Conv", "MatMul", "Gemm") and node.input[1] in weights
    ]
    seen = {value.name for value in model.graph.output}
    watched = list({name for node in nodes for name in (node.input[0], node.output[0])})
    model.graph.output.extend(
        onnx.ValueInfoProto(name=name) for name in watched if name not in seen
    )
    session = onnx_file.plain_session(model.SerializeToString())
    noises: dict[str, list[float]] = {node.name: [] for node in nodes}
    for batch in batches[:_MOST_BATCHES]:
        arrays = {name: tensor.numpy() for name, tensor in batch.items()}
        values = dict(zip(watched, session.run(watched, arrays), strict=True))
        macs = {}
        for node in nodes:
            given, made = values[node.input[0]], values[node.output[0]]
            weight, channels = (
                onnx.numpy_helper.to_array(weights[node.input[1]]),
                1 if node.op_type == "Conv" else -1,
            )
            added = _rounding(given) * np.square(weight).sum() / made.shape[channels]
            if node.op_type == "Conv":  # only a static quantiser rounds the output too
                added += _rounding(made)
            by_channel = np.moveaxis(made, channels, 0).reshape(made.shape[channels], -1)
            # The median, since a few large channels are what leaves the others too few levels.
            signal = np.median(by_channel.var(1)) or made.var()
            noises[node.name].append(added / signal if signal else 0)
            macs[node.name] = weight.size * by_channel.shape[1]
    for node in nodes:
        yield Layer(node.name, node.output[0], float(np.mean(noises[node.name])), macs[node.name])


def most_sensitive(file: Path, batches: list[dict[str, Tensor]]) -> list[Layer]:
    """Return the noisiest layers, up to a fifth of the MACs."""
    layers, chosen = sorted(_layers(file, batches), key=lambda layer: -layer.noise), []
    room = _SHARE_OF_MACS * sum(layer.macs for layer in layers)
    for layer in layers:
        if (room := room - layer.macs) < 0:
            break
        chosen.append(layer)
    return chosen
