"""Finding the tensors in arguments and outputs, and the memory behind them."""

import dataclasses
from collections.abc import Hashable, Iterable, Iterator, Mapping
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from vitbench.subject.inside import private

LEAVES = frozenset({type(None), bool, int, float, str, torch.dtype, torch.device})


def tensors_in(value: Any) -> Iterator[Tensor]:
    if isinstance(value, Tensor):
        yield value
    elif isinstance(value, list | tuple):
        for item in value:
            if type(item) not in LEAVES:  # counting spends much of its time here
                yield from tensors_in(item)
    elif isinstance(value, Mapping):
        yield from tensors_in(list(value.values()))
    elif dataclasses.is_dataclass(value) and not isinstance(value, type | nn.Module):
        # Not through getattr, which some of transformers' configs make raise.
        fields = getattr(value, "__dict__", None)
        yield from tensors_in(fields or [getattr(value, f.name) for f in dataclasses.fields(value)])


def outputs_in(value: Any) -> list[Tensor]:
    """Return a step's plain outputs.

    Runtimes other than torch give arrays, or values that make one.
    """

    def as_tensor(item: Any) -> Any:
        if type(item).__name__ == "OrtValue":
            item = item.numpy()
        return torch.as_tensor(item) if isinstance(item, np.ndarray) else item

    items = list(map(as_tensor, value)) if isinstance(value, list | tuple) else value
    return list(filter(is_plain, tensors_in(items)))


def allocations(tensor: Tensor) -> list[Tensor]:
    """Return the plain tensors that hold the values of a sparse or wrapped one."""
    if hasattr(tensor, "__tensor_flatten__"):
        inner = (getattr(tensor, name) for name in tensor.__tensor_flatten__()[0])
        return [part for tensor in inner for part in allocations(tensor)]
    if tensor.layout == torch.sparse_coo:
        return private.coordinates(tensor)
    if tensor.layout in (torch.sparse_csr, torch.sparse_bsr):
        return [tensor.crow_indices(), tensor.col_indices(), tensor.values()]
    if tensor.layout in (torch.sparse_csc, torch.sparse_bsc):
        return [tensor.ccol_indices(), tensor.row_indices(), tensor.values()]
    return [tensor]


def is_plain(tensor: Tensor) -> bool:
    wrapped = hasattr(tensor, "__tensor_flatten__")
    return tensor.layout == torch.strided and not (wrapped or tensor.is_quantized)


def storage_key(tensor: Tensor) -> int:
    """Return the same number for all views of one allocation, with or without data."""
    if tensor.layout == torch.strided and not hasattr(tensor, "__tensor_flatten__"):
        return private.storage_id(tensor)
    largest = max(allocations(tensor), key=lambda part: (part.is_floating_point(), part.numel()))
    return id(tensor) if largest is tensor else storage_key(largest)


def storage_bytes(tensors: Iterable[Tensor]) -> int:
    """Return the bytes behind `tensors`, counting a shared allocation once."""

    def size(part: Tensor) -> int:
        opaque = part.layout != torch.strided  # oneDNN's own format
        return part.numel() * part.element_size() if opaque else part.untyped_storage().nbytes()

    parts = [part for t in tensors if not nn.parameter.is_lazy(t) for part in allocations(t)]
    return sum({storage_key(part): size(part) for part in parts}.values())


def identity(tensor: Tensor) -> Hashable:
    """Return a key that is equal for the same weight, as tied ones are once saved and loaded."""
    if nn.parameter.is_lazy(tensor) or not is_plain(tensor):
        return id(tensor)
    return storage_key(tensor), tensor.storage_offset(), tensor.shape, tensor.stride()
