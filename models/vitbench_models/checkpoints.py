"""Loads other implementations' weights: rename the keys, repack the tensors, resize the tables.

A model's `foreign_keys` maps patterns to replacements, applied in order. Keys that end up as `q`, `k`,
`v`, `qk` or `kqv` are then packed into `qkv`. Its `from_foreign(key, value)` may convert a tensor first,
and before that its `from_authors(state)` may rearrange the keys.
"""

import argparse
import pickle
import re
from collections.abc import Mapping
from os import PathLike
from pathlib import Path, PosixPath
from types import SimpleNamespace
from typing import Any

import numpy as np
import torch
from safetensors import SafetensorError
from safetensors.torch import load_file
from torch import Tensor, nn

from vitbench_models import resizing

State = dict[str, Tensor]

# Index buffers that older checkpoints store; they follow from the model's shape.
_DERIVED = ("relative_position_index", "attn_mask")
_WRAPPERS = (
    "state_dict_ema",
    "state_dict",
    "model",
    "model_state_dict",
    "model_state",
    "net",
    "module",
)
# What training scripts save beside the weights. Unpickling these runs no code.
_HARMLESS: list[Any] = [
    argparse.Namespace, SimpleNamespace, PosixPath, np.dtype, np.ndarray,
    *[(rebuild, f"numpy.{core}.multiarray.{name}") for core in ("core", "_core")  # NumPy 1 and 2
      for name, rebuild in [("scalar", np.float64().__reduce__()[0]),
                            ("_reconstruct", np.empty(0).__reduce__()[0])]],
    *{type(np.dtype(code)) for code in "?bBhHiIlLefd"},
]  # fmt: skip


def load(model: nn.Module, source: Mapping[str, Tensor] | str | PathLike[str]) -> str:
    """Gives the place in the checkpoint from which the weights were taken, if it has several."""
    original, wrappers = unwrapped(source if isinstance(source, Mapping) else read(Path(source)))
    wanted = model.state_dict()
    state, prefix = _matched(model, original, wanted)
    from_transformers = any("layernorm_before" in key for key in original.keys() - state.keys())
    # timm antialiases a position table. transformers and T2T-ViT's authors do not.
    antialias = not from_transformers and getattr(model, "antialiases_positions", True)
    state = {
        key: resizing.fitted(model, key, value, wanted[key], antialias) if key in wanted else value
        for key, value in state.items()
    }
    problems = {
        "Missing": _lacking(state, wanted),
        "Not in the model": sorted(state.keys() - wanted.keys()),
        "Wrong shape": [
            f"{key} is {tuple(state[key].shape)}, not {tuple(value.shape)}"
            for key, value in wanted.items()
            if key in state and state[key].shape != value.shape
        ],
    }
    if any(problems.values()):
        lines = [f"{title}: {', '.join(keys)}" for title, keys in problems.items() if keys]
        raise ValueError("\n".join([f"These weights do not fit {type(model).__name__}.", *lines]))
    model.load_state_dict(wanted | state)
    if from_transformers:
        # transformers' ViT normalises with 1e-12, which its weights do not record.
        for norm in model.modules():
            if isinstance(norm, nn.LayerNorm) and norm.eps == 1e-6:
                norm.eps = 1e-12
    return ".".join(filter(None, [*wrappers, prefix]))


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


def read(path: Path) -> Mapping[str, Tensor]:
    try:
        if path.suffix == ".safetensors":
            return load_file(path)
        with torch.serialization.safe_globals(_HARMLESS):
            return torch.load(path, map_location="cpu", weights_only=True)
    except (
        pickle.UnpicklingError,
        SafetensorError,
        RuntimeError,
        EOFError,
        KeyError,
        IndexError,
    ) as error:
        raise ValueError(
            f"{path} is damaged or holds more than tensors, so it was not loaded. "
            "Save the state_dict alone, or as safetensors."
        ) from error


def unwrapped(given: object) -> tuple[State, list[str]]:
    """The tensors of a training checkpoint, and the keys under which they were."""
    if not isinstance(given, Mapping):
        raise ValueError(f"Expected a state_dict, not a {type(given).__name__}.")
    if wrapper := next((key for key in _WRAPPERS if isinstance(given.get(key), Mapping)), None):
        state, inside = unwrapped(given[wrapper])
        return state, [wrapper, *inside]
    tensors = {str(key): value for key, value in given.items() if isinstance(value, Tensor)}
    inner = [key for key, value in given.items() if isinstance(value, Mapping) and _is_state(value)]
    if tensors or not inner:
        return tensors, []
    if len(inner) > 1:
        raise ValueError(
            f"This checkpoint holds several models: {', '.join(inner)}. Save one alone."
        )
    return dict(given[inner[0]]), [str(inner[0])]


def _is_state(value: Mapping[Any, Any]) -> bool:
    return bool(value) and all(isinstance(item, Tensor) for item in value.values())


def _bare(key: str) -> str:
    """Without the prefixes of DDP and torch.compile."""
    return re.sub(r"^(module\.)+", "", key.replace("_orig_mod.", ""))


def _reading(model: nn.Module, state: State, wanted: State) -> State:
    """Under the model's keys. A prefix that every key has, as a wrapping module gives, may go."""
    own = {_bare(key): key for key in wanted}
    state, readings = {_bare(key): value for key, value in state.items()}, []
    while True:
        readings.append(state)
        if hasattr(model, "foreign_keys"):
            readings.append(_packed(_translated(model, state)))
        if len(parts := _parts(state)) != 1 or "" in parts:
            break
        state = {_bare(key): value for key, value in parts.popitem()[1].items()}
    # Of readings that fit alike, the translated one, whose tensors are converted too.
    best = max(reversed(readings), key=lambda reading: len(reading.keys() & own.keys()))
    return {own.get(key, key): value for key, value in best.items()}


def _parts(state: State) -> dict[str, State]:
    """By the first part of their keys. Tensors at the top are under ""."""
    parts: dict[str, State] = {}
    for key, value in state.items():
        first, dot, rest = key.partition(".")
        parts.setdefault(first if dot else "", {})[rest or key] = value
    return parts


def _fitting_parts(
    model: nn.Module, state: State, wanted: State, depth: int = 3
) -> dict[str, State]:
    found = {}
    for name, part in _parts(state).items():
        if name and depth:
            reading = _reading(model, part, wanted)
            if reading.keys() <= wanted.keys() and not _lacking(reading, wanted):
                found[name] = reading
            else:
                inner = _fitting_parts(model, part, wanted, depth - 1)
                found |= {f"{name}.{key}": each for key, each in inner.items()}
    return found


def _matched(model: nn.Module, state: State, wanted: State) -> tuple[State, str]:
    """All of it, or else the one part that is this model, beside a loss or an averaged copy."""
    whole = _reading(model, state, wanted)
    parts = {} if whole.keys() & wanted.keys() else _fitting_parts(model, state, wanted)
    usual = [name for name in parts if name in _WRAPPERS]
    if len(parts) > 1 and len(usual) != 1:
        raise ValueError(
            f"This checkpoint holds several models: {', '.join(parts)}. Save one alone."
        )
    name = next(iter(usual or parts), "")
    return parts.get(name, whole), name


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
