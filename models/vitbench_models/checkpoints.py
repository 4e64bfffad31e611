"""Loads other implementations' weights: rename the keys, repack the tensors, resize the tables."""

from __future__ import annotations

import math
import pickle
import re
from collections.abc import Mapping
from os import PathLike
from pathlib import Path

import torch
from einops import rearrange
from safetensors import SafetensorError
from safetensors.torch import load_file
from torch import Tensor, nn
from torch.nn import functional

from vitbench_models.convit import ConViT
from vitbench_models.convmixer import ConvMixer
from vitbench_models.maxvit import MaxViT
from vitbench_models.mixer import Mixer
from vitbench_models.registry import Size
from vitbench_models.swin import Swin
from vitbench_models.t2t import T2TViT
from vitbench_models.vit import ViT

State = dict[str, Tensor]

# Applied in order. Keys that end up as `q`, `k`, `v`, `qk` or `kqv` are packed into `qkv` later.
_RENAMES: dict[type[nn.Module], dict[str, str]] = {
    ViT: {
        r"^vit\.": "",
        r"^embeddings\.patch_embeddings\.projection": "patch_embed.proj",
        r"^embeddings\.position_embeddings": "pos_embed",
        r"^embeddings\.": "",
        r"^(encoder\.layer|layers)\.": "blocks.",
        r"attention\.attention\.(q|k|v)(uery|ey|alue)": r"attn.\1",
        r"attention\.(q|k|v)_proj": r"attn.\1",
        r"attention\.(output\.dense|o_proj)": "attn.proj",
        r"intermediate\.dense": "mlp.fc1",
        r"output\.dense": "mlp.fc2",
        r"layernorm_before": "norm1",
        r"layernorm_after": "norm2",
        r"^layernorm": "norm",
        r"^classifier": "head",
    },
    Mixer: {r"^stem\.": "patch_embed."},
    Swin: {
        r"^layers\.": "stages.",
        r"^head\.fc": "head",
        r"relative_position_bias_table": "score.bias.table",
    },
    T2TViT: {
        r"(attention\d)\.w$": r"\1.attn.score.projection",
        r"(attention\d)\.(kqv|proj)": r"\1.attn.\2",
        r"mlp\.0": "mlp.fc1",
        r"mlp\.2": "mlp.fc2",
    },
    ConViT: {
        r"gating_param": "score.gate_logit",
        r"pos_proj\.weight": "score.position.weight",
        r"pos_proj\.bias": "score.position.offset",
    },
    ConvMixer: {
        r"^stem\.0": "patch_embed.conv",
        r"^stem\.2": "patch_embed.norm",
        r"\.0\.fn\.0": ".depthwise.conv",
        r"\.0\.fn\.2": ".depthwise.norm",
        r"^(blocks\.\d+)\.1": r"\1.pointwise.conv",
        r"^(blocks\.\d+)\.3": r"\1.pointwise.norm",
    },
    MaxViT: {
        r"^stem\.conv1": "stem.0.conv",
        r"^stem\.norm1": "stem.0.norm",
        r"^stem\.conv2": "stem.1",
        r"\.blocks\.": ".",
        r"shortcut\.expand": "shortcut",
        r"conv1_1x1": "expand.conv",
        r"conv\.norm1": "conv.expand.norm",
        r"conv2_kxk": "depthwise.conv",
        r"conv\.norm2": "conv.depthwise.norm",
        r"conv3_1x1": "project",
        r"rel_pos\.relative_position_bias_table": "score.bias.table",
        r"^head\.norm": "norm",
        r"^head\.pre_logits\.fc": "pre_logits",
        r"^head\.fc": "head",
    },
}
# Index buffers that older checkpoints store; they follow from the model's shape.
_DERIVED = ("relative_position_index", "attn_mask")
_WRAPPERS = ("state_dict_ema", "state_dict", "model")


def load(model: nn.Module, source: Mapping[str, Tensor] | str | PathLike[str]) -> None:
    given = source if isinstance(source, Mapping) else _read(Path(source))
    wanted = model.state_dict()
    original = _unwrapped(given)
    state = _packed(_translated(model, original))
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
    if any("layernorm_before" in key for key in original):
        # transformers' ViT normalises with 1e-12, which its weights do not record.
        for norm in model.modules():
            if isinstance(norm, nn.LayerNorm) and norm.eps == 1e-6:
                norm.eps = 1e-12


def _read(path: Path) -> Mapping[str, Tensor]:
    try:
        if path.suffix == ".safetensors":
            return load_file(path)
        return torch.load(path, map_location="cpu", weights_only=True)
    except (pickle.UnpicklingError, SafetensorError, RuntimeError, EOFError, KeyError) as error:
        raise ValueError(
            f"{path} is damaged or holds more than tensors, so it was not loaded. "
            "Save the state_dict alone, or as safetensors."
        ) from error


def _unwrapped(given: object) -> State:
    """The tensors of a training checkpoint, without the prefixes of DDP and torch.compile."""
    if not isinstance(given, Mapping):
        raise ValueError(f"Expected a state_dict, not a {type(given).__name__}.")
    tensors = next((given[key] for key in _WRAPPERS if isinstance(given.get(key), Mapping)), given)
    return {re.sub(r"^(module\.|_orig_mod\.)+", "", key): value for key, value in tensors.items()}


def _translated(model: nn.Module, state: State) -> State:
    renames = next((rules for kind, rules in _RENAMES.items() if isinstance(model, kind)), {})
    translated = {}
    for key, value in state.items():
        if key.endswith("rel_pos.relative_position_bias_table"):
            value = value.flip(-2, -1)  # timm's MaxViT reads it at key minus query
        for pattern, replacement in renames.items():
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


def _fitted(model: nn.Module, key: str, value: Tensor, wanted: Tensor) -> Tensor:
    """`value` in the shape of `wanted`, where there is a meaningful way; else unchanged."""
    if value.shape == wanted.shape:
        return value
    if key == "tokens_to_token.project.weight" and value.shape == wanted.flatten(1).shape:
        return value.reshape(wanted.shape)
    if key.endswith("score.bias.table"):
        return _fitted_bias_table(value, (wanted.shape[1], wanted.shape[2]))
    if key != "pos_embed" or value.shape[-1] != wanted.shape[-1]:
        return value
    if isinstance(model, T2TViT):
        return wanted  # fixed sinusoids
    assert isinstance(model, ViT | ConViT)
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
