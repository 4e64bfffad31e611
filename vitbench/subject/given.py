"""A model that a caller in Python gives, as a name or a module, becomes a source."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from torch import nn

from vitbench.schema import names
from vitbench.schema.errors import InputError
from vitbench.subject import completion, samples
from vitbench.subject.inside.tensors import tensors_in
from vitbench.subject.source import Source
from vitbench.suite import loading


def source_of(
    model: nn.Module | str,
    resolution: Any,
    args: Mapping[str, Any],
    inputs: Any = None,
    **keys: Any,
) -> Source:
    """Return the source for a name or a module. `inputs` are example tensors, and `keys` a suite's."""
    if not isinstance(model, nn.Module | str):
        raise InputError(f"Expected an nn.Module or a model's name, not a {type(model).__name__}.")
    name, given = (model, None) if isinstance(model, str) else ("given:model", model)
    if args and given is not None:
        raise InputError(f"The model is already built, so it cannot take {', '.join(args)}.")
    if names.is_wildcard(name):
        raise InputError(f"{name} is a wildcard. Name one model, or use a suite.")
    entry = {"name": name, "label": name[-200:], "head": keys.pop("head", None)}
    sizes = None if resolution is None else [resolution]
    (case,) = loading.of_keys({"models": entry, "resolutions": sizes, **keys}).plan.cases
    # The arguments may be any Python objects, so they stay out of the suite.
    source = Source(case.model_copy(update={"args": dict(args)}), given=given)
    if case.size == names.NATIVE:
        source = source.at(completion.own_size(source))
    elif given is None:
        source.check()
    if inputs is None:
        return source
    source = replace(source, examples=(examples := samples.of_examples(inputs)))
    size = samples.size_of(examples, source.case)
    if resolution is not None and size not in (None, source.case.size):
        raise InputError(f"`inputs` are not {source.case.size_text}. Leave `resolution` out.")
    return source.at(size or source.case.size)


def source_to_count(
    model: nn.Module | str, resolution: Any, mode: str, args: dict[str, Any]
) -> Source:
    """Return the source for `vitbench.count`, whose `args` mix our keys with a constructor's."""
    named = isinstance(model, str)
    attention = args.pop("attention", None) if named else None
    # Without a tensor in it, `inputs` is an argument of a named model's constructor.
    examples = not named or any(True for _ in tensors_in(args.get("inputs")))
    inputs = args.pop("inputs", None) if examples else None
    # A user's own constructor may have arguments of these names.
    ours = not isinstance(model, str) or names.split(model)[0] != "code"
    keys = {key: args.pop(key, None) for key in ("head", "checkpointing", "train_only") if ours}
    return source_of(model, resolution, args, inputs, mode=mode, attention=attention, **keys)
