"""transformers' encoders that take patches and a grid, and the towers of vision-language models."""

import functools
import inspect
import math
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np
import torch
import transformers
from PIL import Image
from torch import Tensor

from vitbench.schema.errors import summary
from vitbench.schema.preprocessing import Preprocessing
from vitbench.subject.datasets.pixels import Pixels
from vitbench.subject.images import Patcher
from vitbench.subject.subject import Size
from vitbench_models import UnsupportedError

#: By each argument that holds a grid: what processors call it, and the usual one of those.
_GRIDS = {
    "image_grid_thw": ("image_grid_thw", "Qwen2VLImageProcessor"),
    "grid_thw": ("image_grid_thw", "Qwen2VLImageProcessor"),
    "spatial_shapes": ("spatial_shapes", "Siglip2ImageProcessor"),
}
#: What a tower's own `forward` may call the outputs of a processor.
_SYNONYMS = {
    "grid_thw": "image_grid_thw",
    "merge_sizes": "image_merge_sizes",
    "attention_mask": "pixel_attention_mask",
}
#: What a processor calls the settings of a tower's config.
_SETTINGS = {
    "patch_size": "patch_size",
    "temporal_patch_size": "temporal_patch_size",
    "spatial_merge_size": "merge_size",
}
_LANGUAGE_PARTS = ("language_model", "lm_head", "text_model", "audio_tower", "embed_audio")
#: The processor does the rest.
_ONLY_RESIZED = Preprocessing(
    crop_fraction=1, crop_mode="squash", interpolation="bicubic", source="its image processor"
)


def writes_text(config: Any) -> bool:
    """Tell whether this is the config of a vision-language model whose tower can be run alone."""
    if type(config) not in transformers.MODEL_FOR_IMAGE_TEXT_TO_TEXT_MAPPING:
        return False
    has_a_base = type(config) in transformers.MODEL_MAPPING and hasattr(config, "text_config")
    return has_a_base and hasattr(transformers.MODEL_MAPPING[type(config)], "get_image_features")


@functools.cache
def _without_language(kind: Any) -> Any:
    def __init__(self: Any, config: Any) -> None:
        kind.__init__(self, config)
        for name in _LANGUAGE_PARTS:
            if hasattr(self, name):
                setattr(self, name, None)

    # transformers finds how a checkpoint's keys are renamed by the class's name and module.
    return type(kind.__name__, (kind,), {"__init__": __init__, "__module__": kind.__module__})


def tower(name: str, config: Any, pretrained: bool) -> Any:
    """Build a vision-language model's image side. Its language model never gets any memory."""
    kind = _without_language(transformers.MODEL_MAPPING[type(config)])
    if pretrained:
        return kind.from_pretrained(name, config=config)
    with torch.device("meta"):
        model = kind(config)
    if (device := torch.get_default_device()).type != "meta":
        for module in model.to_empty(device=device).modules():
            vars(module).pop("_is_hf_initialized", None)
        for tensor in (*model.parameters(), *model.buffers()):
            tensor.detach().zero_()  # in case its initialiser leaves one out
        model.initialize_weights()
    return model


def _as_tokens(features: Any, batch: int) -> Tensor:
    """Return what the language model would be given, as (batch, tokens, width)."""
    features = getattr(features, "pooler_output", features)
    if not isinstance(features, Tensor):
        features = torch.cat(list(features))
    return features.reshape(batch, -1, features.shape[-1])


def give_image_tokens(model: Any, name: str) -> None:
    """Make a tower's `forward` take plain images."""
    _, *others = inspect.signature(model.get_image_features).parameters.values()
    needed = {p.name for p in others if p.default is p.empty and p.kind is not p.VAR_KEYWORD}
    needed |= {"image_position_ids"} & {p.name for p in others}  # optional in name only
    if needed - {"image_sizes"}:
        raise UnsupportedError(
            f"The tower of hf:{name} also takes {' and '.join(sorted(needed))}. Supply that in a "
            "function of your own, and name it as file.py:function."
        )

    def forward(pixel_values: Tensor) -> Tensor:
        sizes = torch.tensor([pixel_values.shape[-2:]] * len(pixel_values))
        features = model.get_image_features(pixel_values, **dict.fromkeys(needed, sizes))
        return _as_tokens(features, len(pixel_values))

    model.forward = forward


