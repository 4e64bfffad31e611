"""The identity of what a source builds: its graph, its weights and its inputs."""

import hashlib
import zlib
from collections.abc import Iterable, Iterator
from contextlib import nullcontext, suppress
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

from vitbench.counting import counts, known_values
from vitbench.counting.known_values import Following
from vitbench.counting.stand_in import copier, stand_in
from vitbench.counting.tracing import Trace
from vitbench.host import code
from vitbench.schema.identity import RANDOM, Identity
from vitbench.subject import seeding
from vitbench.subject.inside import holdings, inspection
from vitbench.subject.inside.tensors import allocations, storage_key, tensors_in
from vitbench.subject.source import Source
from vitbench.subject.sources import onnx_file
from vitbench.subject.sources.onnx_file import OnnxModel
from vitbench.subject.subject import Subject

_PLAIN = (type(None), bool, int, float, complex, str, torch.dtype, torch.memory_format)


def _digest(parts: Iterable[object]) -> str:
    digest = hashlib.sha256()
    for part in parts:
        digest.update(part if isinstance(part, bytes) else ascii(part).encode())
    return digest.hexdigest()[:16]


def _checksums(tensors: Iterable[Tensor]) -> Iterator[int]:
    """Yield each tensor's CRC-32.

    It is several times faster than SHA-256, and nobody forges a model against it.
    """
    for tensor in (tensor for tensor in tensors if not nn.parameter.is_lazy(tensor)):
        for part in allocations(tensor.detach()):
            values = part.dequantize() if part.is_quantized else part.to_dense()
            yield zlib.crc32(values.flatten().contiguous().view(torch.uint8).numpy(force=True).data)


class _Steps(Trace):
    """Keeps each operator with its arguments, in place of its cost."""

    def __init__(self, model: nn.Module) -> None:
        super().__init__(model)
        self.steps: list[object] = []
        #: Tensors that are neither inputs nor the model's own: literals, globals and closures.
        self.constants: list[Tensor] = []
        self._numbers: dict[int, int] = {}
        self._seen: list[Tensor] = []

    def number(self, tensor: Tensor) -> int:
        if (key := storage_key(tensor)) not in self._numbers:
            self._numbers[key] = len(self._numbers)
            self._seen.append(tensor)  # a freed tensor's key would be given to another
        return self._numbers[key]

    def _described(self, value: Any) -> object:
        if isinstance(value, Tensor):
            if storage_key(value) not in self._numbers and not value.is_meta:
                self.constants.append(value)
            return self.number(value), tuple(value.shape), value.dtype
        if isinstance(value, list | tuple):
            return list(map(self._described, value))
        if isinstance(value, torch.fx.GraphModule):  # a branch of torch.cond
            return value.code
        return value if isinstance(value, _PLAIN) else type(value).__name__

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        self.steps.append((str(func), self._described([*args, *(kwargs or {}).items()])))
        out = super().__torch_dispatch__(func, types, args, kwargs)
        self.steps.append([self.number(tensor) for tensor in tensors_in(out)])
        return out

    def _record(self, *work: Any, **more: Any) -> None:
        pass


class Outline(NamedTuple):
    """An identity, and what is needed to add the weights to it once they are built."""

    identity: Identity
    constants: str = ""

    def with_weights_of(self, subject: Subject) -> "Outline":
        """Add a digest of the weights.

        Call it before the model's first call or any change of precision.
        """
        if self.identity.weights:
            return self
        tensors = holdings.held_tensors(subject.model)
        if any(tensor.is_meta for tensor in tensors):
            return self
        try:
            weights = _digest([self.constants, *_checksums(tensors)])
        except (RuntimeError, TypeError):  # a type of tensor that does not show its values
            return self
        return self._replace(identity=self.identity.model_copy(update={"weights": weights}))


def _traced(subject: Subject, device: str, following: Following = nullcontext) -> tuple[str, str]:
    """Return digests of its graph and of its constants. The subject is left as it was."""
    with stand_in(subject.model, copier(device)) as model:
        holdings.set_mode(model, subject.training)
        backend = inspection.describe(model, {}).get("attention")
        inspection.replace_flex(model, "sdpa")
        inputs, trace = replace(subject, model=model).inputs(1, device), _Steps(model)
        held = [
            tensor for tensor in holdings.held_tensors(model) if not nn.parameter.is_lazy(tensor)
        ]
        stored = [(trace.number(t), tuple(t.shape), t.dtype) for t in (*inputs.tensors(), *held)]
        seeding.seed()
        with (
            counts.plain_kernels(model),
            torch.no_grad(),
            trace.watching(inputs.tensors()),
            following(),
        ):
            outputs = list(tensors_in(inputs.feed(model)))
    graph = [backend, stored, trace.steps, [(trace.number(t), tuple(t.shape)) for t in outputs]]
    return _digest(graph), _digest(_checksums(trace.constants))


def _of_inputs(subject: Subject) -> str:
    given = [tensor for tensor in subject.sample.tensors() if not tensor.is_meta]
    parts = [subject.describe(), [t.dtype for t in subject.sample.tensors()], *_checksums(given)]
    if images := subject.images:
        parts += [
            *images.contents,
            images.preprocessing.model_dump(exclude={"source"}, exclude_none=True),
        ]
    return _digest(parts)


def _of_a_file(model: OnnxModel) -> tuple[str, str]:
    """Return digests of an ONNX file's graph and of its weights."""
    proto, weights = onnx_file.read(model.file), list[object]()
    for tensor in onnx_file.stored_tensors(proto):
        weights.append(zlib.crc32(tensor.SerializeToString()))
        kind, lengths = tensor.data_type, list(tensor.dims)
        if kind != tensor.INT64:  # those are shapes and axes
            tensor.Clear()
            tensor.MergeFrom(type(tensor)(data_type=kind, dims=lengths))
    for data in onnx_file.parts(model.file)[1:]:
        weights.append(code.digest(data))
    nodes = (node for body in onnx_file.bodies(proto) for node in body.node)
    for node in nodes:  # exporters leave paths and line numbers here
        node.ClearField("doc_string")
        node.ClearField("metadata_props")
    graph = [node.SerializeToString() for node in (*proto.graph.node, *proto.functions)]
    graph += [tensor.SerializeToString() for tensor in proto.graph.initializer]
    return _digest([*graph, [value.name for value in proto.graph.output]]), _digest(weights)


def outline(source: Source, built: Subject | None = None) -> Outline:
    """Identify a model, on shapes alone if it allows that.

    The graph is unknown if its forward pass fails. A subject that is already `built` saves loading
    its weights again.
    """
    with torch.inference_mode(False), seeding.afresh():
        subject = built if built and source.case.weights else source.build_for_shapes()
        inputs, graph, constants = _of_inputs(subject), None, ""
        if isinstance(subject.model, OnnxModel):
            graph, weights = _of_a_file(subject.model)
            return Outline(Identity(graph=graph, weights=weights, inputs=inputs))
        # Each model fails without data in its own way, and a real failure is the count's to report.
        with suppress(Exception):
            if not holdings.is_opaque(subject.model):
                graph, constants = known_values.attempt(partial(_traced, subject, "meta"))
        if graph is None:
            if any(tensor.is_meta for tensor in holdings.held_tensors(subject.model)):
                subject = source.build()
            with suppress(Exception):
                graph, constants = _traced(subject, "cpu")
    drawn = subject.random_weights and not (source.is_from_a_library and source.case.args)
    identity = Identity(graph=graph, weights=RANDOM if drawn else None, inputs=inputs)
    return Outline(identity, constants).with_weights_of(subject)
