"""ONNX Runtime's quantiser: static for convolutions, and dynamic for products with weights."""

from collections.abc import Collection
from pathlib import Path
from typing import Any

from torch import Tensor

from vitbench.counting import onnx_graph
from vitbench.exporting import sensitivity
from vitbench.host import extras

# Past this share of the MACs, what lies between convolutions is quantised too, so that it stays narrow.
MOSTLY_CONVOLUTIONS = 0.9


class _Reader:
    def __init__(self, batches: list[dict[str, Tensor]]) -> None:
        self._arrays = ({name: t.numpy() for name, t in batch.items()} for batch in batches)

    def get_next(self) -> dict[str, Any] | None:
        return next(self._arrays, None)


def quantise(
    source: Path, target: Path, batches: list[dict[str, Tensor]], options: Collection[str] = ()
) -> None:
    onnx, tools = extras.load("onnx"), extras.load("onnxruntime.quantization")
    counts = onnx_graph.count(onnx_graph.Graph(source, batches[0]))
    convolutions = counts.by_kind["convolution"]
    whole = convolutions >= MOSTLY_CONVOLUTIONS * counts.macs
    spared = sensitivity.most_sensitive(source, batches) if "sensitive" in options else []
    settings = {
        "per_channel": "per-tensor" not in options,
        # Weights get seven bits, since with eight the sums overflow on CPUs without VNNI.
        "reduce_range": "wide" not in options,
        "nodes_to_exclude": [layer.name for layer in spared],
        "use_external_data_format": True,
    }
    methods = tools.CalibrationMethod
    # The quantiser writes beside what it reads, which may be the user's folder or another case's.
    draft = target.with_name("draft.onnx")
    model = onnx.load(source)
    del model.graph.value_info[:]  # they go stale when it transposes a weight
    onnx.save(model, draft, save_as_external_data=True, location="draft.data")
    if not whole:
        dynamic = target.with_name("draft-dynamic.onnx") if convolutions else target
        tools.quantize_dynamic(draft, dynamic, op_types_to_quantize=["MatMul"], **settings)
        draft = dynamic
    if convolutions:
        tools.quantize_static(
            draft,
            target,
            _Reader(batches),
            op_types_to_quantize=None if whole and "products" not in options else ["Conv"],
            calibrate_method=methods.Percentile if "percentile" in options else methods.MinMax,
            activation_type=tools.QuantType.QUInt8,
            **settings,
        )
    for file in target.parent.glob("draft*"):
        file.unlink()
