"""Every private name of torch that we use. A test of each fails if torch changes its meaning."""

import sys
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn
from torch._ops import HigherOrderOperator
from torch._subclasses.fake_tensor import FakeTensor, FakeTensorMode
from torch.utils._python_dispatch import TorchDispatchMode, _disable_current_modes
from torch.utils._pytree import tree_map_only

__all__ = ["FakeTensorMode", "HigherOrderOperator", "tree_map_only"]


class OperatorMode(TorchDispatchMode):
    """Sees each operator."""

    @classmethod
    def _should_skip_dynamo(cls) -> bool:
        return False  # the default wrapper imports dynamo, which takes longer than a count


def without_operator_modes() -> Any:
    """Return a context in which operators run for real, unseen by any trace or fake mode."""
    return _disable_current_modes()


def is_fake(tensor: Tensor) -> bool:
    return isinstance(tensor, FakeTensor)


def schema(operator: Any) -> Any:
    return operator._schema


def storage_id(tensor: Tensor) -> int:
    """Return the same number for all views of one allocation, with or without data."""
    return tensor.untyped_storage()._cdata


def registered(module: nn.Module) -> tuple[Mapping[str, Any], Mapping[str, Any]]:
    """Return a module's own parameters and buffers, without the cost of the public iterators."""
    return module._parameters, module._buffers


def coordinates(sparse: Tensor) -> list[Tensor]:
    """Return a COO tensor's indices and values. The public accessors refuse an uncoalesced one."""
    return [sparse._indices(), sparse._values()]


def is_frozen(module: torch.jit.ScriptModule) -> bool:
    """Tell whether a TorchScript module is frozen, which inlines every attribute, even this one."""
    return not module._c.hasattr("training")


def uncompiled(module: nn.Module) -> nn.Module | None:
    """Return the module inside what `torch.compile` returned."""
    return module._modules.get("_orig_mod") if "dynamo_ctx" in vars(module) else None


def convert_tensors(model: nn.Module, convert: Callable[[Tensor], Tensor]) -> None:
    """Convert a model's tensors as `to` does. `to` itself would make complex weights real."""
    model._apply(convert)


def running_backward_node() -> tuple[Any, int] | None:
    """Return the autograd node whose backward is running, and its number."""
    node = torch._C._current_autograd_node()
    return None if node is None else (node, node._sequence_nr())


def latest_node_number() -> int:
    return torch._C._autograd._get_sequence_nr() - 1


def compiler_is_loaded() -> bool:
    return "torch._dynamo" in sys.modules


@contextmanager
def without_onednn() -> Iterator[None]:
    """Turn oneDNN off in the block. The public switch would also reset its other flags."""
    before = torch._C._get_mkldnn_enabled()
    torch._C._set_mkldnn_enabled(False)
    try:
        yield
    finally:
        torch._C._set_mkldnn_enabled(before)


def clear_cublas_workspaces() -> None:
    torch._C._cuda_clearCublasWorkspaces()


def compile_package(program: Any, file: Path) -> None:
    """Compile with AOTInductor, whose documented entry points are in a private package."""
    from torch._inductor import aoti_compile_and_package

    # Freezing lets it fold norms and pack weights, as the other runtimes do.
    aoti_compile_and_package(program, package_path=str(file), inductor_configs={"freezing": True})


#: As a user's own code names it.
PACKAGE_LOADER = "torch._inductor.aoti_load_package"


def load_package(file: Path) -> Callable[..., Any]:
    from torch._inductor import aoti_load_package

    return aoti_load_package(str(file))


def profiler_events(profile: Any) -> list[Any]:
    """Return operators and the allocator's events, in order of time."""
    return sorted(profile.kineto_results.events(), key=lambda event: event.start_ns())


def operator_names(step: Callable[[], Any]) -> set[str]:
    """Return the operators that a step runs.

    The usual profiler attaches CUPTI even for the CPU's events, which slows every later launch.
    """
    from torch.autograd import profiler_legacy

    with profiler_legacy.profile() as profile:
        step()
    return {event.name for event in profile.function_events}


def gpus_with_a_context() -> list[str]:
    """Return the UUIDs of the GPUs that this process is on. Asking starts nothing."""
    count = torch.cuda.device_count() if torch.cuda.is_initialized() else 0
    held = filter(torch._C._cuda_hasPrimaryContext, range(count)) if count else ()  # type: ignore[attr-defined]
    return [str(torch.cuda.get_device_properties(index).uuid) for index in held]
