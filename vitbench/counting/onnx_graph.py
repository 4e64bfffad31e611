"""Parameters and MACs of an ONNX graph."""

import math
import re
from collections import Counter
from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

from torch import Tensor

from vitbench.counting import onnx_operators
from vitbench.counting.onnx_operators import Shape
from vitbench.host import extras
from vitbench.schema.caveats import Caveat
from vitbench.schema.costs import KINDS, Counts, ModuleCounts
from vitbench.sources import onnx_file
from vitbench_models import UnsupportedError

# The inputs through which a stored tensor is a setting or a statistic, and no weight.
_NOT_WEIGHTS = {
    "BatchNormalization": (3, 4),
    "QLinearConv": (1, 2, 4, 5, 6, 7),
    "QLinearMatMul": (1, 2, 4, 5, 6, 7),
    "QGemm": (1, 2, 4, 5, 7, 8),
    **dict.fromkeys(("ConvInteger", "MatMulInteger"), (2, 3)),
    **dict.fromkeys(("QuantizeLinear", "DequantizeLinear", "Resize", "Upsample", "Clip"), (1, 2)),
}
_RESHAPES = (
    "Reshape",
    "Transpose",
    "Cast",
    "Identity",
    "Dropout",
    "Expand",
    "Where",
    "Add",
    "Mul",
    "Div",
)
_SIZED_BY_VALUES = ("NonZero", "NonMaxSuppression", "Compress", "Unique")


class ProductNode(NamedTuple):
    node: Any
    macs: int
    elements: int


class Graph:
    """A file's graph, with the shape of every value for these inputs."""

    def __init__(self, file: Path, feed: Mapping[str, Tensor]) -> None:
        self._onnx, self._file, self._feed = extras.load("onnx"), file, feed
        self.proto = extras.load("onnx.inliner").inline_local_functions(onnx_file.read(file))
        self.nodes = list(self.proto.graph.node)
        self._fix_inputs()
        self._shapes = self._inferred()
        wanted = {
            name for node in self.nodes if onnx_operators.formula_of(node) for name in _values(node)
        }
        if unknown := wanted - self._shapes.keys():
            with suppress(Exception):  # an operator that ONNX Runtime lacks leaves them unknown
                self._shapes |= self._observed(sorted(unknown))

    def _fix_inputs(self) -> None:
        graph = self.proto.graph
        for value in onnx_file.inputs_of(self.proto):
            shape, lengths = self._feed[value.name].shape, onnx_file.lengths_of(value)
            if len(shape) != len(lengths) or any(
                own not in (None, given) for own, given in zip(lengths, shape, strict=True)
            ):
                own = "x".join(str(length or "any") for length in lengths)
                raise UnsupportedError(f"Its input {value.name} is {own}, not {tuple(shape)}.")
            for dim, length in zip(value.type.tensor_type.shape.dim, shape, strict=True):
                dim.dim_value = length
        # Stored shapes may be those of the size that it was exported at.
        del graph.value_info[:]
        for value in graph.output:
            if value.type.HasField("tensor_type"):
                value.type.tensor_type.ClearField("shape")

    def _inferred(self) -> dict[str, Shape]:
        graph = self._onnx.shape_inference.infer_shapes(self.proto, data_prop=True).graph
        values = (*graph.input, *graph.value_info, *graph.output)
        lengths = {
            v.name: onnx_file.lengths_of(v) for v in values if v.type.tensor_type.HasField("shape")
        }
        known = {
            name: tuple(filter(None, each)) for name, each in lengths.items() if None not in each
        }
        return known | {tensor.name: tuple(tensor.dims) for tensor in graph.initializer}

    def _observed(self, names: list[str]) -> dict[str, Shape]:
        """Shapes that the graph computes as it runs are found by running it."""
        probe, helper = self._onnx.ModelProto(), self._onnx.helper
        probe.CopyFrom(self.proto)
        asked = [f"shape of {name}" for name in names]
        for name, shape in zip(names, asked, strict=True):
            probe.graph.node.append(helper.make_node("Shape", [name], [shape]))
            probe.graph.output.append(helper.make_empty_tensor_value_info(shape))
        session = onnx_file.plain_session(probe.SerializeToString(), self._file.parent)
        found = session.run(asked, {name: tensor.numpy() for name, tensor in self._feed.items()})
        return {name: tuple(shape.tolist()) for name, shape in zip(names, found, strict=True)}

    def _product(self, node: Any) -> ProductNode | None:
        if (formula := onnx_operators.formula_of(node)) is None:
            return None
        attributes = {a.name: self._onnx.helper.get_attribute_value(a) for a in node.attribute}
        try:
            given = [self._shapes[name] if name else () for name in node.input]
            out = self._shapes[next(filter(None, node.output))]
            return ProductNode(node, formula(given, out, attributes), math.prod(out))
        except LookupError:
            return None

    def products(self) -> list[ProductNode]:
        return list(filter(None, map(self._product, self.nodes)))

    def uncounted(self) -> Counter[str]:
        """The elements that each operator without a formula touches, as far as they are known."""
        found: Counter[str] = Counter()
        for node in self.nodes:
            if not onnx_operators.is_free(node) and self._product(node) is None:
                touched = sum(math.prod(self._shapes.get(name, ())) for name in _values(node))
                found[f"{node.domain or 'onnx'}::{node.op_type}"] += touched
        return found

    def stored(self) -> dict[str, Any]:
        constants = (node for node in self.nodes if node.op_type == "Constant")
        inline = {node.output[0]: node.attribute[0].t for node in constants}
        return inline | {tensor.name: tensor for tensor in self.proto.graph.initializer}

    def weights(self) -> Iterator[tuple[int, int]]:
        """The elements and the bytes of each stored tensor that is a weight."""
        used = {
            name
            for node in self.nodes
            for place, name in enumerate(node.input)
            if place not in _NOT_WEIGHTS.get(node.op_type, ())
        }
        quantised = {n.input[0] for n in self.nodes if n.op_type == "DequantizeLinear"}
        quantised |= {name for n in self.nodes if onnx_operators.is_int8(n) for name in n.input}
        for name, tensor in self.stored().items():
            if name in used and tensor.dims:
                kind = self._onnx.helper.tensor_dtype_to_np_dtype(tensor.data_type)
                if "float" in kind.name or name in quantised:
                    yield math.prod(tensor.dims), math.prod(tensor.dims) * kind.itemsize

    def stored_precisions(self) -> list[str]:
        """Those of the products' operands, the one with the most MACs first."""
        widened = {node.output[0] for node in self.nodes if node.op_type == "DequantizeLinear"}
        macs: Counter[str] = Counter()
        for node, count, _ in self.products():
            narrow = onnx_operators.is_int8(node) or bool(widened.intersection(node.input[1:2]))
            macs["int8" if narrow else "fp32"] += count
        return [name for name, _ in macs.most_common()]

    def depends_on_values(self) -> bool:
        sized: set[str] = set()
        for node in self.nodes:
            if node.op_type in _SIZED_BY_VALUES or sized.intersection(node.input):
                sized.update(node.output)
        return any(sized.intersection(product.node.input) for product in self.products())


