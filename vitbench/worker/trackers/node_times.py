"""Another runtime's view of a step: each node's time and kernel, and the module that it came from."""

import ast
import itertools
import re
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from vitbench.counting import onnx_graph
from vitbench.counting.origins import Work
from vitbench.schema.costs import lineage
from vitbench.schema.profile import OUTSIDE, QUANTISING, coarse_kind
from vitbench.subject.sources.onnx_file import OnnxModel
from vitbench.subject.subject import Step
from vitbench.worker.devices import wall_seconds
from vitbench.worker.exporting import graphs
from vitbench.worker.runtimes import Node
from vitbench.worker.trackers import Tracked
from vitbench.worker.trackers.operator_times import Operator, tries

# The first that matches decides, so a fused node is of the kind of its dearest part.
_KINDS = {
    "convolution": ".*Conv(?!ert).*|Deconvolution",
    "attention": ".*(Softmax|SoftMax|Attention).*",
    "other": ".*(MatMul|Gemm|FullyConnected|Einsum|LSTM|GRU|RNN).*",
    "norm": ".*Normalization|MVN|RMS|LRN|NormalizeL2",
    "activation": ".*([Gg]elu|[Rr]elu|Sigmoid|Swish|Tanh|Softplus)|[CS]?[Ee]lu|Erf|Mish|Clip|Clamp",
    "pooling": ".*Pool.*|Reduce.*|Resize|Interpolate|Upsample|GridSample|ArgM..|CumSum",
    QUANTISING: ".*[Qq]uantize.*",
    "elementwise": "(QLinear)?(Add|Mul|Where)|Sub|Div|Pow|Sqrt|Exp|Log|Neg|Abs|Sin|Cos",
    "movement": ".*(Reshape|Transpose|Reorder|Concat|Split|Slice|Gather|Scatter|[Ss]queeze).*"
    "|Pad|Roll|Tile|Expand|Broadcast|Flatten|Identity|Cast|Convert|Shape|TopK|(Depth|Space)To.*",
}
_OF_PRODUCTS = ("convolution", "attention", "other")
# What OpenVINO's quantiser puts in the names of its nodes.
_QUANTISER = "/fq_"
# OpenVINO takes a layer norm apart, and gives the parts names of its own.
_PART_OF_A_NORM = re.compile(r"(ReduceMean|Subtract)_\d+")


class _Origin(NamedTuple):
    """A node of the ONNX file."""

    name: str
    operator: str
    module: str | None
    product_kind: str | None


def _module_of(node: Any, is_ours: bool) -> str | None:
    """Return the module that torch's exporter noted. Our exports wrap the model in another."""
    noted = {entry.key: entry.value for entry in node.metadata_props}
    if scopes := noted.get("pkg.torch.onnx.name_scopes"):
        module = str(["", *ast.literal_eval(scopes)][-2])  # the last is the operator's own name
        return module.partition(".")[2] if is_ours else module
    # torch's earlier exporter names a node by its path, as /blocks/blocks.0/attn/MatMul.
    if not node.name.startswith("/"):
        return None
    path = node.name.split("/")[1:-1]
    steps = itertools.pairwise([*path, ""])
    return ".".join(part for part, following in steps if not following.startswith(f"{part}."))


def _origin_named(name: str, origins: dict[str, _Origin]) -> _Origin | None:
    """Find the node or tensor that a runtime's name begins with, since it adds what it did to it."""
    ends = [len(name), *reversed([mark.start() for mark in re.finditer("[/_]", name)])]
    return next((origins[name[:end]] for end in ends if name[:end] in origins), None)


def _kind_of(operators: Sequence[str]) -> str | None:
    matching = (k for k, known in _KINDS.items() if any(re.fullmatch(known, o) for o in operators))
    return next(matching, None)


def _placed(node: Node, sources: Sequence[_Origin]) -> tuple[str | None, str]:
    """Return a node's module, if its sources tell, and its kind."""
    kind = _kind_of([node.operator]) or _kind_of([source.operator for source in sources])
    products = [source for source in sources if source.product_kind]
    if products and kind in _OF_PRODUCTS:
        return products[0].module, products[0].product_kind or str(kind)
    if not sources and _PART_OF_A_NORM.fullmatch(node.name):
        kind = "norm"
    elif _QUANTISER in node.name and node.operator == "Subgraph":
        kind = QUANTISING
    return sources[0].module if sources else None, kind or "elementwise"


def _sources(nodes: Sequence[Node], origins: dict[str, _Origin]) -> list[list[_Origin]]:
    """Return what each node was made from. Products that lost their names are matched in order."""
    found = [
        list(filter(None, (_origin_named(n, origins) for n in node.sources))) for node in nodes
    ]
    taken = {origin for sources in found for origin in sources}
    left = [o for o in dict.fromkeys(origins.values()) if o.product_kind and o not in taken]
    nameless = [
        sources
        for node, sources in zip(nodes, found, strict=True)
        if _kind_of([node.operator]) in ("other", "convolution")
        and not any(source.product_kind for source in sources)
    ]
    if len(left) == len(nameless):
        for sources, origin in zip(nameless, left, strict=True):
            sources.append(origin)
    return found


def _between_neighbours(modules: Sequence[str | None]) -> Iterator[str]:
    """Give a node with no module the one that holds both the nodes that ran around it."""
    for place, module in enumerate(modules):
        if module is None:
            sides = reversed(modules[:place]), modules[place:]
            around = [next((name for name in side if name is not None), "") for side in sides]
            module = max(set(lineage(around[0])) & set(lineage(around[1])), key=len)
        yield module


def of_step(session: Tracked) -> tuple[list[list[Operator]], list[Work]]:
    """Return the nodes of several profiled steps, and the products of one."""
    workload, subject, calls = session.workload, session.subject, session.cycle.calls
    assert workload.served and workload.served.profiled
    walls: list[float] = []

    def drive(step: Step) -> None:
        step()  # the first call is cold, and is left out
        for _ in tries():
            walls.append(wall_seconds(session.device, session.cycle.through(step)))

    profiled = workload.served.profiled(drive)[1:]
    file = graphs.onnx(subject, session.batch).file
    graph = onnx_graph.Graph(file, graphs.feed(subject, file, workload.inputs))
    kinds, is_ours = onnx_graph.product_kinds(graph), not isinstance(subject.model, OnnxModel)
    origins = {
        name: _Origin(
            node.name or node.output[0],
            node.op_type,
            _module_of(node, is_ours),
            kind and coarse_kind(kind),
        )
        for node in graph.nodes
        for kind in [kinds.get(id(node))]
        for name in filter(None, (*node.output, node.name))
    }

    def operators(number: int, wall: float) -> Iterator[Operator]:
        own = profiled[number * calls : (number + 1) * calls]
        outside = max(wall - sum(call.seconds for call in own), 0)
        whole = outside + sum(node.seconds for call in own for node in call.nodes)
        yield Operator("", "", outside / whole, kind=OUTSIDE)
        for call in own:
            placed = list(map(_placed, call.nodes, _sources(call.nodes, origins)))
            modules = _between_neighbours([module for module, _ in placed])
            for node, module, (_, kind) in zip(call.nodes, modules, placed, strict=True):
                share = node.seconds / whole
                yield Operator(node.name, module, share, 0, kind, node.kernel, node.precision)

    work = [
        Work(node.op_type, _module_of(node, is_ours) or "", kinds[id(node)], macs=calls * macs)
        for node, macs, _ in graph.products()
    ]
    return [list(operators(*numbered)) for numbered in enumerate(walls)], work
