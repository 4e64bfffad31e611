"""Runs operators on meta tensors. Most meta kernels are slow Python, so answers are remembered."""

import functools
from collections.abc import Hashable
from typing import Any

import torch
from torch import Tensor

from vitbench.subject.inside import private

_MOST_ENTRIES = 100_000
_outputs: dict[Hashable, Any] = {}


class _Layout(tuple[Any, ...]):
    """Shape, strides and dtype of a remembered tensor."""


def _described(value: Any) -> tuple[Any, ...]:
    if isinstance(value, Tensor):
        return _Layout((value.shape, value.stride(), value.dtype))
    if isinstance(value, list | tuple):
        return tuple(map(_described, value))
    return type(value), value


def _rebuilt(described: Any) -> Any:
    if isinstance(described, _Layout):
        shape, strides, dtype = described
        return torch.empty_strided(shape, strides, dtype=dtype, device="meta")
    if described and isinstance(described[0], type):
        return described[1]
    return tuple(map(_rebuilt, described))


@functools.cache
def _behaviour(operator: Any) -> str:
    schema = private.schema(operator)
    if operator.namespace != "aten" or "unsafe" in schema.name:
        return "run"
    if not any(result.alias_info for result in schema.returns):
        return "fresh"
    return "in place" if schema.name.endswith("_") and len(schema.returns) == 1 else "run"


def run(operator: Any, args: tuple[Any, ...], kwargs: dict[str, Any], given: list[Tensor]) -> Any:
    """Return `operator(*args, **kwargs)`, where some of the `given` tensors have no data."""
    if not all(tensor.is_meta for tensor in given):
        schema = private.schema(operator)
        if schema.is_mutable and isinstance(args[0], Tensor) and not args[0].is_meta:
            raise RuntimeError(f"{operator} would write unknown values into a real tensor")
        # Real indices and scalars mix with meta tensors as they are, and their values matter.
        if "index" in schema.name and args[0].is_meta:
            return operator(*args, **kwargs)
        args, kwargs = private.tree_map_only(Tensor, lambda t: t.to("meta"), (args, kwargs))
    behaviour = _behaviour(operator)
    if behaviour == "run" or kwargs.get("device", torch.device("meta")).type != "meta":
        return operator(*args, **kwargs)
    key = operator, _described(args), tuple(kwargs), _described(list(kwargs.values()))
    if key in _outputs:
        return args[0] if behaviour == "in place" else _rebuilt(_outputs[key])
    out = operator(*args, **kwargs)
    if len(_outputs) < _MOST_ENTRIES:
        _outputs[key] = _described(out)
    return out
