"""`timm:NAME`, `timm:NAME.TAG` and `timm:hf-hub:OWNER/NAME`."""

import functools
from typing import Any

import timm
import torch
from torch import Tensor, nn

from vitbench.schema.case import Case
from vitbench.schema.errors import InputError, did_you_mean, summary
from vitbench.subject import preprocessing
from vitbench.subject.built import Built, four_levels, one_of
from vitbench.subject.inside.inspection import sides
from vitbench.subject.subject import Inputs, Size
from vitbench_models import UnsupportedError

_ON_THE_HUB = ("hf-hub:", "hf_hub:")
_FEWEST_OF_A_LARGER = 10_000


def names() -> list[str]:
    return timm.list_models()


def sides_by_name() -> dict[str, list[int]]:
    """Return the heights at which each model was trained and tested, as far as its config says."""
    configs = {name: timm.get_pretrained_cfg(name) for name in names()}
    return {
        name: [size[1] for size in (config.input_size, config.test_input_size) if size]
        if config
        else []
        for name, config in configs.items()
    }


@functools.cache
def _config(name: str) -> dict[str, Any]:
    if name.startswith(_ON_THE_HUB):
        try:
            return timm.models.load_model_config_from_hf(name.partition(":")[2])[0]
        except (OSError, ValueError, KeyError, RuntimeError) as error:
            raise InputError(f"Cannot read the config of timm:{name}. {summary(error)}") from None
    stem, _, tag = name.partition(".")
    if stem not in names():
        raise InputError(f"timm has no model {name!r}.{did_you_mean(stem, names())}")
    try:
        config = timm.get_pretrained_cfg(name)
    except RuntimeError:
        tagged = timm.list_models(f"{stem}.*", include_tags=True)
        hint = did_you_mean(name, tagged) or f" It has {', '.join(tagged) or 'none'}."
        raise InputError(f"timm's {stem} has no tag {tag!r}.{hint}") from None
    return config.to_dict() if config else {}


def check(name: str) -> None:
    _config(name)


def native_size(name: str, case: Case) -> Size | None:
    return sides(_config(name).get("input_size", ())[1:])


def _classes(config: dict[str, Any]) -> list[str]:
    """Return a model's own class names, or those of the larger ImageNet that has as many classes."""
    if names := config.get("label_names"):
        return [names[key] for key in sorted(names, key=int)] if isinstance(names, dict) else names
    subset = config.get("num_classes", 0) > _FEWEST_OF_A_LARGER and timm.data.infer_imagenet_subset(
        config
    )
    return timm.data.ImageNetInfo(subset).label_names() if subset else []


def _is_published(name: str) -> bool:
    return any(_config(name).get(key) for key in ("url", "file", "hf_hub_id"))


def state_of(name: str) -> dict[str, Any]:
    """Fetch published weights, through timm's own cache."""
    return timm.create_model(name, pretrained=True).state_dict()


def _created(name: str, case: Case) -> tuple[Any, dict[str, Any]]:
    """Return the model, and the keywords that it took."""
    keywords = {"pretrained": case.weights == "pretrained", **case.args}
    sized = {"img_size": case.height if case.height == case.width else case.size, **keywords}
    try:
        return timm.create_model(name, **sized), sized
    except TypeError as error:
        if "img_size" not in str(error):
            raise
        return timm.create_model(name, **keywords), keywords  # convolutional models take any size


def lines(name: str, case: Case) -> list[str]:
    return ["import timm", f"model = timm.create_model({name!r}, **{_created(name, case)[1]})"]


def build(name: str, case: Case) -> Built:
    if case.weights == "pretrained" and not (name.startswith(_ON_THE_HUB) or _is_published(name)):
        raise InputError(f"timm publishes no weights for {name}. Give a file as `weights`.")
    model, keywords = _created(name, case)
    if case.head and not hasattr(model, "forward_intermediates"):
        try:
            model = timm.create_model(name, **keywords | {"features_only": True})
        except (RuntimeError, AssertionError, AttributeError) as error:
            raise UnsupportedError(
                f"timm takes no feature maps from {name}. {summary(error)}"
            ) from None
    switchable = [module for module in model.modules() if hasattr(module, "fused_attn")]
    if case.attention in ("sdpa", "math") and switchable:
        for module in switchable:
            module.fused_attn = case.attention == "sdpa"
        model.vitbench_attention = case.attention
    config = _config(name)
    channels = case.args.get("in_chans", config.get("input_size", [3])[0])
    sample = Inputs((one_of(channels, *case.size),), {})
    weights = None
    if case.weights == "pretrained":
        weights = (
            f"timm:{name.partition('.')[0]}.{config['tag']}"
            if config.get("tag")
            else f"timm:{name}"
        )
    how = functools.partial(preprocessing.of_timm, config, case.size, "timm" if config else None)
    return Built(model, sample, native_size(name, case), how, _classes(config), weights)


def _intermediates(model: Any, indices: list[int] | None, images: Tensor) -> list[Tensor]:
    return model.forward_intermediates(images, indices=indices, intermediates_only=True)


def _features(model: Any, images: Tensor) -> list[Tensor]:
    maps = model(images)
    return [maps[index] for index in four_levels([x.shape[2:] for x in maps])]


def with_feature_maps(model: Any, images: Tensor) -> nn.Module:
    if hasattr(model, "forward_intermediates"):
        training = model.training
        with torch.no_grad():
            sizes = [x.shape[2:] for x in _intermediates(model.eval(), None, images)]
        model.feature_maps = functools.partial(_intermediates, model, four_levels(sizes))
        return model.train(training)
    if not isinstance(getattr(model, "feature_info", None), timm.models.FeatureInfo):
        raise UnsupportedError(
            f"timm takes feature maps from {type(model).__name__} only with features_only."
        )
    model.feature_maps = functools.partial(_features, model)
    return model
