"""Each model's own preprocessing: as the user says, its weights say, or its library says."""

import json
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from vitbench.schema import names
from vitbench.schema.case import Case
from vitbench.schema.preprocessing import Preprocessing
from vitbench.subject import image_processors
from vitbench.subject.built import Built
from vitbench.subject.inside.inspection import sides
from vitbench_models import registry


def of_timm(config: Mapping[str, Any], size: tuple[int, int], source: str | None) -> Preprocessing:
    """Read timm's config.

    Some weights are tested at a larger size than their own, with another crop.
    """
    at_its_test_size = sides((config.get("test_input_size") or ())[1:]) == size
    crop = (at_its_test_size and config.get("test_crop_pct")) or config.get("crop_pct")
    stated = {key: config.get(key) for key in ("crop_mode", "interpolation", "mean", "std")}
    stated |= {"crop_fraction": crop, "source": source}
    return Preprocessing(**{key: value for key, value in stated.items() if value})


def of_a_builtin(name: str, source: str | None) -> Preprocessing:
    """Return the preprocessing with which a built-in model's published weights were scored."""
    entry = registry.ENTRIES[name]
    stated: dict[str, Any] = {"crop_fraction": entry.crop_fraction, "source": source}
    if entry.mean_and_std:
        mean, std = entry.mean_and_std
        stated |= {"mean": (mean,) * 3, "std": (std,) * 3}
    return Preprocessing(interpolation="bicubic", **stated)


def _beside(weights: Path, size: tuple[int, int]) -> Preprocessing | None:
    """Read the preprocessing that timm or transformers saved next to a model's weights."""
    folder = weights if weights.is_dir() else weights.parent
    with suppress(OSError, ValueError, KeyError, TypeError):
        config = json.loads((folder / "config.json").read_bytes())
        return of_timm(config["pretrained_cfg"], size, "the config.json beside its weights")
    if (folder / "preprocessor_config.json").is_file():
        return image_processors.preprocessing(str(folder))
    return None


def choose(case: Case, built: Built, folder: Path, size: tuple[int, int]) -> Preprocessing:
    from_the_model: Preprocessing | None
    if case.weights in (None, "pretrained"):
        from_the_model = built.preprocessing()
    else:  # nothing says that these weights were trained as the library's own were
        from_the_model = _beside(names.file_of(str(case.weights), folder), size)
        from_the_model = from_the_model or built.preprocessing().model_copy(update={"source": None})
    if not case.preprocess:
        return from_the_model
    # Without a mean and a deviation, the part that matters most is still a guess.
    is_known = from_the_model.source or {"mean", "std"} <= case.preprocess.keys()
    source = (
        " and ".join(filter(None, [from_the_model.source, "`preprocess`"])) if is_known else None
    )
    return Preprocessing.model_validate(
        from_the_model.model_dump() | case.preprocess | {"source": source}
    )
