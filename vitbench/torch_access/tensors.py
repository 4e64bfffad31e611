"""Finding the tensors in arguments, outputs and models."""

import dataclasses
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import torch
from torch import Tensor, nn

from vitbench.torch_access import private

_OF_EVERY_MODULE = frozenset(vars(nn.Module()))
_LEAVES = frozenset({type(None), bool, int, float, str, torch.dtype, torch.device})


def tensors_in(value: Any) -> Iterator[Tensor]:
    if isinstance(value, Tensor):
        yield value
    elif isinstance(value, list | tuple):
        for item in value:
            if type(item) not in _LEAVES:  # counting spends much of its time here
                yield from tensors_in(item)
    elif isinstance(value, Mapping):
        yield from tensors_in(list(value.values()))
    elif dataclasses.is_dataclass(value) and not isinstance(value, type | nn.Module):
        yield from tensors_in([getattr(value, f.name) for f in dataclasses.fields(value)])


def own_tensors(module: nn.Module) -> Iterator[Tensor]:
    """A module's parameters, buffers and plain tensor attributes, without its children's."""
    attributes = vars(module)
    registered = [tensor for kind in private.registered(module) for tensor in kind.values()]
    return tensors_in(
        registered + [attributes[name] for name in attributes if name not in _OF_EVERY_MODULE]
    )


def held_tensors(model: nn.Module) -> Iterator[Tensor]:
    return (tensor for module in model.modules() for tensor in own_tensors(module))


def storage_key(tensor: Tensor) -> int:
    return private.storage_id(tensor) if tensor.layout == torch.strided else id(tensor)


def storage_bytes(tensors: Iterable[Tensor]) -> int:
    """The bytes behind `tensors`, counting a shared allocation once."""
    dense = (t for t in tensors if not nn.parameter.is_lazy(t) and t.layout == torch.strided)
    return sum({storage_key(t): t.untyped_storage().nbytes() for t in dense}.values())
