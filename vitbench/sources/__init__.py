"""A case's name for a model becomes a subject, built for the size asked for."""

from __future__ import annotations

import inspect
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import torch
from torch import nn

from vitbench.schema import names
from vitbench.schema.axes import AXES, DEFAULTS
from vitbench.schema.case import Case
from vitbench.schema.errors import InputError, did_you_mean, summary
from vitbench.sources import inspection, libraries, user_code
from vitbench.sources.subject import Inputs, Subject


@dataclass(frozen=True)
class Source:
    """Files are found relative to `folder`. A model that is `given` takes the name's place."""

    case: Case
    folder: Path = Path()
    given: nn.Module | None = None

    def at(self, size: tuple[int, int]) -> Source:
        return replace(
            self, case=self.case.model_copy(update={"height": size[0], "width": size[1]})
        )

    def check(self) -> Path | None:
        """Raise InputError if the name or arguments are wrong. Gives the file of a user's code."""
        scheme, target = names.split(self.case.model)
        if scheme == "code":
            self._check_keywords(user_code.load(target, self.folder), resolution=None)
            return user_code.file_of(target, self.folder)
        if scheme == "attention":
            from vitbench.sources.operation import AttentionOperation

            self._check_keywords(AttentionOperation, mask=None, length=None)
        elif scheme != "builtin":
            libraries.check(scheme, target)
        elif self.case.args:
            self._check_builtin()
        return None

    def _check_keywords(self, factory: Any, **supplied: object) -> None:
        name, args, signature = self.case.model, self.case.args, inspect.signature(factory)
        accepted = signature.parameters
        if not any(parameter.kind is parameter.VAR_KEYWORD for parameter in accepted.values()):
            for key in args.keys() - accepted.keys():
                hint = did_you_mean(key, accepted) or f" It takes {', '.join(accepted) or 'none'}."
                raise InputError(f"{name} has no argument {key!r}.{hint}")
        try:
            signature.bind(**{k: v for k, v in supplied.items() if k in accepted} | args)
        except TypeError as error:
            raise InputError(f"{name} cannot be called: {error}.") from None

    def _check_builtin(self) -> None:
        from vitbench_models import registry

        name, args = self.case.model, self.case.args
        config = registry.ENTRIES[name].config
        self._check_keywords(registry.model_class(name), resolution=None, **config)
        try:
            size = registry.size_rule(name, **args).nearest(names.native_size(name))[-1]
            with user_code.without_data():
                registry.create(name, size, **args)
        except Exception as error:
            raise InputError(f"{name} cannot take {args}: {summary(error)}") from None

    def _model(self) -> nn.Module:
        # Imported late, since a check takes our models from another commit.
        import vitbench_models

        case, (scheme, target) = self.case, names.split(self.case.model)
        if scheme == "builtin":
            return vitbench_models.create(target, case.size, case.attention or "sdpa", **case.args)
        if scheme == "attention":
            from vitbench.sources.operation import AttentionOperation

            model: nn.Module = AttentionOperation(target, case.height, **case.args)
        elif scheme == "code":
            model = user_code.build(target, self.folder, case.size, case.args)
        else:
            return libraries.build(scheme, target, case.size, case.args, case.attention)
        if case.attention:
            inspection.set_backend(model, case.attention)
        return model

    def _transforms(self) -> list[Any]:
        changed = (
            axis for name, axis in AXES.items() if getattr(self.case, name) != DEFAULTS[name]
        )
        return [names.function(axis.transform) for axis in changed if axis.transform]

    def build(self) -> Subject:
        """With fresh weights. Raises UnsupportedError for a size that the model cannot take."""
        model = self._model() if self.given is None else self.given
        image = (getattr(model, "in_channels", 3) if self.case.family else 3, *self.case.size)
        sample = torch.empty(1, *getattr(model, "vitbench_input_shape", image), device="meta")
        subject = Subject(model, Inputs((sample,), {}))
        for transform in self._transforms():
            subject = transform(subject, self.case)
        return subject

    def build_for_shapes(self) -> Subject:
        """Without data, if its constructor allows and nothing has to transform it."""
        if not self._transforms():
            with suppress(RuntimeError, TypeError), user_code.without_data():
                return self.build()  # torch.linspace(...).item() or .cuda() would raise
        return self.build()
