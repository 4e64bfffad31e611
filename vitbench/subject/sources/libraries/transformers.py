"""`hf:NAME`: the class that the config's `architectures` names, on the inputs that it describes."""

import copy
import functools
import inspect
from pathlib import Path
from typing import Any

import transformers
from torch import Tensor, nn

from vitbench.schema.case import Case
from vitbench.schema.errors import InputError, did_you_mean, summary
from vitbench.subject import image_processors
from vitbench.subject.built import Built, four_levels, one_of
from vitbench.subject.inside.inspection import sides
from vitbench.subject.sources.libraries import vision_towers
from vitbench.subject.subject import Inputs, Size
from vitbench_models import UnsupportedError

_BACKENDS = {"math": "eager", "sdpa": "sdpa", "flex": "flex_attention"}
_ONLY_DEFAULTS = "it has transformers' default settings, which need not be any published model's"
_IMAGE_KEYWORDS = ("pixel_values", "pixel_values_videos")


def names() -> list[str]:
    raise InputError("A wildcard cannot search the Hugging Face hub. Name each hf: model.")


def _is_a_model_type(name: str) -> bool:
    return name in transformers.CONFIG_MAPPING and not Path(name).exists()


@functools.cache
def _stored(name: str) -> Any:
    if _is_a_model_type(name):
        return transformers.CONFIG_MAPPING[name]()
    try:
        return transformers.AutoConfig.from_pretrained(name, trust_remote_code=False)
    except (OSError, ValueError) as error:
        raise InputError(f"Cannot read the config of hf:{name}. {summary(error)}") from None


def check(name: str) -> None:
    _class(name, _stored(name))


def _config(name: str, case: Case) -> Any:
    stored = _stored(name)
    for key in case.args:
        if not hasattr(stored, key):
            raise InputError(f"hf:{name} has no setting {key!r}.{did_you_mean(key, vars(stored))}")
    settings = stored.to_dict()
    for key, value in case.args.items():
        is_a_part = isinstance(getattr(stored, key), transformers.PretrainedConfig)
        settings[key] = settings[key] | value if is_a_part and isinstance(value, dict) else value
    if settings.get("use_pretrained_backbone"):
        settings["use_pretrained_backbone"] = False  # it would be a download
    backend = {"attn_implementation": _BACKENDS[case.attention]} if case.attention else {}
    # As a keyword, since transformers 4 lets a stored value win over one in the dictionary.
    return type(stored).from_dict(settings, **backend)


def _class(name: str, config: Any) -> Any:
    if not config.architectures:
        return transformers.MODEL_MAPPING[type(config)]
    if (kind := getattr(transformers, config.architectures[0], None)) is None:
        raise InputError(
            f"hf:{name} is a {config.architectures[0]}, which this transformers does not have. "
            "Build it in a function of your own, and name that as file.py:function."
        )
    return kind


def _setting(config: Any, *keys: str) -> Any:
    """Read a setting from the config, or from that of its image encoder."""
    parts = [getattr(config, key, None) for key in ("vision_config", "backbone_config", "encoder")]
    values = (getattr(part, key, None) for part in (config, *parts) for key in keys)
    return next(filter(None, values), None)


def native_size(name: str, case: Case) -> Size | None:
    return sides(_setting(_config(name, case), "image_size", "crop_size"))


def _keep_the_image_tower(model: Any) -> None:
    model.forward = model.get_image_features
    parts = [*model.named_children(), *model.named_parameters(recurse=False)]
    for key in (key for key, _ in parts if key.startswith(("text", "logit_", "temperature"))):
        setattr(model, key, None)


def _interpolate_positions(
    model: Any, args: tuple[Tensor, ...], kwargs: dict[str, Any]
) -> tuple[tuple[Tensor, ...], dict[str, Any]]:
    return args, {**kwargs, "interpolate_pos_encoding": True}


def _sample(name: str, model: Any, case: Case) -> Inputs | None:
    accepted = inspect.signature(model.forward).parameters
    keyword = next((key for key in _IMAGE_KEYWORDS if key in accepted), None)
    if keyword is None and case.inputs is None:
        raise UnsupportedError(f"hf:{name} takes no image. Say what it takes with `inputs`.")
    frames = _setting(model.config, "num_frames", "frames_per_clip")
    shape = *([frames] if frames else []), _setting(model.config, "num_channels") or 3, *case.size
    return Inputs((), {keyword: one_of(*shape)}) if keyword else None


def _is_a_tower(config: Any, case: Case) -> bool:
    return case.inputs is None and vision_towers.writes_text(config)


def lines(name: str, case: Case) -> list[str]:
    kind = _class(name, _config(name, case))
    takes_a_grid = vision_towers.grid_argument(kind.forward) and case.inputs is None
    if takes_a_grid or _is_a_tower(_config(name, case), case) or _is_a_model_type(name):
        raise UnsupportedError(f"No code can be written that builds hf:{name} as it was measured.")
    arguments = repr(str(Path(name).resolve()) if Path(name).exists() else name)
    arguments += f", **{case.args}" if case.args else ""
    config = f"transformers.AutoConfig.from_pretrained({arguments})"
    made = f".from_pretrained({arguments})" if case.weights == "pretrained" else f"({config})"
    code = ["import transformers", f"model = transformers.{kind.__name__}{made}"]
    if (
        hasattr(kind, "get_image_features")
        and hasattr(kind, "get_text_features")
        and not case.inputs
    ):
        code.append("model.forward = model.get_image_features")
    accepted = inspect.signature(kind.forward).parameters
    if "interpolate_pos_encoding" in accepted and case.size != native_size(name, case):
        code += [
            "import functools",
            "model.forward = functools.partial(model.forward, interpolate_pos_encoding=True)",
        ]
    return code


