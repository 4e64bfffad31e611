"""Which modules and operators account for a change, in words."""

import math
from collections.abc import Callable

from vitbench.schema.costs import Counts, Memory, ModuleCounts
from vitbench.schema.estimates import Estimate
from vitbench.schema.words import first_few

_MODULE_FIELDS = {"params": "parameters", "macs": "MACs", "weight_bytes": "bytes"}
_MOST, _ELEMENT_BYTES = 0.5, 4


def _module(name: str) -> str:
    """Name a module in words.

    In an `nn.Sequential` a name is a number, which must not read as a figure.
    """
    return f"module {name}" if name else "the model itself"


def _changed_modules(before: Counts, after: Counts, field: str) -> list[str]:
    """Name the modules that changed by more than their children's changes explain."""
    names = before.by_module.keys() | after.by_module.keys()

    def change(name: str) -> int:
        old, new = (counts.by_module.get(name, ModuleCounts()) for counts in (before, after))
        return getattr(new, field) - getattr(old, field)

    def whole(name: str) -> bool:
        return (name in before.by_module) != (name in after.by_module)

    own_change = {name: change(name) for name in names}
    for name in names - {""}:
        parent = name.rpartition(".")[0]
        if whole(parent):  # an added or removed block is named once, not part by part
            own_change[name] = 0
        elif parent in own_change:
            own_change[parent] -= change(name)

    def named(name: str) -> str:
        old, new = (getattr(c.by_module.get(name), "buffers", {}) for c in (before, after))
        buffers = (
            [key for key in new if new[key] != old.get(key)] if field == "weight_bytes" else []
        )
        state = " (added)" if name not in before.by_module else " (removed)" if whole(name) else ""
        held = ", ".join(f"{name}.{key}".lstrip(".") for key in buffers)
        place = f"buffer {held}" if held else _module(name)
        return f"{place}{state}: {own_change[name]:+,} {_MODULE_FIELDS[field]}"

    return [
        named(name)
        for name in sorted(filter(own_change.get, names), key=lambda n: (-abs(own_change[n]), n))
    ]


def _grown_outputs(before: Counts, after: Counts) -> list[tuple[int, str]]:
    """Return the elements that each module's output gained, and that in words.

    Outer modules come first.
    """
    return [
        (
            math.prod(module.output_shape) - math.prod(old.output_shape),
            f"{_module(name)} outputs {module.output_shape}, not {old.output_shape}",
        )
        for name, module in after.by_module.items()
        # A module that one side never calls has no shape there to compare.
        if (old := before.by_module.get(name)) and old.output_shape and module.output_shape
        if old.output_shape != module.output_shape
    ]


def of_count(before: Counts, after: Counts, metric: str) -> str:
    return first_few(_changed_modules(before, after, metric)) if metric in _MODULE_FIELDS else ""


def of_weights(before: Counts, after: Counts) -> str:
    return first_few(_changed_modules(before, after, "weight_bytes"))


def of_peak(before: Counts, after: Counts, old: Memory, new: Memory, batch_size: int) -> str:
    """Say what moved a peak. Modules are named only if they account for most of the change."""
    if not (change := new.peak_bytes - old.peak_bytes):
        return ""
    held = after.by_module[""].weight_bytes - before.by_module[""].weight_bytes
    if old.weight_bytes is not None and new.weight_bytes is not None:
        held = new.weight_bytes + new.optimizer_bytes - old.weight_bytes - old.optimizer_bytes
    share, weights = held / change, of_weights(before, after)
    if weights and share > _MOST:
        return weights
    outputs = sorted(_grown_outputs(before, after), key=lambda output: -output[0] / change)
    # In inference only a module's input and output are alive together. Training keeps them all.
    alive = outputs if new.gradient_bytes else outputs[:2]
    bytes_moved = sum(elements for elements, _ in alive) * batch_size * _ELEMENT_BYTES
    if bytes_moved / change > _MOST:
        return "mostly activations: " + first_few([text for n, text in outputs if n / change > 0])
    if not (weights or outputs):
        return "temporary tensors: no module's weights or output changed"
    explained = max(0, (held + bytes_moved) / change)
    causes = first_few(
        [*_changed_modules(before, after, "weight_bytes"), *(text for _, text in outputs)]
    )
    if explained > _MOST:
        return f"weights and activations: {causes}"
    part = f"only {explained:.0%}" if round(explained, 2) else "none"
    return f"mostly temporary tensors: changes in modules' weights and outputs explain {part} of it"


def _grown(
    before: dict[str, float], after: dict[str, float], total: float, title: Callable[[str], str]
) -> list[str]:
    growth = {name: after.get(name, 0) - before.get(name, 0) for name in before | after}
    largest = max(map(abs, growth.values()), default=0)
    named = sorted(
        (name for name in growth if abs(growth[name]) > largest / 10), key=lambda n: -abs(growth[n])
    )
    return [f"{title(name)} {growth[name] / total:+.1%}" for name in named]


def of_estimate(old: Estimate, new: Estimate, by_module: bool) -> str:
    total = 1 / old.throughput_ips
    modules = _grown(old.by_module, new.by_module, total, lambda name: f"{_module(name)}:")
    where = f", in {first_few(modules)}" if by_module else ""
    kinds = first_few(_grown(old.by_kind, new.by_kind, total, str))
    return f"Estimated for {new.settings}, not measured. Its time moved in {kinds}{where}."
