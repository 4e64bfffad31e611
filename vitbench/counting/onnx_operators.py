"""What each ONNX operator costs, by the convention of `operators.py`."""

import math
import re
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from vitbench.subject.sources import onnx_file

Shape = tuple[int, ...]
#: From the shapes of a node's inputs and first output, and its attributes, to MACs.
Formula = Callable[[Sequence[Shape], Shape, Mapping[str, Any]], int]


def _convolution(weight: int) -> Formula:
    return lambda given, out, _: math.prod(out) * math.prod(given[weight][1:])


def _transposed(given: Sequence[Shape], out: Shape, attributes: Mapping[str, Any]) -> int:
    return math.prod(given[0]) * math.prod(given[1][1:])


def _matrix_product(given: Sequence[Shape], out: Shape, attributes: Mapping[str, Any]) -> int:
    return math.prod(out) * given[0][-2 if attributes.get("transA") else -1]


def _einsum(given: Sequence[Shape], out: Shape, attributes: Mapping[str, Any]) -> int:
    operands, _, result = attributes["equation"].decode().replace(" ", "").partition("->")
    if len(given) > 2:
        raise LookupError("its cost depends on the order of the products")
    terms, lengths = operands.split(","), dict[str, int]()
    for term, shape in zip(terms, given, strict=True):
        before, _, after = term.partition("...")
        lengths |= dict(zip(before, shape, strict=False))
        lengths |= dict(zip(reversed(after), reversed(shape), strict=False))
    summed = (set(terms[0]) & set(terms[1])) - {".", *result} if len(terms) == 2 else set()
    return math.prod(out) * math.prod(lengths[axis] for axis in summed) if summed else 0


def _attention(given: Sequence[Shape], out: Shape, attributes: Mapping[str, Any]) -> int:
    return (math.prod(given[0]) + math.prod(out)) * given[1][-2]


def _recurrent(given: Sequence[Shape], out: Shape, attributes: Mapping[str, Any]) -> int:
    return math.prod(given[0][:2]) * (math.prod(given[1]) + math.prod(given[2]))


#: Of the standard domain, and the forms that ONNX Runtime's quantiser and optimiser give them.
FORMULAS: dict[str, Formula] = {
    **dict.fromkeys(("Conv", "ConvInteger", "FusedConv", "DeformConv"), _convolution(1)),
    **dict.fromkeys(("MatMul", "Gemm", "FusedMatMul", "FusedGemm", "QGemm"), _matrix_product),
    **dict.fromkeys(("MatMulInteger", "MatMulIntegerToFloat", "QLinearMatMul"), _matrix_product),
    **dict.fromkeys(("DynamicQuantizeMatMul", "MatMulNBits", "MatMulBnb4"), _matrix_product),
    **dict.fromkeys(("LSTM", "GRU", "RNN"), _recurrent),
    "QLinearConv": _convolution(3),
    "ConvTranspose": _transposed,
    "Einsum": _einsum,
    "Attention": _attention,
}
_OWN_DOMAINS = ("", "ai.onnx")
_IN_INT8 = re.compile("Integer|QLinear|QGemm|DynamicQuantize")
_FREE = re.compile(
    "A(bs|dd|nd|rgM..|ffineGrid)|A?([Ss]in|[Cc]os|[Tt]an)h?|Bit.*|Cast(Like)?|Ceil|Clip|Col2Im|Compress"
    "|Concat.*|Constant.*|Cum.*|(Depth|Space)To.*|Div|Dropout|.?[Ee]lu|Equal|Erf|Exp(and)?|EyeLike"
    "|Flatten|Floor|Gather.*|(Bias|Fast|Quick)?Gelu|(Greater|Less)(OrEqual)?|GridSample|Hard.*|Identity|Is...|Log|LRN"
    "|M(ax|in|ean|od|ish|ul)|Neg|Non(Zero|MaxSuppression)|Not|OneHot|X?[Oo]r|Pad|Pow|.*Relu|Random.*"
    "|Range|Reciprocal|Reduce.*|Re(shape|size|verseSequence)|RoiAlign|RotaryEmbedding|Round|Scatter.*"
    "|Sequence(At|Construct|Empty|Insert|Length)|S(hape|hrink|igmoid|ign|ize|lice|plit.*|qrt|u[bm]|wish)"
    "|(Log)?Soft.*|(Uns|S)queeze|T(ile|opK|ranspose|rilu)|U(nique|psample)|Where|.*Normalization"
    "|.*[Pp]ool|.*uantizeLinear|QLinear(Add|Mul|Sigmoid|Softmax|Concat|Where)|CenterCropPad|Bernoulli"
)


def formula_of(node: Any) -> Formula | None:
    # Microsoft's operator of that name has other inputs.
    theirs = node.domain == "com.microsoft" and node.op_type != "Attention"
    return FORMULAS.get(node.op_type) if node.domain in _OWN_DOMAINS or theirs else None


def _has_no_products(node: Any) -> bool:
    return node.domain in (*_OWN_DOMAINS, "com.microsoft") and bool(_FREE.fullmatch(node.op_type))


def is_free(node: Any) -> bool:
    """Tell whether a node has no MACs. A branch or a loop is free if everything in it is."""
    if bodies := onnx_file.bodies_of(node):
        return all(is_free(inner) for body in bodies for inner in body.node)
    return _has_no_products(node)


def is_known(node: Any) -> bool:
    """Tell whether we know what it does with its inputs."""
    return node.domain in _OWN_DOMAINS or bool(formula_of(node)) or _has_no_products(node)


def is_int8(node: Any) -> bool:
    return bool(_IN_INT8.search(node.op_type))
