"""A trace and a model's weights become counts, with a mark on whatever could not be seen in full."""

from collections import Counter
from collections.abc import Hashable, Iterable, Iterator

import torch
from torch import Tensor, nn

from vitbench.counting.origins import Work
from vitbench.counting.tracing import Trace
from vitbench.schema.caveats import Caveat
from vitbench.schema.costs import KINDS, Counts, ModuleCounts, lineage
from vitbench.subject.inside import holdings, private
from vitbench.subject.inside.holdings import Held
from vitbench.subject.inside.tensors import (
    allocations,
    identity,
    is_plain,
    storage_bytes,
    storage_key,
)

_PRECISIONS = {
    torch.float32: "fp32",
    torch.float16: "fp16",
    torch.bfloat16: "bf16",
    torch.float64: "fp64",
}
_CONTAINERS = (nn.ModuleList, nn.ModuleDict, nn.Sequential)
# Fixed filters, such as those that blur before a stride, are far below this share of a model.
_NEGLIGIBLE_SHARE = 0.01
# TorchScript runs these without going through any operator.
_UNSEEN_NODES = ("prim::mkldnn_convolution", "prim::oneDNNFusionGroup", "prim::TensorExprGroup")


def macs_by_precision(work: Iterable[Work]) -> Counter[str]:
    macs: Counter[str] = Counter()
    for piece in work:
        if piece.dtype and piece.macs:
            other = "fp8" if piece.dtype.is_floating_point else "int8"
            wide = str(piece.dtype).removeprefix("torch.")
            macs[_PRECISIONS.get(piece.dtype, other if piece.dtype.itemsize == 1 else wide)] += (
                piece.macs
            )
    return macs


def precisions(work: Iterable[Work]) -> list[str]:
    """Return the precisions in which products ran, the one with the most MACs first."""
    return [name for name, _ in macs_by_precision(work).most_common()]


