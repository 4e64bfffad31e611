"""Which of an ONNX file's stored tensors are the model's parameters, and in what precision."""

import math
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from vitbench.counting import onnx_operators
from vitbench.host import extras
from vitbench.subject.sources import onnx_file

# The inputs through which a stored tensor is a setting, a scale or a statistic, and no weight.
_SETTINGS = {
    "BatchNormalization": (3, 4),
    "QGemm": (1, 2, 4, 5, 7, 8),
    "QAttention": (3, 4, 6, 7),
    "QLinearConcat": (0, 1, *range(3, 999, 3), *range(4, 999, 3)),
    "QLinearWhere": (2, 3, 5, 6, 7, 8),
    "DynamicQuantizeLSTM": (8, 9, 10, 11),
    "MatMulIntegerToFloat": (2, 3, 4, 5),
    "MatMulNBits": (2, 3, 4),
    "NonMaxSuppression": (2, 3, 4),
    **dict.fromkeys(
        ("QLinearConv", "QLinearMatMul", "QLinearAdd", "QLinearMul"), (1, 2, 4, 5, 6, 7)
    ),
    **dict.fromkeys(("ConvInteger", "MatMulInteger", "DynamicQuantizeMatMul"), (2, 3)),
    **dict.fromkeys(("MatMulBnb4", "GatherBlockQuantized"), (2, 3)),
    **dict.fromkeys(("QuantizeLinear", "DequantizeLinear", "Resize", "Upsample"), (1, 2)),
    **dict.fromkeys(("Clip", "Pad", "Dropout", "OneHot", "CastLike", "RotaryEmbedding"), (1, 2)),
}
_OF_OTHER_QUANTISED = (1, 2, 3, 4)
#: Their output is their first input in another shape or type.
_CARRIERS = re.compile(
    "Identity|Cast(Like)?|Reshape|Transpose|(Uns|S)queeze|Flatten|Expand|Slice|Split|Gather"
    "|(Deq|Q)uantizeLinear"
)
_UNPACKS = re.compile("Bit.*|Mod|Gather.*")
#: A stored tensor or an attribute up to this size is a setting.
_MOST_OF_A_SETTING, _MOST_ATTRIBUTE_BYTES = 16, 1024
_SIGNATURE = "pkg.torch.export.ExportedProgram.graph_signature"
_QUANTISERS_SUFFIX = re.compile(r"(_Transposed)?(_quantized|_Q\d|_Bnb4|_DQ_Q\d)?$")
_AFTER_FOLDING = "parameters are what its exporter stored, after folding or merging"
#: ONNX Runtime's optimiser folds, merges and copies weights, and then imports this domain.
_OF_AN_OPTIMISED_FILE = "com.microsoft.nchwc"
#: torch's older exporter gives these names to what it has folded.
_FOLDED = re.compile(r"onnx::|.*/Constant(_\d+)?_output_0")


def precision_of(element_type: int) -> tuple[str, int]:
    """Return our name for one of ONNX's types, and its bits."""
    name = extras.load("onnx").TensorProto.DataType.Name(element_type)
    if digits := re.match(r"(BFLOAT|FLOAT|U?INT)(\d+)", name):
        return {"BFLOAT": "bf", "FLOAT": "fp"}.get(digits[1], "int") + digits[2], int(digits[2])
    return {"FLOAT": ("fp32", 32), "DOUBLE": ("fp64", 64)}.get(name, (name.lower(), 8))


class _Node(NamedTuple):
    """With names that are unique in the whole file, which those of two branches need not be."""

    proto: Any
    inputs: list[str]
    outputs: list[str]


@dataclass(eq=False)
class Stored:
    name: str
    shape: tuple[int, ...]
    #: The model's values, which for a packed or sparse tensor are more than the file holds.
    elements: int
    size_bytes: int
    precision: str
    tensor: Any = None
    is_quantised: bool = False
    #: torch's older exporter stores equal tensors once, and copies that one for the others.
    is_copied: bool = False
    #: The nodes that compute with it, each with the place at which it arrives.
    uses: list[tuple[Any, int]] = field(default_factory=list)

    @property
    def is_float(self) -> bool:
        return self.precision.startswith(("fp", "bf"))

    @property
    def is_narrow(self) -> bool:
        return self.precision in ("int8", "int4", "int2")

    @property
    def is_multiplied(self) -> bool:
        return any(onnx_operators.formula_of(node) for node, _ in self.uses)

    @property
    def is_a_weight(self) -> bool:
        return bool(self.uses) and (self.is_float or self.is_quantised or self.is_multiplied)


def _stored(name: str, tensor: Any) -> Stored:
    parts = [tensor.values, tensor.indices] if hasattr(tensor, "indices") else [tensor]
    bits = sum(math.prod(part.dims) * precision_of(part.data_type)[1] for part in parts)
    shape, precision = tuple(tensor.dims), precision_of(parts[0].data_type)[0]
    return Stored(name, shape, math.prod(shape), math.ceil(bits / 8), precision, parts[0])


