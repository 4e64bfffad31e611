"""Runs a caller's model on substitute tensors, then puts everything back."""

import copy
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import torch
from torch import Tensor, nn

from vitbench.subject.inside import holdings
from vitbench.subject.inside.tensors import identity, is_plain

Convert = Callable[[Tensor], Tensor]


def _without_values(tensor: Tensor) -> Tensor:
    # Small integer tensors often decide shapes, and cost nothing to keep.
    decides_shapes = not tensor.is_floating_point() and tensor.numel() <= 16 and not tensor.is_meta
    return _real_copy(tensor) if decides_shapes else torch.empty_like(tensor, device="meta")


def _real_copy(tensor: Tensor) -> Tensor:
    return tensor.to("cpu", copy=True)


def copier(device: str) -> Convert:
    """Return what converts tensors for a stand-in on "meta" or "cpu"."""
    return _without_values if device == "meta" else _real_copy


def _twin(tensor: Tensor, convert: Convert) -> Tensor:
    if nn.parameter.is_lazy(tensor):
        device = convert(torch.empty(0)).device
        return type(tensor)(requires_grad=tensor.requires_grad, device=device, dtype=tensor.dtype)  # type: ignore[call-arg]
    if not is_plain(tensor):
        return tensor  # there is no general way to copy one, and a forward pass only reads it
    twin = convert(tensor.detach())
    return nn.Parameter(twin, tensor.requires_grad) if isinstance(tensor, nn.Parameter) else twin


def _copied(value: Any, memo: dict[int, Any]) -> Any:
    if value is None or isinstance(value, bool | int | float | str | torch.ScriptObject):
        return value
    if isinstance(value, dict | set) and not value:
        return copy.copy(value)
    try:
        return copy.deepcopy(value, memo)
    except (TypeError, RuntimeError):  # locks and open files can only be shared
        return value


@contextmanager
def stand_in(model: nn.Module, convert: Convert) -> Iterator[nn.Module]:
    """Yield `model` with copied attributes and `convert`ed tensors; shared tensors stay shared.

    The modules keep their identity, so closures and hooks that refer to them see the substitutes.
    """
    if any(isinstance(module, torch.jit.ScriptModule) for module in model.modules()):
        model = copy.deepcopy(model)  # a scripted module's state lives outside its __dict__
        for parameter in model.parameters():
            if not parameter.is_leaf:  # its copy would pass gradients on to the original
                parameter.detach_().requires_grad_()
    every = holdings.named_modules(model).values()
    modules = [m for m in every if not isinstance(m, torch.jit.ScriptModule)]
    memo: dict[int, Any] = {id(module): module for module in every}
    tensors = {id(t): t for module in modules for kind in holdings.held(module)[:2] for t in kind}
    roles = {key: (identity(t), isinstance(t, nn.Parameter)) for key, t in tensors.items()}
    twins = {
        role: _twin(tensors[key], convert) for role, key in {r: k for k, r in roles.items()}.items()
    }
    memo |= {key: twins[role] for key, role in roles.items()}
    gradients = [(t, t.grad) for key, t in tensors.items() if memo[key] is t and t.is_leaf]
    originals = [(module, type(module), vars(module)) for module in modules]
    try:
        for tensor, _ in gradients:
            tensor.grad = None
        for module, _, attributes in originals:
            copied = {name: _copied(value, memo) for name, value in attributes.items()}
            object.__setattr__(module, "__dict__", copied)
        yield model
    finally:
        for tensor, gradient in gradients:
            tensor.grad = gradient
        for module, kind, attributes in originals:
            object.__setattr__(module, "__dict__", attributes)
            object.__setattr__(module, "__class__", kind)  # lazy modules change class when run
