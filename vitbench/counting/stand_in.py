"""Runs a caller's model on substitute tensors, then puts everything back."""

import copy
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import torch
from torch import Tensor, nn

from vitbench.torch_access.tensors import held_tensors

Convert = Callable[[Tensor], Tensor]


def _twin(tensor: Tensor, convert: Convert) -> Tensor:
    if nn.parameter.is_lazy(tensor):
        device = convert(torch.empty(0)).device
        return type(tensor)(requires_grad=tensor.requires_grad, device=device, dtype=tensor.dtype)  # type: ignore[call-arg]
    twin = convert(tensor.detach())
    return nn.Parameter(twin, tensor.requires_grad) if isinstance(tensor, nn.Parameter) else twin


def _copied(value: Any, memo: dict[int, Any]) -> Any:
    if value is None or isinstance(value, bool | int | float | str):
        return value
    if isinstance(value, dict | set) and not value:
        return copy.copy(value)
    try:
        return copy.deepcopy(value, memo)
    except (TypeError, RuntimeError):  # locks and open files can only be shared
        return value


@contextmanager
def stand_in(model: nn.Module, convert: Convert) -> Iterator[nn.Module]:
    """`model` with copied attributes and `convert`ed tensors; shared tensors stay shared.

    The modules keep their identity, so closures and hooks that refer to them see the substitutes.
    """
    if any(isinstance(module, torch.jit.ScriptModule) for module in model.modules()):
        model = copy.deepcopy(model)  # a scripted module's state lives outside its __dict__
    modules = [m for m in model.modules() if not isinstance(m, torch.jit.ScriptModule)]
    memo: dict[int, Any] = {id(module): module for module in model.modules()}
    tensors = {id(tensor): tensor for tensor in held_tensors(model)}
    memo |= {key: _twin(tensor, convert) for key, tensor in tensors.items()}
    originals = [(module, type(module), vars(module)) for module in modules]
    try:
        for module, _, attributes in originals:
            copied = {name: _copied(value, memo) for name, value in attributes.items()}
            object.__setattr__(module, "__dict__", copied)
        yield model
    finally:
        for module, kind, attributes in originals:
            object.__setattr__(module, "__dict__", attributes)
            object.__setattr__(module, "__class__", kind)  # lazy modules change class when run