def _constant(node: Any) -> Any:
    (value,) = node.attribute
    if value.floats:
        onnx = extras.load("onnx")
        return onnx.TensorProto(data_type=onnx.TensorProto.FLOAT, dims=[len(value.floats)])
    return next(
        (getattr(value, key) for key in ("t", "sparse_tensor") if value.HasField(key)), None
    )


def tag_constants(proto: Any) -> None:
    """Tag each constant, before inlining copies a function's weights to each of its calls."""
    nodes = (node for body in onnx_file.bodies(proto) for node in body.node)
    for number, node in enumerate(node for node in nodes if node.op_type == "Constant"):
        node.doc_string = f"constant {number}"


class Weights:
    """Follows each stored tensor of a graph, its branches and its loops to where it is used."""

    def __init__(self, proto: Any) -> None:
        self._proto, self._scopes = proto, 0
        self._stored: dict[str, Stored] = {}
        #: The stored tensor that each value is a form of.
        self._forms: dict[str, Stored] = {}
        #: Values whose product with a stored tensor only scales them.
        self._unscaled: set[str] = set()
        self._doubts: list[str] = []
        for body in (proto.graph, *proto.functions):
            self._walk(body, {}, "" if body is proto.graph else body.name)
        self.parameters = self._as_its_exporter_lists_them(
            [weight for weight in self._stored.values() if weight.is_a_weight]
        )

    def precision_of(self, node: Any) -> str | None:
        """Return the precision of the largest stored operand of a product in the main graph, if any."""
        places = set(range(len(node.input))) - set(_settings_of(node))
        operands = [self._forms[node.input[n]] for n in places if node.input[n] in self._forms]
        largest = max(operands, key=lambda operand: operand.elements, default=None)
        is_a_bias = largest and len(largest.shape) < 2 and node.input[1] not in self._forms
        return largest.precision if largest and not is_a_bias else None

    def _walk(self, body: Any, outer: Mapping[str, str], scope: str) -> None:
        dense = {tensor.name: tensor for tensor in getattr(body, "initializer", ())}
        initializers = dense | {t.values.name: t for t in getattr(body, "sparse_initializer", ())}
        given = (getattr(value, "name", value) for value in body.input)
        made = (name for node in body.node for name in node.output)
        names = {**outer, **{name: name + scope for name in (*initializers, *given, *made)}}
        for name, tensor in initializers.items():
            self._forms[names[name]] = self._stored[names[name]] = _stored(name, tensor)
        for node in body.node:
            inputs, outputs = (
                [names.get(n, "") for n in side] for side in (node.input, node.output)
            )
            self._follow(_Node(node, inputs, outputs))
            for inner in onnx_file.bodies_of(node):
                self._scopes += 1
                self._walk(inner, names, f" in {self._scopes}")
                # A branch may do nothing but choose a weight.
                results = (self._forms.get(f"{v.name} in {self._scopes}") for v in inner.output)
                for weight in filter(None, results):
                    weight.uses.append((node, 0))

    def _follow(self, node: _Node) -> None:
        kind, first = node.proto.op_type, self._forms.get(next(iter(node.inputs), ""))
        if kind == "Constant":
            if (tensor := _constant(node.proto)) is not None:
                weight = _stored(node.proto.output[0], tensor)
                self._forms[node.outputs[0]] = self._stored.setdefault(
                    node.proto.doc_string, weight
                )
            return
        if kind == "ConstantOfShape" and first:
            self._forms[node.outputs[0]] = Stored("a filled tensor", (), 0, 0, "filled")
            return
        if self._only_scales(node):
            return
        carries = first is not None and bool(_CARRIERS.fullmatch(kind))
        if first and carries:
            self._forms |= dict.fromkeys(node.outputs, first)
            self._requantise(node, first)
            first.is_copied |= bool(re.fullmatch(r"Identity_\d+", node.proto.name))
        for place, name in enumerate(node.inputs):
            passed_over = place in _settings_of(node.proto) or (carries and place == 0)
            if name in self._forms and not passed_over:
                self._use(node.proto, place, self._forms[name])
        if not onnx_operators.is_known(node.proto) and any(
            attribute.ByteSize() > _MOST_ATTRIBUTE_BYTES or kind == "EPContext"
            for attribute in node.proto.attribute
        ):
            self._doubts.append(f"parameters leave out what {kind} keeps in its attributes")

    def _only_scales(self, node: _Node) -> bool:
        """Tell whether a node only applies a quantiser's scale or zero point, as plain arithmetic."""
        kind = node.proto.op_type
        if kind == "DynamicQuantizeLinear":
            self._unscaled.update(node.outputs[1:])
        elif kind in ("MatMulInteger", "ConvInteger") or (
            kind == "Cast" and node.inputs[0] in self._unscaled
        ):
            self._unscaled.update(node.outputs)
        if kind not in ("Mul", "Div", "Sub"):
            return False
        forms = [self._forms[name] for name in node.inputs if name in self._forms]
        if len(forms) == 2 and any(form.is_narrow for form in forms):
            weight = max(forms, key=lambda form: (form.elements, form.is_narrow))
            weight.is_quantised, self._forms[node.outputs[0]] = True, weight
            return True
        return kind == "Mul" and not self._unscaled.isdisjoint(node.inputs)

    def _requantise(self, node: _Node, weight: Stored) -> None:
        if node.proto.op_type == "DequantizeLinear":
            weight.is_quantised = True
        elif node.proto.op_type == "QuantizeLinear":  # as training leaves it, and runtimes fold it
            zero_point = self._forms.get(node.inputs[-1]) if len(node.inputs) > 2 else None
            weight.precision = zero_point.precision if zero_point else "int8"
            weight.is_quantised = True

    def _use(self, node: Any, place: int, weight: Stored) -> None:
        weight.uses.append((node, place))
        kind, numbers = node.op_type, {attribute.name: attribute.i for attribute in node.attribute}
        weight.is_quantised |= onnx_operators.is_int8(node)
        if kind in ("MatMulNBits", "MatMulBnb4") and place == 1:
            weight.elements = numbers["K"] * numbers["N"]
            weight.precision = "fp4" if kind == "MatMulBnb4" else f"int{numbers.get('bits', 4)}"
        elif kind == "GatherBlockQuantized" and place == 0:
            weight.is_quantised, weight.elements = (
                True,
                8 * weight.size_bytes // numbers.get("bits", 4),
            )
        elif weight.precision == "filled" and onnx_operators.formula_of(node) and place == 1:
            self._doubts.append("parameters leave out weights that the graph makes as it runs")
        elif weight.precision.startswith("int") and weight.elements > _MOST_OF_A_SETTING:
            unknown = not onnx_operators.is_known(node) and weight.precision != "int64"
            unpacks = _UNPACKS.fullmatch(kind) or onnx_file.bodies_of(node)
            if unknown or (weight.is_narrow and unpacks and not weight.is_quantised):
                self._doubts.append(
                    f"parameters leave out what {kind} may unpack from {weight.name}"
                )

    def _as_its_exporter_lists_them(self, weights: list[Stored]) -> list[Stored]:
        """Keep the weights that are parameters.

        torch's exporters store buffers and masks as they do weights, and fold one into another.
        """
        listed = next(
            (p.value for p in self._proto.graph.metadata_props if p.key == _SIGNATURE), ""
        )
        if not listed:
            weights = [weight for weight in weights if weight.shape and not _is_a_number(weight)]
            optimised = any(o.domain == _OF_AN_OPTIMISED_FILE for o in self._proto.opset_import)
            if optimised or any(_was_folded(weight) or _was_merged(weight) for weight in weights):
                self._doubts.append(_AFTER_FOLDING)
            return weights
        kinds = {name: kind for kind, name in re.findall(r"(\w+) target='([^']*)'", listed)}
        wanted = {name for name, kind in kinds.items() if kind == "PARAMETER"}
        names = {weight: _QUANTISERS_SUFFIX.sub("", weight.name, count=1) for weight in weights}
        named = [weight for weight in weights if names[weight] in wanted]
        others = [
            weight for weight in weights if names[weight] not in wanted and weight.elements > 1
        ]
        # A matrix loses its name when it is transposed, and a class token when it is expanded.
        renamed = [other for other in others if _is_a_matrix(other) or _is_a_token(other)]
        renamed = [name for name in renamed if names[name] not in kinds]
        if len(named) + len(renamed) == len(wanted):
            if any(other.is_multiplied for other in others if other not in renamed):
                self._doubts.append("parameters leave out weights that are not registered as such")
            return named + renamed
        self._doubts.append(_AFTER_FOLDING)
        return named + [
            other for other in others if other.is_multiplied or names[other] not in kinds
        ]

    def doubts(self) -> Iterator[str]:
        """Yield why `parameters` may not be the model's."""
        yield from dict.fromkeys(self._doubts)


