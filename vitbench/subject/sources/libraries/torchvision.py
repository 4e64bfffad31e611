"""`torchvision:NAME`: classifiers, detectors, segmenters, video and optical flow."""

import functools
import inspect
from typing import Any

import torch
from torchvision import models

from vitbench.schema.case import Case
from vitbench.schema.errors import InputError, did_you_mean
from vitbench.schema.preprocessing import NUDGE, Preprocessing
from vitbench.subject.built import Built, one_of
from vitbench.subject.inside.inspection import sides
from vitbench.subject.subject import Inputs, Size
from vitbench_models import UnsupportedError

_FRAMES = 16
# A detector's weights name no crop. These are the sizes that it resizes to.
_FIXED_SIZES = {"ssd300": (300, 300), "320": (320, 320)}
_DETECTOR_SIZE = (800, 800)


def names() -> list[str]:
    return models.list_models()


def check(name: str) -> None:
    if name not in names():
        raise InputError(f"torchvision has no model {name!r}.{did_you_mean(name, names())}")


def _task(name: str) -> str:
    return models.get_model_builder(name).__module__.split(".")[2]


def _steps(name: str) -> dict[str, Any]:
    weights = getattr(models.get_model_weights(name), "DEFAULT", None)
    return vars(weights.transforms()) if weights else {}


def native_size(name: str, case: Case) -> Size | None:
    if _task(name) == "detection":
        return next((size for key, size in _FIXED_SIZES.items() if key in name), _DETECTOR_SIZE)
    steps = _steps(name)
    return sides(steps.get("crop_size") or steps.get("resize_size"))


def _preprocessing(name: str) -> Preprocessing:
    """Return a model's preprocessing. Detectors normalise inside, and only classifiers crop."""
    steps = _steps(name)
    by_task = {"detection": ((0,) * 3, (1,) * 3), "optical_flow": ((0.5,) * 3, (0.5,) * 3)}
    if not (
        statistics := by_task.get(_task(name))
        or ("mean" in steps and (steps["mean"], steps["std"]))
    ):
        return Preprocessing()
    crop, resized = (sides(steps.get(key)) for key in ("crop_size", "resize_size"))
    return Preprocessing(
        crop_fraction=crop[0] / (resized[0] + NUDGE) if crop and resized else 1,
        crop_mode="center" if crop else "squash",
        interpolation=getattr(steps.get("interpolation"), "value", "bilinear"),
        mean=statistics[0],
        std=statistics[1],
        source="torchvision",
    )


def _keywords(name: str, case: Case) -> dict[str, Any]:
    pretrained, size = case.weights == "pretrained", case.size
    keywords: dict[str, Any] = {"weights": "DEFAULT" if pretrained else None}
    builder = models.get_model_builder(name)
    if "weights_backbone" in inspect.signature(builder).parameters:
        keywords["weights_backbone"] = None  # its default is a download
    if name.startswith("vit_"):
        if size[0] != size[1]:
            raise UnsupportedError(f"torchvision:{name} takes square images only.")
        keywords["image_size"] = size[0]
    elif name.startswith("maxvit"):
        keywords["input_size"] = size
    elif name.endswith(("googlenet", "inception_v3")) and not pretrained:
        keywords["init_weights"] = True  # the default, which warns unless it is stated
    return keywords | case.args


def lines(name: str, case: Case) -> list[str]:
    return [
        "import torchvision",
        f"model = torchvision.models.get_model({name!r}, **{_keywords(name, case)})",
    ]


def _unlike_the_published(name: str, model: torch.nn.Module) -> tuple[str, ...]:
    """Note a difference from the published parameters.

    torchvision publishes figures for the form in which it loads weights, and builds another
    without.
    """
    weights = getattr(models.get_model_weights(name), "DEFAULT", None)
    published = weights and weights.meta.get("num_params")
    if not published or published == sum(parameter.numel() for parameter in model.parameters()):
        return ()
    why = ""
    if getattr(model, "aux_classifier", ...) is None:
        why = ", and its MACs, with an auxiliary head. `args: {aux_loss: true}` adds that"
    elif getattr(model, "aux_logits", False):
        why = ", without the auxiliary heads. `args: {aux_logits: false}` leaves those out"
    elif _task(name) == "detection":
        why = ", with the batch norms of its backbone frozen"
    return (f"torchvision publishes {published:,} parameters{why}",)


def build(name: str, case: Case) -> Built:
    pretrained, task, size = case.weights == "pretrained", _task(name), case.size
    model = models.get_model(name, **_keywords(name, case))
    if hasattr(model, "rpn") and case.weights is None:
        # Random offsets push most proposals off the image, where a trained model fills its quota.
        torch.nn.init.zeros_(model.rpn.head.bbox_pred.weight)
    image = one_of(3, _FRAMES, *size) if task == "video" else one_of(3, *size)
    sample = Inputs((image, one_of(3, *size)) if task == "optical_flow" else (image,), {})
    weights = models.get_model_weights(name).DEFAULT if pretrained else None
    how = functools.partial(_preprocessing, name)
    built = Built(model, sample, native_size(name, case), how)
    notes = () if case.args else _unlike_the_published(name, model)
    return built._replace(weights=weights and f"torchvision:{weights}", notes=notes)
