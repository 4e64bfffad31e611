"""Models from timm, torchvision and transformers. Without `weights`, at most a config is fetched."""

import importlib
import logging
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, Protocol

import torch

from vitbench.schema.case import Case
from vitbench.schema.errors import missing_extra
from vitbench.subject.built import Built
from vitbench.subject.subject import Size

#: By the prefix of a name: the package, and our extra that installs it.
PACKAGES = {
    "timm": ("timm", "timm"),
    "torchvision": ("torchvision", "timm"),
    "hf": ("transformers", "hf"),
}

# transformers imports torchao wherever it is installed, and torch then warns of torchao's own code.
logging.getLogger("torch.utils._pytree").addFilter(
    lambda record: "is an Enum subclass" not in record.getMessage()
)


class Library(Protocol):
    def names(self) -> list[str]:
        """List the library's models, for wildcards."""

    def check(self, name: str) -> None:
        """Raise InputError if there is no such model."""

    def native_size(self, name: str, case: Case) -> Size | None: ...

    def build(self, name: str, case: Case) -> Built: ...

    def lines(self, name: str, case: Case) -> list[str]:
        """Return the library's import, and then Python that does what `build` does, as `model`."""


def named(scheme: str) -> Library:
    package, extra = PACKAGES[scheme]
    with torch.device("cpu"):  # module-level tensors outlive any data-less build
        try:
            importlib.import_module(package)
        except ImportError:
            raise missing_extra(package, extra) from None
        return importlib.import_module(f"{__name__}.{package}")


class GivesMaps(Protocol):
    def with_feature_maps(self, model: Any, images: torch.Tensor) -> torch.nn.Module:
        """Return a network with these weights that has `feature_maps`.

        It may be `model`, changed.
        """


def of_model(model: torch.nn.Module) -> GivesMaps | None:
    """Return the library that can take feature maps from a model, whoever built it."""
    packages = {kind.__module__.partition(".")[0] for kind in type(model).__mro__}
    package = next((name for name in ("timm", "transformers") if name in packages), None)
    return importlib.import_module(f"{__name__}.{package}") if package else None


@contextmanager
def _without_progress_bars() -> Iterator[None]:
    bars = importlib.import_module("transformers.utils.logging")
    were_shown = bars.is_progress_bar_enabled()
    bars.disable_progress_bar()
    try:
        yield
    finally:
        if were_shown:
            bars.enable_progress_bar()


def as_saved_by_its_library(model: torch.nn.Module, file: Path) -> Any:
    """Return weights under their modules' names.

    transformers saves them under others, and alone can undo that.
    """
    if not (
        hasattr(model, "save_pretrained") and type(model).__module__.startswith("transformers.")
    ):
        return file
    from vitbench_models import checkpoints

    state, place = checkpoints.unwrapped(checkpoints.read(file))
    if state.keys() >= (model_keys := model.state_dict().keys()):
        return file
    # Our own loader says what does not fit.
    with _without_progress_bars(), suppress(RuntimeError, ValueError):
        kind: Any = type(model)
        loaded, faults = kind.from_pretrained(
            None, config=model.config, state_dict=state, output_loading_info=True
        )
        if not any(faults.values()):
            renamed = {k: v for k, v in loaded.state_dict().items() if k in model_keys}
            return {".".join(place): renamed} if place else renamed
    return file
