"""Models from timm, torchvision and transformers. Without `weights`, at most a config is fetched."""

import importlib
from typing import Protocol

import torch

from vitbench.schema.case import Case
from vitbench.schema.errors import missing_extra
from vitbench.sources.built import Built
from vitbench.sources.subject import Size

#: By the prefix of a name: the package, and our extra that installs it.
PACKAGES = {
    "timm": ("timm", "timm"),
    "torchvision": ("torchvision", "timm"),
    "hf": ("transformers", "hf"),
}


class Library(Protocol):
    def names(self) -> list[str]:
        """For wildcards."""

    def check(self, name: str) -> None:
        """Raise InputError if there is no such model."""

    def native_size(self, name: str, case: Case) -> Size | None: ...

    def build(self, name: str, case: Case) -> Built: ...


def named(scheme: str) -> Library:
    package, extra = PACKAGES[scheme]
    with torch.device("cpu"):  # module-level tensors outlive any data-less build
        try:
            importlib.import_module(package)
        except ImportError:
            raise missing_extra(package, extra) from None
        return importlib.import_module(f"{__name__}.{package}")
