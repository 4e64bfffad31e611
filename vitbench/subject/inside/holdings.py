"""The modules and weights of a model, wherever its form keeps them."""

from collections.abc import Iterator, Mapping
from contextlib import suppress
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

from vitbench.subject.inside import private
from vitbench.subject.inside.tensors import LEAVES, is_plain, tensors_in

_OF_EVERY_MODULE = frozenset(vars(nn.Module()))


class Held(NamedTuple):
    """One module's own tensors, without its children's."""

    parameters: list[Tensor]
    others: list[Tensor]
    #: Copies of the parameters that a quantised layer has packed, or that freezing has inlined.
    unpacked: list[Tensor]


def _attributes(module: nn.Module) -> dict[str, Any]:
    """Return the attributes that could hold a tensor or a layer."""
    attributes = vars(module)
    names = attributes.keys() - _OF_EVERY_MODULE
    if all(type(attributes[name]) in LEAVES for name in names):  # as in most modules
        return {}
    return {name: value for name, value in attributes.items() if name in names}


def _modules_in(name: str, value: Any, depth: int = 0) -> Iterator[tuple[str, nn.Module]]:
    if isinstance(value, nn.Module):
        yield name, value
    elif isinstance(value, list | tuple | dict) and depth < 4:
        for key, item in value.items() if isinstance(value, Mapping) else enumerate(value):
            yield from _modules_in(f"{name}.{key}", item, depth + 1)


def roots(model: nn.Module) -> dict[str, nn.Module]:
    """Return the model, and the layers that it keeps in plain lists and dicts, where torch does not look."""
    waiting = list(model.named_modules())
    by_name, known = {"": model}, {id(module) for _, module in waiting}
    for path, module in waiting:
        for attribute, value in _attributes(module).items():
            for name, hidden in _modules_in(f"{path}.{attribute}".lstrip("."), value):
                if id(hidden) not in known:
                    by_name[name] = hidden
                    waiting += hidden.named_modules(prefix=name)
                    known.update(map(id, hidden.modules()))
    return by_name


def named_modules(model: nn.Module, *, repeats: bool = False) -> dict[str, nn.Module]:
    """Return every module by name.

    With `repeats`, one that is used in two places has both names.
    """
    return {
        name: module
        for prefix, root in roots(model).items()
        for name, module in root.named_modules(prefix=prefix, remove_duplicate=not repeats)
    }


def is_frozen(module: nn.Module) -> bool:
    return isinstance(module, torch.jit.ScriptModule) and private.is_frozen(module)


def graph_nodes(module: nn.Module) -> Iterator[Any]:
    """Yield the nodes of a TorchScript module's own forward pass, and none for any other module."""
    blocks: list[Any] = []
    if isinstance(module, torch.jit.ScriptModule):
        with suppress(AttributeError, RuntimeError):  # a container has no forward pass
            blocks.append(module.graph)
    for block in blocks:
        for node in block.nodes():
            blocks += node.blocks()
            yield node


def _unpacked(value: Any) -> list[Tensor]:
    if isinstance(value, torch.ScriptObject) and not isinstance(value, torch.ScriptModule):
        state = value.__getstate__()
        nested = [item for item in _flattened(state) if isinstance(item, torch.ScriptObject)]
        packed = [t for t in tensors_in(state) if t.is_quantized or t.is_floating_point()]
        return packed + [tensor for item in nested for tensor in _unpacked(item)]
    return []


def _flattened(value: Any) -> list[Any]:
    nested = isinstance(value, list | tuple)
    return [leaf for item in value for leaf in _flattened(item)] if nested else [value]


def held(module: nn.Module) -> Held:
    parameters, buffers = private.registered(module)
    attributes = list(_attributes(module).values())
    loose = list(tensors_in(attributes))
    holdings = Held(
        [
            *tensors_in(list(parameters.values())),
            *(t for t in loose if isinstance(t, nn.Parameter)),
        ],
        [
            *tensors_in(list(buffers.values())),
            *(t for t in loose if not isinstance(t, nn.Parameter)),
        ],
        [],
    )
    if isinstance(module, torch.jit.ScriptModule):
        attributes = [getattr(module, "_packed_params", None)]
        constants = (node for node in graph_nodes(module) if node.kind() == "prim::Constant")
        attributes += [node.output().toIValue() for node in constants]
        inlined = [tensor for tensor in tensors_in(attributes) if tensor.ndim]
        (holdings.unpacked if is_frozen(module) else holdings.others).extend(inlined)
    halved = vars(module).get("dtype") == torch.float16  # such weights unpack as float32
    for value in attributes:
        holdings.unpacked.extend(t.half() if halved and t.ndim > 1 else t for t in _unpacked(value))
    return holdings


def held_tensors(model: nn.Module) -> list[Tensor]:
    return [t for module in named_modules(model).values() for kind in held(module) for t in kind]


def is_opaque(model: nn.Module) -> bool:
    """Tell whether it keeps weights in a form that tensors without data cannot stand in for."""
    for module in named_modules(model).values():
        parameters, others, unpacked = held(module)
        tensors = (t for t in parameters + others if not nn.parameter.is_lazy(t))
        if (
            unpacked
            or isinstance(module, torch.jit.ScriptModule)
            or not all(map(is_plain, tensors))
        ):
            return True
    return False


def is_fixed_graph(model: nn.Module) -> bool:
    """Tell whether a model is exported or frozen, and so keeps the mode that it was captured in."""
    exported = isinstance(model, torch.fx.GraphModule) and "train" in vars(model)
    return exported or is_frozen(model)


def set_mode(model: nn.Module, training: bool) -> None:
    for root in roots(model).values():
        if any(map(is_fixed_graph, root.modules())):
            for module in root.modules():  # an exported model's `train` raises
                module.training = training
        else:
            root.train(training)
