"""Which modules and operators account for a change, in words."""

from vitbench.schema.costs import Counts, ModuleCounts
from vitbench.schema.estimates import Estimate
from vitbench.schema.words import first_few

_MODULE_FIELDS = {"params": "parameters", "macs": "MACs", "weight_bytes": "bytes"}


def _changed_modules(before: Counts, after: Counts, field: str) -> list[str]:
    """The modules whose own share changed: what their children's changes do not explain."""
    names = before.by_module.keys() | after.by_module.keys()

    def change(name: str) -> int:
        old, new = (counts.by_module.get(name, ModuleCounts()) for counts in (before, after))
        return getattr(new, field) - getattr(old, field)

    def whole(name: str) -> bool:
        return (name in before.by_module) != (name in after.by_module)

    own = {name: change(name) for name in names}
    for name in names - {""}:
        parent = name.rpartition(".")[0]
        if whole(parent):  # an added or removed block is named once, not part by part
            own[name] = 0
        elif parent in own:
            own[parent] -= change(name)

    def named(name: str) -> str:
        old, new = (getattr(c.by_module.get(name), "buffers", {}) for c in (before, after))
        buffers = (
            [key for key in new if new[key] != old.get(key)] if field == "weight_bytes" else []
        )
        state = " (added)" if name not in before.by_module else " (removed)" if whole(name) else ""
        place = (
            ", ".join(f"{name}.{key}".lstrip(".") for key in buffers) or name or "the model itself"
        )
        return f"{place}{state} {own[name]:+,} {_MODULE_FIELDS[field]}"

    return [named(name) for name in sorted(filter(own.get, names), key=lambda n: (-abs(own[n]), n))]


def _changed_shapes(before: Counts, after: Counts) -> list[str]:
    return [
        f"{name or 'the model'} outputs {module.output_shape}, not {old.output_shape}"
        for name, module in after.by_module.items()
        if (old := before.by_module.get(name)) and old.output_shape != module.output_shape
        # A module that one side never calls has no shape there to compare.
        if None not in (old.output_shape, module.output_shape)
    ]


def of_count(before: Counts, after: Counts, metric: str) -> str:
    return first_few(_changed_modules(before, after, metric)) if metric in _MODULE_FIELDS else ""


def of_memory(before: Counts, after: Counts) -> str:
    return first_few(
        _changed_modules(before, after, "weight_bytes") or _changed_shapes(before, after)
    )


def _grown(before: dict[str, float], after: dict[str, float], total: float) -> list[str]:
    growth = {name: after.get(name, 0) - before.get(name, 0) for name in before | after}
    largest = max(map(abs, growth.values()), default=0)
    named = sorted(
        (name for name in growth if abs(growth[name]) > largest / 10), key=lambda n: -abs(growth[n])
    )
    return [f"{name or 'the model itself'} {growth[name] / total:+.1%}" for name in named]


def of_estimate(old: Estimate, new: Estimate, by_module: bool) -> str:
    total = 1 / old.throughput_ips
    where = f", in {first_few(_grown(old.by_module, new.by_module, total))}" if by_module else ""
    kinds = first_few(_grown(old.by_kind, new.by_kind, total))
    return f"Estimated for {new.settings}, not measured. Its time moved in {kinds}{where}."
