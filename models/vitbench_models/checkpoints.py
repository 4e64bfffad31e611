"""Loads other implementations' weights: rename the keys, repack the tensors, resize the tables.

A model's `foreign_keys` maps patterns to replacements, applied in order. Keys that end up as `q`, `k`,
`v`, `qk` or `kqv` are then packed into `qkv`. Its `from_foreign(key, value)` may convert a tensor first,
and before that its `from_authors(state)` may rearrange the keys.
"""

import copy
import re
from collections.abc import Iterator, Mapping
from os import PathLike
from pathlib import Path
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

from vitbench_models import resizing
from vitbench_models.checkpoint_files import read

__all__ = ["load", "read", "unwrapped"]

State = dict[str, Tensor]

# Index buffers that older checkpoints store; they follow from the model's shape.
_DERIVED = ("relative_position_index", "attn_mask")
#: Where a checkpoint keeps the model, the most wanted first. timm scores its averaged weights.
_WRAPPERS = (
    "state_dict_ema",
    "state_dict",
    "model",
    "model_state_dict",
    "model_state",
    "net",
    "module",
)
_AVERAGED = re.compile(r"(\b|_)(ema|swa|avg|averaged?|shadow)(\b|_)", re.IGNORECASE)
#: What DDP, torch.compile, FSDP, activation checkpointing and Fabric put into keys.
_ADDED_BY_A_WRAPPER = re.compile(
    r"(?<![^.])(module|_orig_mod|_(fsdp|checkpoint)_wrapped_module|_forward_module)\."
)
#: What training keeps among a model's own keys: losses, averages, and profilers' tallies.
_OF_TRAINING = re.compile(
    r"(\w*(loss|criterion|metric)\w*|data_preprocessor|\w+_ema)\..*|ema[._].*|n_averaged|steps"
    r"|(.*\.)?total_(ops|params)"
)
_DEEPEST = 3


class _Candidate(NamedTuple):
    """One set of tensors in a checkpoint, under the model's keys."""

    place: tuple[str, ...]
    state: State
    from_transformers: bool
    problems: dict[str, list[str]]

    @property
    def name(self) -> str:
        return ".".join(self.place)

    @property
    def standing(self) -> list[tuple[int, bool]]:
        """The lowest is taken: a usual name before any other, and a model before its average."""
        usual = {name: rank for rank, name in enumerate(_WRAPPERS)}
        return [(usual.get(key, len(usual)), bool(_AVERAGED.search(key))) for key in self.place]


def load(model: nn.Module, source: Mapping[str, Any] | str | PathLike[str]) -> str:
    """Gives the place in the checkpoint from which the weights were taken, if it has several."""
    whole = model.state_dict()
    wanted = {key: value for key, value in whole.items() if isinstance(value, Tensor)}
    given = source if isinstance(source, Mapping) else read(Path(source))
    candidates = [
        candidate
        for place, state in _states(given)
        for candidate in _candidates(model, state, wanted, place, _DEEPEST)
    ]
    fitting = sorted(
        (candidate for candidate in candidates if not candidate.problems),
        key=lambda candidate: candidate.standing,
    )
    if not fitting:
        nearest = max(candidates, key=lambda candidate: len(candidate.state.keys() & wanted.keys()))
        lines = [f"{title}: {', '.join(keys)}" for title, keys in nearest.problems.items()]
        raise ValueError("\n".join([f"These weights do not fit {type(model).__name__}.", *lines]))
    taken, *others = fitting
    if equals := [
        other for other in others if other.standing == taken.standing and _differ(other, taken)
    ]:
        names = ", ".join(candidate.name for candidate in (taken, *equals))
        raise ValueError(f"This checkpoint holds several models: {names}. Save one alone.")
    merged = copy.copy(whole)  # it has the layers' versions as an attribute
    merged.update(taken.state | _extra_state(given, taken, whole.keys() - wanted.keys()))
    model.load_state_dict(merged)
    if taken.from_transformers:
        # transformers' ViT normalises with 1e-12, which its weights do not record.
        for norm in model.modules():
            if isinstance(norm, nn.LayerNorm) and norm.eps == 1e-6:
                norm.eps = 1e-12
    passed_over = ", ".join(other.name for other in others if _differ(other, taken))
    return f"{taken.name or 'the top'} (not {passed_over})" if passed_over else taken.name


def _differ(first: _Candidate, second: _Candidate) -> bool:
    shared = first.state.keys() & second.state.keys()
    return not all(torch.equal(first.state[key], second.state[key]) for key in shared)


def _extra_state(given: Any, taken: _Candidate, keys: set[str]) -> dict[str, Any]:
    """What a layer stores that is no tensor, such as a quantised layer's packed weights."""
    prefix = ""
    for name in taken.place:
        given, prefix = (given[name], prefix) if name in given else (given, f"{prefix}{name}.")
    stored = {_bare(str(key)): value for key, value in given.items()}
    names = {key: _bare(prefix + key) for key in sorted(keys)}
    if lacking := [key for key, name in names.items() if name not in stored]:
        raise ValueError(f"These weights do not fit.\nMissing: {', '.join(lacking)}")
    return {key: stored[name] for key, name in names.items()}


