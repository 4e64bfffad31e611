"""Works out the values that depend only on the size, in a pass on tensors that have no data.

Positions, window bounds and masks are made of `arange` and the like, and some models read them into
Python. Each such tensor gets a real twin here, so that reading it does not need the whole model run.
"""

import weakref
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from typing import Any, TypeVar

import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode

from vitbench.counting.unwritten import written_by
from vitbench.schema.errors import is_unsupported
from vitbench.subject.inside import private
from vitbench.subject.inside.tensors import is_plain, storage_key, tensors_in

Result = TypeVar("Result")
#: Is entered around a model's call, inside any trace.
Following = Callable[[], AbstractContextManager[Any]]

_MOST_ELEMENTS = 2**22
_NEED_VALUES = {torch.Tag.data_dependent_output, torch.Tag.dynamic_output_shape}
_LITERALS = (torch.tensor, torch.as_tensor)


def _has_no_data(tensor: Tensor) -> bool:
    return tensor.is_meta or private.is_fake(tensor)


class _KnownValues(private.OperatorMode):
    def __init__(self) -> None:
        super().__init__()
        #: By the storage of a tensor without data: its real bytes.
        self._twins: dict[int, Tensor] = {}

    def _is_known(self, tensor: Tensor) -> bool:
        if not is_plain(tensor) or tensor.numel() > _MOST_ELEMENTS:
            return False
        if _has_no_data(tensor):
            return storage_key(tensor) in self._twins
        return not isinstance(tensor, torch.nn.Parameter)

    def _twin(self, tensor: Tensor) -> Tensor:
        if not (_has_no_data(tensor) and self._is_known(tensor)):
            return tensor
        flat = self._twins[storage_key(tensor)]
        return flat.view(tensor.dtype).as_strided(
            tensor.shape, tensor.stride(), tensor.storage_offset()
        )

    def _for_real(self, func: Any, args: Any, kwargs: dict[str, Any]) -> Any:
        with private.without_operator_modes(), torch.no_grad():
            args, kwargs = private.tree_map_only(Tensor, self._twin, (args, kwargs))
            return func(*args, **kwargs | ({"device": "cpu"} if "device" in kwargs else {}))

    def _remember(self, tensor: Tensor, values: Tensor) -> None:
        with private.without_operator_modes(), torch.no_grad():
            flat = torch.empty(tensor.untyped_storage().nbytes(), dtype=torch.uint8, device="cpu")
            self._twins[key := storage_key(tensor)] = flat
            weakref.finalize(tensor.untyped_storage(), self._twins.pop, key, None)
            self._twin(tensor).copy_(values)

    def _read(self, func: Any, args: Any, kwargs: dict[str, Any], like: Tensor) -> Any:
        """Run an operator whose result, or its shape, follows from known values."""

        def without_data(values: Tensor) -> Tensor:
            tensor = torch.ones(values.shape, dtype=values.dtype, device=like.device)
            self._remember(tensor, values)
            return tensor

        return private.tree_map_only(Tensor, without_data, self._for_real(func, args, kwargs))

    def _with_places_for_masks(self, indices: list[Tensor | None]) -> Iterator[Tensor | None]:
        for index in indices:
            if index is not None and index.dtype == torch.bool and self._is_known(index):
                yield from self._read(torch.nonzero, (index,), {}, index).unbind(1)
            else:
                yield index

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        if func is torch.ops.aten.index.Tensor:
            args = args[0], list(self._with_places_for_masks(args[1]))
        given = list(tensors_in([*args, *kwargs.values()]))
        tags = set(getattr(func, "tags", ()))
        known = all(map(self._is_known, given)) and torch.Tag.nondeterministic_seeded not in tags
        if known and (like := next(filter(_has_no_data, given), None)) is not None:
            leaves_meta = like.is_meta and kwargs.get("device", like.device).type == "cpu"
            if leaves_meta or (func is torch.ops.aten.copy_.default and not _has_no_data(args[0])):
                return self._for_real(func, args, kwargs)
            if tags & _NEED_VALUES:
                return self._read(func, args, kwargs, like)
        out = func(*args, **kwargs)
        self._follow(func, args, kwargs, out, known)
        return out

    def _follow(self, func: Any, args: Any, kwargs: dict[str, Any], out: Any, known: bool) -> None:
        if not hasattr(func, "is_view"):  # an operator of higher order
            return
        outputs = [*tensors_in(out), *written_by(func, args, kwargs)]
        if not (
            made := [tensor for tensor in outputs if is_plain(tensor) and _has_no_data(tensor)]
        ):
            return
        # A view shares its twin, unless it is the fake form of a real literal.
        if func.is_view and _has_no_data(args[0]):
            return
        is_small = all(tensor.untyped_storage().nbytes() <= 8 * _MOST_ELEMENTS for tensor in made)
        # Whole numbers that are written piece by piece are positions. Anything else is features.
        is_blank = "empty" in func.name() and made[0].is_floating_point()
        if is_blank or not (known and is_small):
            for tensor in made:  # an operator may have written to it
                self._twins.pop(storage_key(tensor), None)
            return
        for tensor, values in zip(
            made, tensors_in(self._for_real(func, args, kwargs)), strict=False
        ):
            if storage_key(tensor) not in self._twins and tensor.numel() <= _MOST_ELEMENTS:
                self._remember(tensor, values)


class _Literals(TorchFunctionMode):
    """Makes a literal on the CPU first. On "meta", its values would be lost before any operator."""

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        if func in _LITERALS and str(kwargs.get("device")) == "meta":
            return func(*args, **kwargs | {"device": None}).to("meta")
        return func(*args, **kwargs)


@contextmanager
def _following() -> Iterator[None]:
    with _Literals(), _KnownValues():
        yield


def attempt(run: Callable[[Following], Result]) -> Result:
    """Make a pass without data and, if it fails, another in which known values are followed."""
    try:
        return run(nullcontext)
    except Exception as error:
        if is_unsupported(error):
            raise
    return run(_following)