class Tally:
    def __init__(self, model: nn.Module, trace: Trace) -> None:
        self._trace, self._places = trace, holdings.named_modules(model, repeats=True)
        first_names = {id(module): name for name, module in reversed(self._places.items())}
        self._modules = {n: m for n, m in self._places.items() if first_names[id(m)] == n}
        self._held = {id(module): holdings.held(module) for module in self._modules.values()}
        weights = [
            t for tensors in self._held.values() for t in tensors.parameters + tensors.unpacked
        ]
        self._lazy = any(map(nn.parameter.is_lazy, weights))
        self._parameters = {identity(t): t for t in weights if not nn.parameter.is_lazy(t)}

    def _own(self, name: str) -> Held:
        return self._held[id(self._places[name])]

    def _unseen(self, macs: Counter[str]) -> set[str]:
        """Return the modules that were never called, so that their work may be charged to a parent."""
        reached = {name for entered in self._trace.entered for name in lineage(entered)}
        return {
            name
            for name, module in self._modules.items()
            if name not in self._trace.entered
            and not (isinstance(module, _CONTAINERS) and name in reached)
            and not (isinstance(module, nn.Linear | nn.Conv2d) and macs[name])
        }

    def _by_module(self) -> dict[str, ModuleCounts]:
        macs: Counter[str] = Counter()
        activations: Counter[str] = Counter()
        elementwise: Counter[str] = Counter()
        largest: Counter[str] = Counter()
        by_module: dict[str, list[Work]] = {}
        for work in self._trace.work:
            by_module.setdefault(work.module, []).append(work)
        for module, done in by_module.items():
            own_macs, most = sum(work.macs for work in done), max(work.elements for work in done)
            of_products = sum(work.elements for work in done if work.macs)
            of_the_rest = sum(work.elements for work in done) - of_products
            for name in lineage(module):
                macs[name] += own_macs
                activations[name] += of_products
                elementwise[name] += of_the_rest
                largest[name] = max(largest[name], most)
        held: dict[str, dict[Hashable, Tensor]] = {name: {} for name in self._modules}
        holders: dict[Hashable, list[str]] = {}
        for name in self._places:
            tensors = {
                identity(t): t
                for kind in self._own(name)
                for t in kind
                if not nn.parameter.is_lazy(t)
            }
            for key in tensors.keys() & self._parameters.keys():
                holders.setdefault(key, []).append(name)
            for ancestor in lineage(name) if tensors else ():
                held.get(ancestor, {}).update(tensors)
        tied = {key: n for n, key in enumerate(k for k in self._parameters if len(holders[k]) > 1)}
        unseen = self._unseen(macs)
        return {
            name: ModuleCounts(
                params=sum(t.numel() for key, t in tensors.items() if key in self._parameters),
                macs=macs[name],
                activations=activations[name],
                weight_bytes=storage_bytes(tensors.values()),
                output_shape=self._trace.shapes.get(name),
                buffers=_buffer_bytes(self._modules[name]),
                tied={tied[key]: t.numel() for key, t in tensors.items() if key in tied},
                unseen=name in unseen,
                elementwise=elementwise[name],
                largest_tensor=largest[name],
            )
            for name, tensors in held.items()
        }

    def leaves_weights_unused(self) -> bool:
        read = self._trace.origins.stored
        return any(t.ndim > 1 and storage_key(t) not in read for t in self._parameters.values())

    def _stray_weights(self) -> dict[int, Tensor]:
        """Return stored tensors that the input is multiplied by, and that are no parameters of the model."""
        stored = self._trace.origins.stored
        known = {storage_key(part) for t in self._parameters.values() for part in allocations(t)}
        # Parameters of a module that the model reaches through a closure or a global.
        strays: dict[int, Tensor] = {
            k: t for k, t in stored.items() if isinstance(t, nn.Parameter) and k not in known
        }
        for keys in set(self._trace.weights_used):
            ours, others = (
                sum(stored[key].numel() for key in part) for part in (keys & known, keys - known)
            )
            if others > ours:  # a pruning mask is as large as its weight, and no larger
                strays |= {key: stored[key] for key in keys - known}
        return strays

    def _has_copied_weights(self) -> bool:
        """Tell whether quantising gave each layer its own copy of a tied weight."""
        narrow = [
            max(allocations(t), key=Tensor.numel)
            for t in self._parameters.values()
            if t.ndim > 1 and t.layout == torch.strided and not is_plain(t)
        ]
        values = (t.dequantize() if t.is_quantized else t for t in narrow)
        prints = [(t.shape, *t.flatten()[:64].tolist()) for t in values]
        return len(set(prints)) < len(prints)

    def _marks(self, params: int) -> Iterator[Caveat]:
        def on_parameters(text: str) -> Caveat:
            return Caveat.of("doubtful_parameters", text)

        if any(map(holdings.is_frozen, self._modules.values())):
            yield on_parameters("parameters are a frozen model's constants, after any folding")
            return
        if self._lazy:
            yield on_parameters("parameters leave out a lazy layer that never ran")
        if self._has_copied_weights():
            yield on_parameters("parameters count each copy that quantising made of a tied weight")
        strays = self._stray_weights()
        count = sum(tensor.numel() for tensor in strays.values())
        if count > _NEGLIGIBLE_SHARE * params or any(
            isinstance(t, nn.Parameter) for t in strays.values()
        ):
            others = (t for tensors in self._held.values() for t in tensors.others)
            if strays.keys() <= {storage_key(part) for t in others for part in allocations(t)}:
                yield on_parameters(
                    f"parameters leave out {count:,} weights that are not registered as such"
                )
            else:
                text = f"parameters and memory leave out {count:,} weights held outside the model"
                yield Caveat.of("outside_weights", text)

    def counts(self, executed: list[Work], method: str) -> Counts:
        by_kind: Counter[str] = Counter()
        other_elements: Counter[str] = Counter()
        nodes = (node.kind() for m in self._modules.values() for node in holdings.graph_nodes(m))
        uncounted = Counter(kind for kind in nodes if kind in _UNSEEN_NODES)
        for work in self._trace.work:
            if work.kind in KINDS:
                by_kind[work.kind] += work.macs
            elif work.kind == "uncounted":
                uncounted[work.operator] += max(work.touched, 1)
            elif work.kind != "setup":
                other_elements[work.kind] += work.elements
        by_module = self._by_module()
        return Counts(
            params=by_module[""].params,
            trainable_params=sum(t.numel() for t in self._parameters.values() if t.requires_grad),
            macs=by_kind.total(),
            executed_macs=sum(work.macs for work in executed),
            activations=by_module[""].activations,
            by_kind={kind: by_kind[kind] for kind in KINDS},
            by_module=by_module,
            other_elements=dict(other_elements),
            uncounted=tuple(sorted(uncounted)),
            uncounted_elements=dict(uncounted),
            method=method,
            marks=tuple(self._marks(by_module[""].params)),
        )


def _buffer_bytes(module: nn.Module) -> dict[str, int]:
    attributes = {**vars(module), **dict(private.registered(module)[1].items())}.items()
    return {name: storage_bytes([value]) for name, value in attributes if isinstance(value, Tensor)}