def _values(node: Any) -> list[str]:
    return list(filter(None, [*node.input, next(filter(None, node.output), "")]))


def _kinds(graph: Graph) -> dict[int, str]:
    """By node. Attention is told by its softmax, and an MLP by the names that exporters keep."""
    makers = {name: node for node in graph.nodes for name in node.output}
    from_input = {value.name for value in onnx_file.inputs_of(graph.proto)}
    for node in graph.nodes:
        if node.op_type != "Shape" and from_input.intersection(node.input):
            from_input.update(node.output)

    def sources(node: Any, depth: int = 0) -> Iterator[Any]:
        for maker in (makers[name] for name in node.input if name in makers and name in from_input):
            yield from (
                sources(maker, depth + 1) if maker.op_type in _RESHAPES and depth < 8 else [maker]
            )

    scores = {
        id(each) for node in graph.nodes if node.op_type == "Softmax" for each in sources(node)
    }

    def kind(node: Any) -> str:
        if "Conv" in node.op_type:
            return "convolution"
        if any(each.op_type == "Softmax" for each in sources(node)):
            return "attention_mixing"
        if len(from_input.intersection(node.input[:2])) != 1:
            return "attention_scores" if id(node) in scores else "other"
        scopes = (each.value for each in node.metadata_props if each.key == "namespace")
        return (
            "mlp"
            if re.search("(?i)mlp|ffn|feed_?forward", f"{node.name} {[*scopes]}")
            else "projection"
        )

    return {id(node): kind(node) for node in graph.nodes if onnx_operators.formula_of(node)}


def count(graph: Graph) -> Counts:
    products, kinds, uncounted = graph.products(), _kinds(graph), graph.uncounted()
    by_kind = dict.fromkeys(KINDS, 0)
    for product in products:
        by_kind[kinds[id(product.node)]] += product.macs
    weights, macs = list(graph.weights()), sum(by_kind.values())
    whole = ModuleCounts(
        params=sum(elements for elements, _ in weights),
        macs=macs,
        activations=sum(product.elements for product in products),
        weight_bytes=sum(size for _, size in weights),
    )
    doubt = Caveat.of("data_dependent", "its cost depends on the data, and this is for one input")
    return Counts(
        **whole.model_dump(include={"params", "macs", "activations"}),
        trainable_params=0,
        executed_macs=macs,
        by_kind=by_kind,
        by_module={"": whole},
        other_elements={},
        uncounted=tuple(sorted(uncounted)),
        uncounted_elements=dict(uncounted),
        method="operators of the ONNX graph",
        marks=(doubt,) if graph.depends_on_values() else (),
        notes=(
            "parameters are the weights that its file stores, after any folding by the exporter",
        ),
    )


def int8_macs(graph: Graph) -> int:
    return sum(each.macs for each in graph.products() if onnx_operators.is_int8(each.node))
