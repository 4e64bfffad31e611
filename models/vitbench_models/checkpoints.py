"""Loads other implementations' weights: rename the keys, repack the tensors, resize the tables.

A model's `foreign_keys` maps patterns to replacements, applied in order. Keys that end up as `q`, `k`,
`v`, `qk` or `kqv` are then packed into `qkv`. Its `from_foreign(key, value)` may convert a tensor first,
and before that its `from_authors(state)` may rearrange the keys.
"""

import argparse
import math
import pickle
import re
from collections.abc import Mapping
from os import PathLike
from pathlib import Path, PosixPath
from types import SimpleNamespace
from typing import Any

import numpy as np
import torch
from einops import rearrange
from safetensors import SafetensorError
from safetensors.torch import load_file
from torch import Tensor, nn
from torch.nn import functional

from vitbench_models.specs import Size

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
    np.float64().__reduce__()[0], np.empty(0).__reduce__()[0],
    *{type(np.dtype(code)) for code in "?bBhHiIlLefd"},
]  # fmt: skip


def load(model: nn.Module, source: Mapping[str, Tensor] | str | PathLike[str]) -> None:
    given = source if isinstance(source, Mapping) else _read(Path(source))
    wanted = model.state_dict()
    original = _unwrapped(given)
    state = _matched(model, original, wanted)
    state = {
        key: _fitted(model, key, value, wanted[key]) if key in wanted else value
        for key, value in state.items()
    }
    counters = {key for key in wanted if key.endswith("num_batches_tracked")}
    problems = {
        "Missing": sorted(wanted.keys() - state.keys() - counters),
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
    if any("layernorm_before" in key for key in original.keys() - state.keys()):
        # transformers' ViT normalises with 1e-12, which its weights do not record.
        for norm in model.modules():
            if isinstance(norm, nn.LayerNorm) and norm.eps == 1e-6:
                norm.eps = 1e-12


def _read(path: Path) -> Mapping[str, Tensor]:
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


def _unwrapped(given: object) -> State:
    """The tensors of a training checkpoint."""
    if not isinstance(given, Mapping):
        raise ValueError(f"Expected a state_dict, not a {type(given).__name__}.")
    if wrapper := next((key for key in _WRAPPERS if isinstance(given.get(key), Mapping)), None):
        return _unwrapped(given[wrapper])
    tensors = {str(key): value for key, value in given.items() if isinstance(value, Tensor)}
    inner = [key for key, value in given.items() if isinstance(value, Mapping) and _is_state(value)]
    if tensors or not inner:
        return tensors
    if len(inner) > 1:
        raise ValueError(
            f"This checkpoint holds several models: {', '.join(inner)}. Save one alone."
        )
    return dict(given[inner[0]])


def _is_state(value: Mapping[Any, Any]) -> bool:
    return bool(value) and all(isinstance(item, Tensor) for item in value.values())


def _bare(key: str) -> str:
    """Without the prefixes of DDP and torch.compile."""
    return re.sub(r"^(module\.)+", "", key.replace("_orig_mod.", ""))


def _matched(model: nn.Module, state: State, wanted: State) -> State:
    """Under the model's keys. A prefix that every key has, as a wrapping module gives, may go."""
    own = {_bare(key): key for key in wanted}
    state, readings = {_bare(key): value for key, value in state.items()}, []
    while True:
        readings.append(state)
        if hasattr(model, "foreign_keys"):
            readings.append(_packed(_translated(model, state)))
        if len({key.partition(".")[0] for key in state}) != 1 or not all(
            "." in key for key in state
        ):
            break
        state = {_bare(key.partition(".")[2]): value for key, value in state.items()}
    # Of readings that fit alike, the translated one, whose tensors are converted too.
    best = max(reversed(readings), key=lambda reading: len(reading.keys() & own.keys()))
    return {own.get(key, key): value for key, value in best.items()}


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


def _fitted(model: Any, key: str, value: Tensor, wanted: Tensor) -> Tensor:
    """`value` in the shape of `wanted`, where there is a meaningful way; else unchanged."""
    if value.shape == wanted.shape:
        return value
    if key.endswith("score.bias.table"):
        return _fitted_bias_table(value, (wanted.shape[1], wanted.shape[2]))
    if key != "pos_embed" or not hasattr(model, "grid") or value.shape[-1] != wanted.shape[-1]:
        return value
    prefix = wanted.shape[1] - math.prod(model.grid)
    side = math.isqrt(value.shape[1] - prefix)
    if prefix + side**2 != value.shape[1]:
        return value  # the grid of a non-square table cannot be told from its length
    patches = _resized(rearrange(value[0, prefix:], "(y x) c -> c y x", y=side), model.grid)
    return torch.cat([value[:, :prefix], rearrange(patches, "c y x -> 1 (y x) c")], dim=1)


def _fitted_bias_table(table: Tensor, size: Size) -> Tensor:
    if table.ndim == 2:  # Swin's (offsets, heads)
        side = math.isqrt(len(table))
        rows = size[0] if len(table) == math.prod(size) else side
        if rows == side and len(table) not in (side**2, math.prod(size)):
            return table
        table = rearrange(table, "(y x) h -> h y x", y=rows)
    return table if table.shape[1:] == size else _resized(table, size)


def _resized(planes: Tensor, size: Size) -> Tensor:
    return functional.interpolate(planes[None].double(), size, mode="bicubic")[0].to(planes.dtype)
