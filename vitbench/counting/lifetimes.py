"""When each tensor of a step is made and freed, by which module, and what it is for."""

import weakref
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.modules import module as all_modules

from vitbench.schema import peak
from vitbench.schema.peak import PeakParts
from vitbench.subject.inside import holdings, private
from vitbench.subject.inside.tensors import storage_bytes, storage_key, tensors_in


@dataclass
class _Allocation:
    size: int
    module: str
    role: str = peak.TEMPORARY
    #: The first operator that it is alive after, and the first that it no longer is.
    made: int = 0
    freed: int | None = None


class Lifetimes(private.OperatorMode):
    """Follows the weights, the inputs, and whatever is allocated within `watching`."""

    def __init__(self, model: nn.Module, inputs: list[Tensor]) -> None:
        super().__init__()
        modules = holdings.named_modules(model)
        self._names = {id(module): name for name, module in modules.items()}
        self._owners = {
            id(tensor): name
            for name, module in reversed(modules.items())
            for kind in holdings.held(module)[:2]
            for tensor in kind
        }
        self._alive: dict[int, _Allocation] = {}
        for role, tensors in ((peak.INPUT, inputs), (peak.WEIGHTS, holdings.held_tensors(model))):
            for tensor in tensors:
                owner = self._owners.get(id(tensor), "")
                self._alive[storage_key(tensor)] = _Allocation(storage_bytes([tensor]), owner, role)
        self._allocations = list(self._alive.values())
        self._resident = len(self._alive)
        #: The phase and the module of each operator so far.
        self._operators: list[tuple[str, str]] = []
        self._first_operator, self._is_listing = 0, True
        self._stack: list[str] = []
        self._node_modules: dict[int, str] = {}
        self._made_going_forward: list[_Allocation] = []
        self.phase = "the forward pass"

    @contextmanager
    def watching(self) -> Iterator[None]:
        with (
            all_modules.register_module_forward_pre_hook(self._enter),
            all_modules.register_module_forward_hook(self._leave, always_call=True),
            self,
        ):
            yield

    def _enter(self, module: nn.Module, *_: Any) -> None:
        if id(module) in self._names:
            self._stack.append(self._names[id(module)])

    def _leave(self, module: nn.Module, *_: Any) -> None:
        if id(module) in self._names:
            self._stack.pop()

    def _release(self, key: int) -> None:
        self._alive.pop(key).freed = len(self._operators)

    def _running_module(self, node: tuple[Any, int] | None) -> str:
        if node and not self._stack:
            return self._node_modules.get(node[1], "")
        module = self._stack[-1] if self._stack else ""
        self._node_modules.setdefault(private.latest_node_number(), module)
        return module

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        node = private.running_backward_node()
        # With gradients on, the backward pass is recomputing a checkpointed block.
        if goes_backward := bool(node) and not torch.is_grad_enabled():
            for allocation in self._made_going_forward:
                if allocation.freed is None:
                    allocation.role = peak.SAVED
            self._made_going_forward.clear()
        module, out = self._running_module(node), func(*args, **kwargs or {})
        for tensor in () if getattr(func, "is_view", False) else tensors_in(out):
            storage, key = tensor.untyped_storage(), storage_key(tensor)
            if key not in self._alive:
                self._alive[key] = _Allocation(storage.nbytes(), module, made=len(self._operators))
                self._allocations.append(self._alive[key])
                if not goes_backward:
                    self._made_going_forward.append(self._alive[key])
                weakref.finalize(storage, self._release, key)
        if (
            self._is_listing and func.namespace != "prim"
        ):  # reading a fake tensor's device is no work
            self._operators.append(("the backward pass" if node else self.phase, module))
        return out

    @contextmanager
    def once_only(self) -> Iterator[None]:
        """Leave out the operators that only the first step has. What they keep is still followed."""
        self._is_listing = False
        yield
        self._is_listing = True

    @property
    def has_kept_any(self) -> bool:
        return len(self._alive) > self._resident

    def assign(self, role: str, parameter: Tensor, tensors: Iterable[Tensor]) -> None:
        """Say that these tensors are a parameter's gradient, or its optimiser's state."""
        for tensor in tensors:
            if allocation := self._alive.get(storage_key(tensor)):
                allocation.role, allocation.module = role, self._owners.get(id(parameter), "")
                if role == peak.OPTIMISER:  # every step but the first begins with it
                    allocation.made = 0

    def start_again(self) -> None:
        """Leave the operators so far out of `parts`. What they made is still followed."""
        self._first_operator = len(self._operators)

    def parts(self) -> PeakParts:
        operators, first = [*self._operators, (self.phase, "")], self._first_operator
        spans = [
            (held, held.made, len(operators) if held.freed is None else held.freed)
            for held in self._allocations
        ]
        changes = {role: np.zeros(len(operators) + 1, np.int64) for role in peak.ROLES}
        for allocation, made, freed in spans:
            changes[allocation.role][made] += allocation.size
            changes[allocation.role][freed] -= allocation.size
        timeline = {role: change.cumsum()[first:-1] for role, change in changes.items()}
        highest = first + int(np.sum(list(timeline.values()), axis=0).argmax())
        by_module: dict[str, Counter[str]] = defaultdict(Counter)
        for allocation, made, freed in spans:
            if made <= highest < freed:
                by_module[allocation.module][allocation.role] += allocation.size
        return PeakParts(
            by_module={name: dict(by_role) for name, by_role in by_module.items()},
            timeline={role: tuple(alive.tolist()) for role, alive in timeline.items()},
            operator=highest - first,
            phase=operators[highest][0],
            module=operators[highest][1],
        )
