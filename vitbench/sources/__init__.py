"""A model's name becomes an nn.Module, built for the size asked for."""

from __future__ import annotations

import inspect
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from torch import nn

from vitbench.schema import names
from vitbench.schema.errors import InputError, did_you_mean, summary
from vitbench.sources import libraries, user_code


@dataclass(frozen=True)
class Source:
    """A canonical name with its arguments. Files are found relative to `folder`."""

    name: str
    args: Mapping[str, Any] = field(default_factory=dict)
    attention: str | None = None
    folder: Path = Path()

    def check(self) -> Path | None:
        """Raise InputError if the name or arguments are wrong. Gives the file of a user's code."""
        scheme, target = names.split(self.name)
        if scheme == "code":
            factory = user_code.load(target, self.folder)
            self._check_keywords(factory, resolution=None)
            return user_code.file_of(target, self.folder)
        if scheme == "builtin":
            self._check_builtin()
        elif scheme == "attention":
            from vitbench.sources.operation import AttentionOperation

            self._check_keywords(AttentionOperation, mask=None, length=None)
        else:
            libraries.check(scheme, target)
        return None

    def _check_keywords(self, factory: Any, **supplied: object) -> None:
        signature = inspect.signature(factory)
        accepted = signature.parameters
        if not any(parameter.kind is parameter.VAR_KEYWORD for parameter in accepted.values()):
            for key in self.args.keys() - accepted.keys():
                hint = did_you_mean(key, accepted) or f" It takes {', '.join(accepted) or 'none'}."
                raise InputError(f"{self.name} has no argument {key!r}.{hint}")
        try:
            signature.bind(**{k: v for k, v in supplied.items() if k in accepted} | dict(self.args))
        except TypeError as error:
            raise InputError(f"{self.name} cannot be called: {error}.") from None

    def _check_builtin(self) -> None:
        from vitbench_models import registry
        from vitbench_models.deit import DistilledDeiT
        from vitbench_models.vit import ViT

        if not self.args:
            return
        kind = registry.model_class(self.name)
        config = registry.ENTRIES[self.name].config
        self._check_keywords(ViT if kind is DistilledDeiT else kind, resolution=None, **config)
        try:
            rule = registry.size_rule(self.name, **self.args)
            with user_code.without_data():
                self.build(rule.nearest(names.native_size(self.name))[-1])
        except Exception as error:
            raise InputError(
                f"{self.name} cannot take {dict(self.args)}: {summary(error)}"
            ) from None

    def build(self, size: tuple[int, int]) -> nn.Module:
        """A model with fresh weights. Raises UnsupportedError for a size that it cannot take."""
        import vitbench_models
        from vitbench_models.attention import set_backend

        scheme, target = names.split(self.name)
        if scheme == "builtin":
            return vitbench_models.create(target, size, self.attention or "sdpa", **self.args)
        if scheme == "attention":
            from vitbench.sources.operation import AttentionOperation

            model: nn.Module = AttentionOperation(target, size[0], **self.args)
        elif scheme == "code":
            model = user_code.build(target, self.folder, size, self.args)
        else:
            return libraries.build(scheme, target, size, self.args, self.attention)
        if self.attention:
            set_backend(model, self.attention)
        return model

    def build_for_shapes(self, size: tuple[int, int]) -> nn.Module:
        """Without data if its constructor allows, else for real on the CPU."""
        try:
            with user_code.without_data():
                return self.build(size)
        except (RuntimeError, TypeError):  # such as torch.linspace(...).item(), or .cuda()
            return self.build(size).cpu()


def input_shape(model: nn.Module, size: tuple[int, int]) -> tuple[int, ...]:
    """One sample: an RGB image, unless the model states its own `vitbench_input_shape`."""
    return getattr(model, "vitbench_input_shape", (3, *size))
