"""Parameters and MACs of an ONNX graph."""

import math
import re
from collections import Counter
from collections.abc import Iterator, Mapping
from graphlib import TopologicalSorter
from pathlib import Path
from typing import Any, NamedTuple

from torch import Tensor

from vitbench.counting import onnx_contractions, onnx_operators, onnx_weights
from vitbench.counting.onnx_operators import Shape
from vitbench.counting.onnx_weights import Weights
from vitbench.host import extras
from vitbench.schema.caveats import Caveat
from vitbench.schema.costs import KINDS, Counts, ModuleCounts
from vitbench.schema.errors import is_out_of_memory, summary
from vitbench.subject.sources import onnx_file
from vitbench_models import UnsupportedError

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
#: A graph with a larger tensor is checked on its shapes alone.
_MOST_ELEMENTS_TO_TRY = 2**27
_MAY_PAIR = ("Mul", "Sub", "Add")
_SIZED_BY_VALUES = ("NonZero", "NonMaxSuppression", "Compress", "Unique")


class ProductNode(NamedTuple):
    node: Any
    macs: int
    elements: int


class Graph:
    """A file's graph, with the shape of every value for these inputs.

    Raises UnsupportedError if it cannot run on them.
    """

    def __init__(self, file: Path, feed: Mapping[str, Tensor]) -> None:
        self._onnx, self._file, self._feed = extras.load("onnx"), file, feed
        onnx_weights.tag_constants(proto := onnx_file.read(file))
        for body in (proto.graph, *proto.functions):
            _put_in_order(body)
        self.proto = extras.load("onnx.inliner").inline_local_functions(proto)
        self.nodes, self.weights = list(self.proto.graph.node), Weights(self.proto)
        has_free_sides = any(
            None in onnx_file.lengths_of(v)[1:] for v in onnx_file.inputs_of(proto)
        )
        self._fix_inputs()
        self._shapes, self._types = self._inferred()
        wanted = {
            name
            for node in self.nodes
            if onnx_operators.formula_of(node) or node.op_type in _MAY_PAIR
            for name in _values(node)
        }
        unknown = sorted(wanted - self._shapes.keys())
        if has_free_sides:
            self._check_reshapes()
        is_small = max(map(math.prod, self._shapes.values())) <= _MOST_ELEMENTS_TO_TRY
        if unknown or (has_free_sides and is_small):
            self._shapes |= self._observed(unknown)

    def _refusal(self, cause: str) -> UnsupportedError:
        given = ", ".join("x".join(map(str, tensor.shape)) for tensor in self._feed.values())
        return UnsupportedError(f"{self._file.name} cannot run on {given}. {cause}")

    def _check_reshapes(self) -> None:
        """Refuse a size that a Reshape cannot take.

        An exporter may leave a side free, and still write its example's lengths into one.
        """
        for node in (node for node in self.nodes if node.op_type == "Reshape"):
            given, made = (self._shapes.get(name) for name in (node.input[0], node.output[0]))
            if given and made and math.prod(given) != math.prod(made):
                raise self._refusal(f"A Reshape in it makes {made}, and would be given {given}.")

    def _fix_inputs(self) -> None:
        graph = self.proto.graph
        for value in onnx_file.inputs_of(self.proto):
            shape, lengths = self._feed[value.name].shape, onnx_file.lengths_of(value)
            if len(shape) != len(lengths) or any(
                declared not in (None, given)
                for declared, given in zip(lengths, shape, strict=True)
            ):
                declared_shape = "x".join(str(length or "any") for length in lengths)
                raise UnsupportedError(
                    f"Its input {value.name} is {declared_shape}, not {tuple(shape)}."
                )
            for dim, length in zip(value.type.tensor_type.shape.dim, shape, strict=True):
                dim.dim_value = length
        # Stored shapes may be those of the size that it was exported at.
        del graph.value_info[:]
        for value in graph.output:
            if value.type.HasField("tensor_type"):
                value.type.tensor_type.ClearField("shape")

    def _inferred(self) -> tuple[dict[str, Shape], dict[str, int]]:
        """Return the shapes and the types that follow from the graph alone."""
        graph = self._onnx.shape_inference.infer_shapes(self.proto, data_prop=True).graph
        values = (*graph.input, *graph.value_info, *graph.output)
        lengths = {
            v.name: onnx_file.lengths_of(v) for v in values if v.type.tensor_type.HasField("shape")
        }
        known = {
            name: tuple(filter(None, dimensions))
            for name, dimensions in lengths.items()
            if None not in dimensions
        }
        known |= {tensor.name: tuple(tensor.dims) for tensor in graph.initializer}
        known |= {tensor.values.name: tuple(tensor.dims) for tensor in graph.sparse_initializer}
        return known, {value.name: value.type.tensor_type.elem_type for value in values}

    def _observed(self, names: list[str]) -> dict[str, Shape]:
        """Run the graph to learn the shapes that it computes as it goes, and that it can run."""
        probe, helper = self._onnx.ModelProto(), self._onnx.helper
        probe.CopyFrom(self.proto)
        asked = [f"shape of {name}" for name in names]
        for name, shape in zip(names, asked, strict=True):
            probe.graph.node.append(helper.make_node("Shape", [name], [shape]))
            probe.graph.output.append(helper.make_empty_tensor_value_info(shape))
        session = None
        try:
            with onnx_file.without_links(self._file) as file:
                session = onnx_file.plain_session(probe.SerializeToString(), file.parent)
            outputs = session.run(None, {name: t.numpy() for name, t in self._feed.items()})
        except Exception as error:
            misfits = session is not None or "ShapeInferenceError" in str(error)
            if misfits and not is_out_of_memory(error):
                raise self._refusal(summary(error)) from None
            return {}  # an operator that ONNX Runtime lacks leaves them unknown
        shapes = outputs[len(outputs) - len(names) :]
        return {name: tuple(shape.tolist()) for name, shape in zip(names, shapes, strict=True)}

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
        """Count the elements that each operator without a formula touches, as far as they are known."""
        calls: Counter[str] = Counter()
        for node in self.nodes:
            if not onnx_operators.is_free(node) and self._product(node) is None:
                touched = sum(math.prod(self._shapes.get(name, ())) for name in _values(node))
                calls[f"{node.domain or 'onnx'}::{node.op_type}"] += touched
        for node in onnx_contractions.written_out(self.nodes, self._shapes):
            words = f"pairwise work (onnx::{node.op_type}) that is reduced with no matrix product"
            calls[words] += math.prod(self._shapes.get(node.output[0], ()))
        return calls

    def stored_precisions(self) -> list[str]:
        """Return the precisions of the products' weights, or else operands, with the most MACs first."""
        macs: Counter[str] = Counter()
        widened = {n.output[0]: n.input[0] for n in self.nodes if n.op_type == "DequantizeLinear"}
        for node, count, _ in self.products():
            operand = self._types.get(widened.get(node.input[1], node.input[0]))
            of_operand = onnx_weights.precision_of(operand)[0] if operand else None
            if precision := self.weights.precision_of(node) or of_operand:
                macs[precision] += count
        if not macs:  # its products are in branches, or it has none
            for weight in self.weights.parameters:
                macs[weight.precision] += weight.elements if len(weight.shape) > 1 else 0
        return [name for name, count in macs.most_common() if count]

    def depends_on_values(self) -> bool:
        sized: set[str] = set()
        for node in self.nodes:
            if node.op_type in _SIZED_BY_VALUES or sized.intersection(node.input):
                sized.update(node.output)
        return any(sized.intersection(product.node.input) for product in self.products())