def _settings_of(node: Any) -> tuple[int, ...]:
    others = _OF_OTHER_QUANTISED if node.op_type.startswith("QLinear") else ()
    return _SETTINGS.get(node.op_type, others)


def _is_a_matrix(weight: Stored) -> bool:
    return any(re.search("MatMul|Gemm", node.op_type) and at in (1, 3) for node, at in weight.uses)


def _is_a_token(weight: Stored) -> bool:
    return weight.name.startswith("expand") and weight.shape == (1, 1, weight.elements)


def _is_a_number(weight: Stored) -> bool:
    """Tell whether a stored value is a lone folded number, such as attention's scale."""
    return weight.elements == 1 and bool(_FOLDED.match(weight.name))


def _was_folded(weight: Stored) -> bool:
    return bool(_FOLDED.match(weight.name)) and not _is_a_matrix(weight)


def _was_merged(weight: Stored) -> bool:
    """Tell whether the exporter merged equal weights.

    Untrained norms and biases are all alike, so one that two layers use is no tied weight.
    """
    if weight.is_copied or len(weight.uses) < 2 or len(weight.shape) != 1:
        return weight.is_copied
    content = weight.tensor.raw_data
    first = content[: len(content) // weight.elements]
    return weight.elements > 1 and bool(content) and content == first * weight.elements
