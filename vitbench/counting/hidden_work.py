"""Work that a trace of operators would miss, caught where Python calls torch."""

import inspect
from typing import Any, Protocol

import torch
from torch import Tensor, nn
from torch.overrides import TorchFunctionMode

from vitbench.counting.origins import Origins, Work
from vitbench.counting.repeated_attention import RepeatedAttention
from vitbench.counting.unwritten import OUTSIDE

_CHOOSE_ONLY_KERNELS = (
    "torch",
    "torchvision",
    "timm",
    "transformers",
    "vitbench",
    "vitbench_models",
)


class NeedsTheCpu(Exception):
    """The model asks whether it is on a CPU, and tensors without data would say no."""


class _Watcher(Protocol):
    work: list[Work]
    origins: Origins
    may_repeat_attention: bool

    @property
    def module(self) -> str: ...

    def read_into_python(self, tensors: list[Tensor]) -> None: ...


class HiddenWork(TorchFunctionMode):
    LEAVES_TORCH = frozenset({"numpy", "__array__", "__dlpack__"})
    READS_A_LENGTH = frozenset({"shape", "size", "numel", "__len__"})

    def __init__(self, trace: _Watcher) -> None:
        super().__init__()
        self.trace = trace
        self._attention = RepeatedAttention(trace.origins)

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        if func is torch.linalg.vecdot:  # torch lowers this contraction to a product and a sum
            dim = kwargs.get("dim", -1)
            a, b = (x.movedim(dim, -1) for x in torch.broadcast_tensors(*args))
            return (a.conj().unsqueeze(-2) @ b.unsqueeze(-1))[..., 0, 0]
        if (normed := norm_of_one_value(func, args, kwargs)) is not None:
            return normed
        if func is nn.functional.scaled_dot_product_attention and self.trace.may_repeat_attention:
            return self._attention.call(func, args, kwargs, self.trace.module, self.trace.work)
        name = getattr(func, "__name__", None)
        if name in self.LEAVES_TORCH:
            self.trace.work.append(
                Work(
                    "work outside torch (numpy)",
                    self.trace.module,
                    "uncounted",
                    touched=args[0].numel(),
                )
            )
        if name == "data_ptr" and self.trace.origins.of(args[0]).from_input and _users_frame():
            self.trace.work.append(
                Work(OUTSIDE, self.trace.module, "uncounted", touched=args[0].numel())
            )
        asked = func.__self__.__name__ if name == "__get__" else name
        if asked in self.READS_A_LENGTH and self.trace.origins.was_sized_by_values(args[0]):
            self.trace.read_into_python([args[0]])
        if name in self.LEAVES_TORCH or name == "tolist":
            self.trace.read_into_python([args[0]])
        if name == "__get__" and args[0].is_meta and func.__self__.__name__ in ("device", "is_cpu"):
            # Reading a device is common, so look at whether the code that does it names the CPU.
            caller = _users_frame()
            if caller and (func.__self__.__name__ == "is_cpu" or "cpu" in caller.f_code.co_consts):
                raise NeedsTheCpu
        out = func(*args, **kwargs)
        if name in ("isfinite", "isnan", "isinf"):
            self.trace.origins.set([out], self.trace.origins.of(out)._replace(sanity_check=True))
        return out


def _users_frame() -> Any:
    """Return the code that called the function being watched, unless it is a library's that we know."""
    caller: Any = inspect.currentframe()
    caller = caller.f_back
    while caller.f_code.co_name == "__torch_function__":  # ours, and any mode that is above it
        caller = caller.f_back
    package = caller.f_globals.get("__name__", "").partition(".")[0]
    return None if package in _CHOOSE_ONLY_KERNELS else caller


def norm_of_one_value(func: Any, args: Any, kwargs: Any) -> Tensor | None:
    """Stand in for a batch norm with one value a channel, which training refuses.

    Counts are for one image, so they can meet one.
    """
    if func is nn.functional.batch_norm and args[0].numel() == args[0].shape[1]:
        return nn.functional.group_norm(args[0], 1, kwargs["weight"], kwargs["bias"])
    return None
