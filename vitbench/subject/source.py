"""A case's name for a model becomes a subject, built for the size asked for."""

from __future__ import annotations

import copy
import inspect
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

from torch import nn

from vitbench.schema import names
from vitbench.schema.axes import AXES, DEFAULTS
from vitbench.schema.case import Case
from vitbench.schema.errors import InputError, did_you_mean, summary
from vitbench.schema.preprocessing import Preprocessing
from vitbench.subject import datasets, heads, images, preprocessing, samples, seeding
from vitbench.subject.built import Built
from vitbench.subject.inside import holdings, inspection
from vitbench.subject.sources import builtin, captured, in_memory, libraries, onnx_file, user_code
from vitbench.subject.subject import Inputs, Size, Subject
from vitbench_models import UnsupportedError

_LONGEST_MESSAGE = 1200


@dataclass(frozen=True)
class Source:
    """Files are found relative to `folder`. A model that is `given` takes the name's place."""

    case: Case
    folder: Path = Path()
    given: nn.Module | None = None
    #: A caller's own tensors, in place of noise.
    examples: Inputs | None = None

    @property
    def is_from_a_library(self) -> bool:
        return names.split(self.case.model)[0] in libraries.PACKAGES

    @property
    def is_plainly_ours(self) -> bool:
        """Tell whether this is a built-in model with no weights loaded, and nothing done to it."""
        return bool(self.case.family) and not (
            self.given or self.case.weights or self._transforms()
        )

    def at(self, size: tuple[int, int]) -> Source:
        return replace(
            self, case=self.case.model_copy(update={"height": size[0], "width": size[1]})
        )

    def check(self) -> Path | None:
        """Raise InputError if the name, arguments or data are wrong. Return the model's file."""
        (scheme, target), file = names.split(self.case.model), None
        if scheme == "code":
            self._check_keywords(user_code.load(target, self.folder), resolution=None)
            file = user_code.file_of(target, self.folder)
        elif scheme == "memory":
            self._check_keywords(in_memory.load(target), resolution=None)
        elif scheme == "file":
            self._check_keywords(lambda: None)
            captured.check(file := names.file_of(target, self.folder))
            with suppress(UnsupportedError):
                self._loaded()
        elif scheme == "attention":
            from vitbench.subject.sources.operation import AttentionOperation

            self._check_keywords(AttentionOperation, mask=None, length=None)
        elif scheme != "builtin":
            libraries.named(scheme).check(target)
        elif self.case.args:
            self._check_builtin()
        self._check_data()
        return file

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

    def _check_data(self) -> None:
        case = self.case
        self._real_images()
        if case.weights == "pretrained" and not (self.is_from_a_library or case.family):
            raise InputError(
                f"{case.model} has no pretrained weights: only built-in, timm:, torchvision: and "
                "hf: models do. Give a file as `weights`."
            )
        if case.weights:
            # A size that it cannot take is a row, not bad input.
            with seeding.restored(), suppress(UnsupportedError, AssertionError):
                self.build()

    def native_size(self) -> Size | None:
        """Return the size in the model's own config, if it has one."""
        scheme, target = names.split(self.case.model)
        if scheme in libraries.PACKAGES:
            return libraries.named(scheme).native_size(target, self.case)
        if scheme == "builtin":
            return names.native_size(target)
        with seeding.restored():
            subject = self.at(names.USUAL_SIZE).build_for_shapes()
        return subject.native_size or (None if subject.size == names.USUAL_SIZE else subject.size)

    def _loaded(self) -> Built:
        case, (scheme, target) = self.case, names.split(self.case.model)
        if self.given is not None:
            is_changed = case.head or case.checkpointing or case.train_only
            return self._of_the_user(copy.deepcopy(self.given) if is_changed else self.given)
        factory = user_code.load(target, self.folder) if scheme == "code" else None
        factory = in_memory.load(target) if scheme == "memory" else factory
        seeding.seed()  # after any import, which draws only in the first build of a process
        if scheme in libraries.PACKAGES:
            return libraries.named(scheme).build(target, case)
        if scheme == "builtin":
            return builtin.build(target, case)
        if names.is_onnx(case.model):
            if case.mode == "train" or case.fuse or case.weights or case.head:
                raise UnsupportedError(
                    "An .onnx file cannot be trained, fused, or given weights or a head."
                )
            return onnx_file.load(names.file_of(target, self.folder), case.size, bool(case.inputs))
        if scheme == "file":
            return captured.load(names.file_of(target, self.folder), case.size)
        if factory:
            model = user_code.build(target, factory, case.size, case.args)
        else:
            from vitbench.subject.sources.operation import AttentionOperation

            model = AttentionOperation(target, case.height, **case.args)
        if case.attention:
            inspection.set_backend(model, case.attention)
        return self._of_the_user(model)

    def _of_the_user(self, model: nn.Module) -> Built:
        """Describe a user's model. One that their code took from timm still has its config."""
        built = Built(model, native_size=inspection.configured_size(model))
        if isinstance(config := getattr(model, "pretrained_cfg", None), dict):
            how = partial(preprocessing.of_timm, config, self.case.size, "its pretrained_cfg")
            return built._replace(preprocessing=how)
        return built

    def _fetched(self) -> Built:
        try:
            return self._loaded()
        except OSError as error:
            if self.case.weights != "pretrained":
                raise
            raise InputError(
                f"Cannot fetch the weights of {self.case.model}. {summary(error)}"
            ) from None

    def _load_weights(self, model: nn.Module, file: Path) -> str:
        """Load weights, and say which they are."""
        # Imported late, since a check takes our models from another commit.
        from vitbench_models import checkpoints

        try:
            part = checkpoints.load(model, libraries.as_saved_by_its_library(model, file))
        except OSError as error:
            raise InputError(f"weights: cannot read {file}: {error.strerror or error}.") from None
        except ValueError as error:
            raise InputError(f"weights: {str(error)[:_LONGEST_MESSAGE]}") from None
        return f"{part} of {file.name}" if part else file.name

    def _transforms(self) -> list[Any]:
        changed = (
            axis for name, axis in AXES.items() if getattr(self.case, name) != DEFAULTS[name]
        )
        return [axis for axis in changed if axis.transform]

    def build(self) -> Subject:
        """Build the subject, seeded, so that it is the same every time.

        A size that it cannot take raises UnsupportedError.
        """
        case, built = self.case, self._fetched()
        if case.mode == "train" and holdings.is_fixed_graph(built.model):
            raise UnsupportedError(
                "An exported or frozen model keeps the mode that it was saved in."
            )
        sample = self.examples or samples.choose(case, built)
        size = built.patcher.size if built.patcher else samples.size_of(sample, case)
        subject = Subject(
            built.model,
            sample,
            training=case.mode == "train",
            size=size,
            native_size=built.native_size,
            images=self._images(built, sample, size or case.size),
            patcher=built.patcher,
            classes=built.classes,
            built={"weights": built.weights} if built.weights else {},
            notes=built.notes,
            random_weights=not case.weights and (self.is_from_a_library or bool(case.family)),
            differentiates_inputs=case.kind == "attention",
        )
        subject = self._with_head(subject) if case.head else self._with_weights(subject)
        for axis in self._transforms():
            subject = names.function(axis.transform)(subject, case)
        return subject

    def _with_weights(self, subject: Subject) -> Subject:
        if self.case.weights in (None, "pretrained"):
            return subject
        subject.materialise()
        taken = self._load_weights(
            subject.model, names.file_of(str(self.case.weights), self.folder)
        )
        return replace(subject, built={"weights": taken})

    def _with_head(self, subject: Subject) -> Subject:
        """Add the head.

        A file of weights may be the classifier's, or that of backbone and head together.
        """
        misfit = None
        try:
            subject = self._with_weights(subject)
        except InputError as error:
            misfit = error
        alone = {key: f"{words}, in the backbone alone" for key, words in subject.built.items()}
        subject = heads.attached(replace(subject, built=alone), self.case)
        with suppress(InputError):
            return self._with_weights(subject)
        if misfit:
            raise misfit
        return subject

    def _real_images(self) -> tuple[bytes, ...]:
        if self.case.images:
            return images.of_a_folder(names.file_of(self.case.images, self.folder))
        if self.case.dataset:
            return images.of_a_dataset(datasets.listing(self.case.dataset, self.folder))
        return ()

    def _images(self, built: Built, sample: Inputs, size: Size) -> images.Images | None:
        if not (contents := self._real_images()):
            return None
        how = preprocessing.choose(self.case, built, self.folder, size)
        if built.patcher:
            return images.ImagesAsPatches(contents, size, how, built.patcher)
        made = images.Images(contents, size, how)
        if not any(map(made.fits, sample.tensors())):
            raise UnsupportedError(
                "Real images need an input with 1 or 3 channels, a height and a width."
            )
        return made

    def own_preprocessing(self, size: Size) -> Preprocessing:
        """Return the model's preprocessing, even for a case that has no real images."""
        return preprocessing.choose(self.case, self._fetched(), self.folder, size)

    def build_for_shapes(self) -> Subject:
        """Build the subject without data, if its constructor allows and nothing needs its weights."""
        has_values = self.case.weights or names.split(self.case.model)[0] == "file"
        if not (has_values or any(axis.needs_weights for axis in self._transforms())):
            # Reading a value, moving to a GPU or quantising would each raise in its own way.
            with suppress(Exception), user_code.without_data():
                return self.build()
        return self.build()
