"""Models from timm, torchvision and transformers: random weights, and at most a config fetched."""

import functools
import importlib
import inspect
from collections.abc import Mapping
from types import ModuleType
from typing import Any

import torch
from torch import Tensor, nn

from vitbench.schema.errors import InputError, did_you_mean, missing_extra, summary
from vitbench_models import UnsupportedError

_PACKAGES = {
    "timm": ("timm", "timm"),
    "torchvision": ("torchvision", "timm"),
    "hf": ("transformers", "hf"),
}


def _library(scheme: str) -> ModuleType:
    package, extra = _PACKAGES[scheme]
    try:
        with torch.device("cpu"):
            return importlib.import_module(package)
    except ImportError:
        raise missing_extra(package, extra) from None


@functools.cache
def _hf_config(name: str) -> Any:
    try:
        return _library("hf").AutoConfig.from_pretrained(name, trust_remote_code=False)
    except InputError:
        raise
    except (OSError, ValueError) as error:
        raise InputError(f"Cannot read the config of hf:{name}. {summary(error)}") from None


def check(scheme: str, name: str) -> None:
    library = _library(scheme)
    if scheme == "hf":
        _hf_config(name)
        return
    known = library.list_models() if scheme == "timm" else library.models.list_models()
    stem = name.partition(".")[0]  # timm allows a tag after a dot
    if stem not in known:
        raise InputError(f"{scheme} has no model {name!r}.{did_you_mean(stem, known)}")


def build(
    scheme: str, name: str, size: tuple[int, int], args: Mapping[str, Any], attention: str | None
) -> nn.Module:
    library = _library(scheme)
    try:
        if scheme == "hf":
            return _from_transformers(library, name, size, args, attention)
        if scheme == "timm":
            return _from_timm(library, name, size, args, attention)
        return _from_torchvision(library, name, size, args)
    except AssertionError as error:  # how these libraries refuse a size
        raise UnsupportedError(
            f"{scheme}:{name} cannot be built for {size[0]}x{size[1]}. {summary(error)}"
        ) from None


def _from_timm(
    timm: ModuleType, name: str, size: tuple[int, int], args: Mapping[str, Any], backend: str | None
) -> nn.Module:
    try:
        side = size[0] if size[0] == size[1] else size
        model = timm.create_model(name, **{"img_size": side, **args})
    except TypeError as error:
        if "img_size" not in str(error):
            raise
        model = timm.create_model(name, **args)  # convolutional models take any size
    switchable = [module for module in model.modules() if hasattr(module, "fused_attn")]
    if backend in ("sdpa", "math") and switchable:
        for module in switchable:
            module.fused_attn = backend == "sdpa"
        model.vitbench_attention = backend
    return model


def _from_torchvision(
    torchvision: ModuleType, name: str, size: tuple[int, int], args: Mapping[str, Any]
) -> nn.Module:
    keywords: dict[str, Any] = {"weights": None}
    builder = torchvision.models.get_model_builder(name)
    if "weights_backbone" in inspect.signature(builder).parameters:
        keywords["weights_backbone"] = None  # its default is a download
    if name.startswith("vit_"):
        if size[0] != size[1]:
            raise UnsupportedError(f"torchvision:{name} takes square images only.")
        keywords["image_size"] = size[0]
    elif name.startswith("maxvit"):
        keywords["input_size"] = size
    elif name in ("googlenet", "inception_v3"):
        keywords["init_weights"] = True  # the default, which warns unless it is stated
    return builder(**keywords | dict(args))


def _from_transformers(
    transformers: ModuleType,
    name: str,
    size: tuple[int, int],
    args: Mapping[str, Any],
    backend: str | None,
) -> nn.Module:
    stored = _hf_config(name)
    for key in args:
        if not hasattr(stored, key):
            raise InputError(f"hf:{name} has no setting {key!r}.{did_you_mean(key, vars(stored))}")
    config = type(stored).from_dict(stored.to_dict(), **args)
    classifies = any("ImageClassification" in kind for kind in config.architectures or ())
    auto = transformers.AutoModelForImageClassification if classifies else transformers.AutoModel
    keywords: dict[str, Any] = {}
    if backend:
        spelled = {"math": "eager", "sdpa": "sdpa", "flex": "flex_attention"}[backend]
        keywords["attn_implementation"] = spelled
    try:
        model = auto.from_config(config, **keywords).float()
    except ValueError as error:
        if not backend:
            raise
        raise UnsupportedError(f"hf:{name} cannot use {backend}. {summary(error)}") from None
    model.vitbench_attention = backend
    native = getattr(config, "image_size", None)
    interpolates = "interpolate_pos_encoding" in inspect.signature(model.forward).parameters
    if interpolates and size != (native, native):
        model.register_forward_pre_hook(_interpolate_positions, with_kwargs=True)
        model.vitbench_note = "position table interpolated on every call"
    return model


def _interpolate_positions(
    model: nn.Module, args: tuple[Tensor, ...], kwargs: dict[str, Any]
) -> tuple[tuple[Tensor, ...], dict[str, Any]]:
    return args, {**kwargs, "interpolate_pos_encoding": True}
