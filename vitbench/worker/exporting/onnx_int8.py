"""ONNX Runtime's quantiser: static for convolutions, and dynamic for products with weights."""

from collections.abc import Collection
from pathlib import Path
from typing import Any

from torch import Tensor

from vitbench.counting import onnx_graph
from vitbench.host import extras
from vitbench.subject.sources import onnx_file
from vitbench.worker.exporting import sensitivity

# Past this share of the MACs, what lies between convolutions is quantised too, so that it stays narrow.
MOSTLY_CONVOLUTIONS = 0.9
# The first that have a scale for each channel.
_FIRST_OPSET, _FIRST_IR_VERSION = 13, 7


class _Reader:
    def __init__(self, batches: list[dict[str, Tensor]]) -> None:
        self._arrays = ({name: t.numpy() for name, t in batch.items()} for batch in batches)

    def get_next(self) -> dict[str, Any] | None:
        return next(self._arrays, None)


def _ready_to_quantise(source: Path) -> Any:
    """Rewrite a graph for the quantiser, which sees only named top-level nodes with initializers."""
    onnx = extras.load("onnx")
    model = extras.load("onnx.inliner").inline_local_functions(onnx.load(source))
    del model.graph.value_info[:]  # they go stale when it transposes a weight
    inputs = onnx_file.inputs_of(model)
    for value in [value for value in model.graph.input if value not in inputs]:
        model.graph.input.remove(value)
    model.ir_version = max(model.ir_version, _FIRST_IR_VERSION)
    if any(not opset.domain and opset.version < _FIRST_OPSET for opset in model.opset_import):
        model = extras.load("onnx.version_converter").convert_version(model, _FIRST_OPSET)
        del model.graph.value_info[:]
    for number, node in reversed(list(enumerate(model.graph.node))):
        node.name = node.name or f"node {number}"
        if node.op_type == "Constant" and node.attribute[0].HasField("t"):
            node.attribute[0].t.name = node.output[0]
            model.graph.initializer.append(node.attribute[0].t)
            del model.graph.node[number]
    return model


def quantise(
    source: Path, target: Path, batches: list[dict[str, Tensor]], options: Collection[str] = ()
) -> None:
    onnx, tools = extras.load("onnx"), extras.load("onnxruntime.quantization")
    counts = onnx_graph.count(onnx_graph.Graph(source, batches[0]))
    convolutions = counts.by_kind["convolution"]
    whole = convolutions >= MOSTLY_CONVOLUTIONS * counts.macs
    # The quantiser writes beside what it reads, which may be the user's folder or another case's.
    draft = target.with_name("draft.onnx")
    onnx.save(_ready_to_quantise(source), draft, save_as_external_data=True, location="draft.data")
    spared = sensitivity.most_sensitive(draft, batches) if "sensitive" in options else []
    settings = {
        "per_channel": "per-tensor" not in options,
        # Weights get seven bits, since with eight the sums overflow on CPUs without VNNI.
        "reduce_range": "wide" not in options,
        # It turns a Gemm into a MatMul of another name before it looks at this list.
        "nodes_to_exclude": [layer.name + end for layer in spared for end in ("", "_MatMul")],
        "use_external_data_format": True,
    }
    methods = tools.CalibrationMethod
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