def _candidates(
    model: nn.Module, state: State, wanted: State, place: tuple[str, ...], depth: int
) -> Iterator[_Candidate]:
    """All of it, and each part that shares a prefix, as a training module's `model` does."""
    whole = _as_candidate(model, state, wanted, place)
    yield whole
    parts = _parts({_bare(key): value for key, value in state.items()})
    for name, part in parts.items() if depth else ():
        # Inside a model that fits, only an averaged copy can be another.
        if name and (whole.problems or _AVERAGED.search(name)):
            yield from _candidates(model, part, wanted, (*place, name), depth - (len(parts) > 1))


def _as_candidate(
    model: nn.Module, original: State, wanted: State, place: tuple[str, ...]
) -> _Candidate:
    state = _reading(model, original, wanted)
    from_transformers = any("layernorm_before" in key for key in original.keys() - state.keys())
    from_transformers &= not any("layernorm_before" in key for key in wanted)
    # timm antialiases a position table. transformers and T2T-ViT's authors do not.
    antialias = not from_transformers and getattr(model, "antialiases_positions", True)
    top_names = {key.partition(".")[0] for key in wanted}
    unsaved = dict(model.named_buffers())  # older releases of a model may have saved them
    problems = {
        "Missing": _lacking(state, wanted),
        "Not in the model": sorted(
            key
            for key in state.keys() - wanted.keys() - unsaved.keys()
            if not _OF_TRAINING.fullmatch(key)
            or (key.partition(".")[0] in top_names and "total_" not in key)
        ),
    }
    state = {
        key: resizing.fitted(model, key, value, wanted[key], antialias)
        for key, value in state.items()
        if key in wanted
    }
    problems["Wrong shape"] = [
        f"{key} is {tuple(state[key].shape)}, not {tuple(value.shape)}"
        for key, value in wanted.items()
        if key in state and state[key].shape != value.shape
    ]
    return _Candidate(place, state, from_transformers, {k: v for k, v in problems.items() if v})


def _lacking(state: State, wanted: State) -> list[str]:
    """safetensors stores tied weights once, and older torch kept no count of a norm's batches."""

    def place(tensor: Tensor) -> object:
        plain = type(tensor) is Tensor and tensor.layout == torch.strided and tensor.data_ptr()
        return (plain, tensor.shape) if plain else id(tensor)

    given = {place(wanted[key]) for key in wanted.keys() & state.keys()}
    return sorted(
        key
        for key in wanted.keys() - state.keys()
        if place(wanted[key]) not in given and not key.endswith("num_batches_tracked")
    )


def _states(given: object, place: tuple[str, ...] = ()) -> Iterator[tuple[tuple[str, ...], State]]:
    """Each mapping of tensors in a training checkpoint, with the keys that lead to it."""
    if not isinstance(given, Mapping):
        raise ValueError(f"Expected a state_dict, not a {type(given).__name__}.")
    inner = [
        key for key, value in given.items() if isinstance(value, Mapping) and isinstance(key, str)
    ]
    for key in sorted(inner, key=lambda key: (*_WRAPPERS, key).index(key)):
        if len(place) < _DEEPEST:
            yield from _states(given[key], (*place, key))
    tensors = {str(key): value for key, value in given.items() if isinstance(value, Tensor)}
    if tensors or not place:
        yield place, tensors


def unwrapped(given: object) -> tuple[State, list[str]]:
    """The tensors of a training checkpoint that are likeliest to be the model's, and their place."""
    place, state = next(_states(given))
    return state, list(place)


def _bare(key: str) -> str:
    return _ADDED_BY_A_WRAPPER.sub("", key)


def _reading(model: nn.Module, state: State, wanted: State) -> State:
    """Under the model's keys."""
    if state.keys() == wanted.keys() and not hasattr(model, "foreign_keys"):
        return state
    by_bare_key = {_bare(key): key for key in wanted}
    readings = [state := {_bare(key): value for key, value in state.items()}]
    if hasattr(model, "foreign_keys"):
        readings.append(_packed(_translated(model, state)))
    # Of readings that fit alike, the translated one, whose tensors are converted too.
    best = max(reversed(readings), key=lambda reading: len(reading.keys() & by_bare_key.keys()))
    return {by_bare_key.get(key, key): value for key, value in best.items()}


def _parts(state: State) -> dict[str, State]:
    """By the first part of their keys. Tensors at the top are under ""."""
    parts: dict[str, State] = {}
    for key, value in state.items():
        first, dot, rest = key.partition(".")
        parts.setdefault(first if dot else "", {})[rest or key] = value
    return parts


def _translated(model: Any, state: State) -> State:
    translated = {}
    for key, value in getattr(model, "from_authors", dict)(state).items():
        if hasattr(model, "from_foreign"):
            value = model.from_foreign(key, value)
        for pattern, replacement in model.foreign_keys.items():
            key = re.sub(pattern, replacement, key)
        if not key.endswith(_DERIVED):
            translated[key] = value
    return translated


def _packed(state: State) -> State:
    """Queries, keys and values as one projection, in that order."""
    for key in list(state):
        match = re.fullmatch(r"(.*attn)\.(q|qk|kqv)\.(weight|bias)", key)
        if match is None:
            continue
        layer, first, leaf = match.groups()
        names = [
            f"{layer}.{part}.{leaf}" for part in {"q": "qkv", "qk": ["qk", "v"]}.get(first, [])
        ]
        if first == "kqv":
            k, q, v = state.pop(key).chunk(3)
            state[f"{layer}.qkv.{leaf}"] = torch.cat([q, k, v])
        elif all(name in state for name in names):
            state[f"{layer}.qkv.{leaf}"] = torch.cat([state.pop(name) for name in names])
    return state