class Patched(NamedTuple):
    #: One image's patches.
    shape: tuple[int, ...]
    patcher: Patcher
    preprocessing: Preprocessing = _ONLY_RESIZED


def grid_argument(function: Any) -> str | None:
    return next((name for name in inspect.signature(function).parameters if name in _GRIDS), None)


@functools.cache
def _stored_processor(name: str) -> Any:
    with suppress(OSError, ValueError, TypeError):
        return transformers.AutoImageProcessor.from_pretrained(name, trust_remote_code=False)
    return None


def _usual_processor(config: Any, grid: str) -> Any:
    """Return the processor of this kind of model, with the patches that its config describes."""
    family = type(config).__module__.split(".")[-2]
    names = transformers.models.auto.image_processing_auto.IMAGE_PROCESSOR_MAPPING_NAMES.get(family)
    names = list(names.values()) if isinstance(names, dict) else list(names or ())
    kind = getattr(transformers, next(filter(None, names), _GRIDS[grid][1]))
    vision = getattr(config, "vision_config", config)
    stated = {ours: getattr(vision, key, None) for key, ours in _SETTINGS.items()}
    return kind(**{key: value for key, value in stated.items() if isinstance(value, int)})


def _processed(name: str, config: Any, grid: str, size: Size) -> tuple[Any, Any, Size]:
    """Return a processor that keeps an image's size, its outputs for one, and that size."""
    stored = _stored_processor(name)
    processor = stored or _usual_processor(config, grid)
    patch = getattr(processor, "encoder_patch_size", None) or processor.patch_size
    step = patch * (getattr(processor, "merge_size", None) or 1)
    whole = [step * max(round(side / step), 1) for side in size]
    # A class's default limits on pixels are no model's own. A budget of patches stands for the size.
    as_it_is = {"do_resize": False}
    if grid == "spatial_shapes" and not hasattr(processor, "encoder_patch_size"):
        as_it_is["max_num_patches"] = math.prod(whole) // patch**2
    elif stored or grid == "spatial_shapes":
        asked = processor(images=[Image.new("RGB", size[::-1])], return_tensors="pt")
        whole = [patch * int(count) for count in asked[_GRIDS[grid][0]][0, -2:]]
    run = functools.partial(processor, return_tensors="pt", **as_it_is)
    return run, run(images=[Image.new("RGB", (whole[1], whole[0]))]), (whole[0], whole[1])


def take_patches(model: Any, name: str, size: Size, gives_tokens: bool) -> Patched:
    """Make a model's `forward` take a batch of patches alone, and supply what depends on the size."""
    encode = model.get_image_features if gives_tokens else model.forward
    grid, (first, *accepted) = str(grid_argument(encode)), inspect.signature(encode).parameters
    try:
        with torch.device("cpu"):
            process, made, size = _processed(name, model.config, grid, size)
    except (ValueError, TypeError, AttributeError, KeyError, RuntimeError, ImportError) as error:
        raise UnsupportedError(
            f"The processor of hf:{name} cannot take this size. {summary(error)}"
        ) from None
    if len(made[_GRIDS[grid][0]]) != 1:
        raise UnsupportedError(f"The processor of hf:{name} cuts an image of this size into tiles.")
    # With a grid in time, the patches of all images are one sequence.
    is_packed = _GRIDS[grid][0] == "image_grid_thw"
    sources = {key: key if key in made else _SYNONYMS.get(key) for key in accepted}
    of_the_size = {
        key: np.asarray(made[source]) for key, source in sources.items() if source in made
    }

    def forward(pixel_values: Tensor) -> Any:
        batch, device = len(pixel_values), pixel_values.device
        keywords = {
            key: torch.from_numpy(one.repeat(batch, 0)).to(device)
            for key, one in of_the_size.items()
        }
        out = encode(
            **{first: pixel_values.flatten(0, 1) if is_packed else pixel_values}, **keywords
        )
        if is_packed and getattr(out, "pooler_output", out) is None:
            out = out.last_hidden_state
        return _as_tokens(out, batch) if gives_tokens or is_packed else out

    def cut(pixels: Pixels) -> Tensor:
        with torch.device("cpu"):
            patches = process(images=[Image.fromarray(pixels)])["pixel_values"]
        return patches if is_packed else patches[0]

    model.forward = forward
    shape = made["pixel_values"].shape
    return Patched(tuple(shape if is_packed else shape[1:]), Patcher(size, cut))
