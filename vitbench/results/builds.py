"""Whether two rows are of the same model, judged by what was built and not by its name."""

from vitbench.results import conditions
from vitbench.results.row import Row
from vitbench.schema import names, words
from vitbench.schema.axes import AXES

_PARTS = {"graph": "its operators", "weights": "its weights", "inputs": "its inputs"}


def _built_alike(before: Row, after: Row) -> bool:
    """Return whether they agree in the settings that change one and the same model's operators."""
    axes = ["mode", "attention", *(name for name, axis in AXES.items() if axis.transform)]
    return all(getattr(before.ran, axis) == getattr(after.ran, axis) for axis in axes)


def _have_comparable_graphs(before: Row, after: Row) -> bool:
    graphs = (row.identity and row.identity.graph for row in (before, after))
    return all(graphs) and "torch" not in conditions.unlike(before, after)


def changed_parts(before: Row, after: Row) -> list[str]:
    """Return in words what was built otherwise. Where identities cannot say, unequal counts do."""
    if not _built_alike(before, after):
        return []
    parts = after.identity.differences(before.identity) if after.identity else []
    unlike = conditions.unlike(before, after)
    # Weights that a model draws for itself can differ between processors.
    are_drawn = not (before.case.weights or after.case.weights or names.is_onnx(after.case.model))
    unsure = {"graph": "torch" in unlike, "weights": are_drawn and unlike & {"machine", "torch"}}
    if changed := [_PARTS[part] for part in parts if not unsure.get(part)]:
        return changed
    counted = (m for m in ("params", "macs") if before.decides(m) and after.decides(m))
    counts_differ = any(before.figures[m] != after.figures[m] for m in counted)
    return ["its counts"] if counts_differ and not _have_comparable_graphs(before, after) else []


def edited_files(before: Row, after: Row) -> list[str]:
    old, new = before.imported or {}, after.imported or {}
    return [file for file in new if old.get(file, new[file]) != new[file]]


def is_changed(before: Row, after: Row) -> bool:
    """Return whether the model changed. An edit that builds the same thing is no change."""
    if edited_files(before, after) and not _have_comparable_graphs(before, after):
        return True
    return bool(changed_parts(before, after))


def in_words(before: Row, after: Row) -> list[str]:
    parts, files = changed_parts(before, after), edited_files(before, after)
    phrases = [f"{words.listed(parts)} changed"] if parts else []
    if files:
        phrases.append(f"edited: {words.listed(files, 5)}")
        if not is_changed(before, after):
            phrases.append("what was built is the same")
    return phrases