def _read_by(node: Any) -> Iterator[str]:
    yield from node.input
    for body in onnx_file.bodies_of(node):
        yield from (name for inner in body.node for name in _read_by(inner))


def _put_in_order(graph: Any) -> None:
    """Sort the nodes. Converters append theirs at the end, which shape inference does not allow."""
    makers = {name: n for n, node in enumerate(graph.node) for name in node.output if name}
    needs = {
        n: {makers[name] for name in _read_by(node) if name in makers}
        for n, node in enumerate(graph.node)
    }
    if any(maker > n for n, earlier in needs.items() for maker in earlier):
        ordered = [graph.node[n] for n in TopologicalSorter(needs).static_order()]
        del graph.node[:]
        graph.node.extend(ordered)


def _values(node: Any) -> list[str]:
    return list(filter(None, [*node.input, next(filter(None, node.output), "")]))


def product_kinds(graph: Graph) -> dict[int, str]:
    """Return each product's kind.

    Attention is told by its softmax, and an MLP by the names that exporters keep.
    """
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
        id(source) for node in graph.nodes if node.op_type == "Softmax" for source in sources(node)
    }

    def kind(node: Any) -> str:
        if "Conv" in node.op_type:
            return "convolution"
        if any(source.op_type == "Softmax" for source in sources(node)):
            return "attention_mixing"
        if len(from_input.intersection(node.input[:2])) != 1:
            return "attention_scores" if id(node) in scores else "other"
        scopes = (
            metadata_prop.value
            for metadata_prop in node.metadata_props
            if metadata_prop.key == "namespace"
        )
        return (
            "mlp"
            if re.search("(?i)mlp|ffn|feed_?forward", f"{node.name} {[*scopes]}")
            else "projection"
        )

    return {id(node): kind(node) for node in graph.nodes if onnx_operators.formula_of(node)}


def count(graph: Graph) -> Counts:
    products, kinds, uncounted = graph.products(), product_kinds(graph), graph.uncounted()
    by_kind = dict.fromkeys(KINDS, 0)
    for product in products:
        by_kind[kinds[id(product.node)]] += product.macs
    weights, macs = graph.weights.parameters, sum(by_kind.values())
    whole = ModuleCounts(
        params=sum(weight.elements for weight in weights),
        macs=macs,
        activations=sum(product.elements for product in products),
        weight_bytes=sum(weight.size_bytes for weight in weights),
    )
    marks = [Caveat.of("doubtful_parameters", text) for text in graph.weights.doubts()]
    if graph.depends_on_values():
        text = "its cost depends on the data, and this is for one input"
        marks.append(Caveat.of("data_dependent", text))
    held = "+".join(graph.stored_precisions())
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
        marks=tuple(marks),
        observed={} if held in ("", "fp32") else {"precision": held, "cast": None},
        notes=("parameters are the weights that its file stores",),
    )


def int8_macs(graph: Graph) -> int:
    return sum(product.macs for product in graph.products() if onnx_operators.is_int8(product.node))