def build(name: str, case: Case) -> Built:
    config = _config(name, case)
    kind, notes = _class(name, config), []
    loads, is_a_tower = case.weights == "pretrained", _is_a_tower(config, case)
    try:
        if is_a_tower:
            model = vision_towers.tower(name, config, loads).float()
        else:
            model = (kind.from_pretrained(name, config=config) if loads else kind(config)).float()
    except ValueError as error:
        if not case.attention:
            raise
        raise UnsupportedError(f"hf:{name} cannot use {case.attention}. {summary(error)}") from None
    towers = hasattr(model, "get_image_features") and hasattr(model, "get_text_features")
    if (towers or is_a_tower) and case.inputs is None:
        _keep_the_image_tower(model)
        notes.append("the image tower alone")
    patched = None
    if case.inputs is None and vision_towers.grid_argument(model.forward):
        patched = vision_towers.take_patches(model, name, case.size, gives_tokens=is_a_tower)
    elif is_a_tower:
        vision_towers.give_image_tokens(model, name)
    native, accepted = native_size(name, case), inspect.signature(model.forward).parameters
    if "interpolate_pos_encoding" in accepted and case.size != native:
        model.register_forward_pre_hook(_interpolate_positions, with_kwargs=True)
        if any("position_embedding" in key for key, _ in model.named_parameters()):
            notes.append("position table interpolated on every call")
    model.vitbench_attention, model.vitbench_note = case.attention, "; ".join(notes)
    labels = [label for _, label in sorted((getattr(config, "id2label", None) or {}).items())]
    built = Built(
        model,
        _sample(name, model, case),
        native,
        functools.partial(image_processors.preprocessing, name),
        classes=() if labels[:1] == ["LABEL_0"] else labels,
        weights=f"hf:{name}" if loads else None,
        notes=(_ONLY_DEFAULTS,) if _is_a_model_type(name) and not case.args else (),
    )
    if patched is None:
        return built
    sample = Inputs((), {"pixel_values": one_of(*patched.shape)})
    return built._replace(
        sample=sample, patcher=patched.patcher, preprocessing=lambda: patched.preprocessing
    )


def _of_a_backbone(network: Any, images: Tensor) -> list[Tensor]:
    return list(network(images).feature_maps)


def _hidden_maps(network: Any, keywords: dict[str, Any], images: Tensor) -> list[Tensor]:
    states = network(images, output_hidden_states=True, **keywords).hidden_states
    if states[0].ndim == 3:
        from vitbench_models.layers import as_map

        patch = sides(getattr(network.config, "patch_size", None))
        if patch is None or states[0].shape != states[-1].shape:
            raise UnsupportedError(
                f"transformers takes no feature maps from {type(network).__name__}."
            )
        grid = images.shape[2] // patch[0], images.shape[3] // patch[1]
        states = [as_map(x, grid) for x in states[1:]]  # the first is the embedding
    return [states[index] for index in four_levels([x.shape[2:] for x in states])]


def _as_a_backbone(base: Any) -> nn.Module:
    config = copy.deepcopy(base.config)
    stages = config.stage_names[1:]  # the first is the stem
    has_one_scale = not (hasattr(config, "depths") or hasattr(config, "hidden_sizes"))
    chosen = four_levels([0 if has_one_scale else stage for stage in stages])
    config.out_features = [stages[index] for index in dict.fromkeys(chosen)]
    network = transformers.AutoBackbone.from_config(config)
    state, network_state = base.state_dict(), network.state_dict()
    prefix = "" if network_state.keys() & state.keys() else f"{base.base_model_prefix}."
    taken = {prefix + key: value for key, value in state.items() if prefix + key in network_state}
    # Only its norms may be new.
    if any(network_state[key].ndim > 1 for key in network_state.keys() - taken.keys()):
        raise UnsupportedError(
            f"{type(network).__name__} does not take {type(base).__name__}'s weights."
        )
    network.load_state_dict(taken, strict=False)
    return network


def with_feature_maps(model: Any, images: Tensor) -> nn.Module:
    """Give a model feature maps, through its backbone class or else from its hidden states."""
    base = model.base_model
    if type(model).__name__.endswith("Backbone"):
        network = model
    elif type(base.config) in transformers.MODEL_FOR_BACKBONE_MAPPING:
        network = _as_a_backbone(base)
    else:
        if getattr(base, "pooler", None) is not None:
            base.pooler = None
        interpolates = "interpolate_pos_encoding" in inspect.signature(base.forward).parameters
        keywords = {"interpolate_pos_encoding": True} if interpolates else {}
        base.feature_maps = functools.partial(_hidden_maps, base, keywords)
        return base
    network.feature_maps = functools.partial(_of_a_backbone, network)
    return network
