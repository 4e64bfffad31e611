"""A model with its inputs: the one thing that is counted, timed, profiled and exported."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from vitbench.schema.case import Case
from vitbench.subject import training
from vitbench.subject.images import Images, Patcher
from vitbench.subject.inside import holdings, private
from vitbench.subject.inside.tensors import tensors_in
from vitbench_models import UnsupportedError

Size = tuple[int, int]
Step = Callable[[], Any]
HALF = {"fp16": torch.float16, "bf16": torch.bfloat16}
_NOISE_TO_CALIBRATE, _RENEWED_VALUES = 8, 16
# Its own, so that seeding the others does not repeat its values.
_RENEWING = np.random.default_rng(0)
_CHANNELS_LAST = {4: torch.channels_last, 5: torch.channels_last_3d}


class Inputs(NamedTuple):
    args: tuple[Any, ...]
    kwargs: dict[str, Any]

    def tensors(self) -> list[Tensor]:
        return list(tensors_in(self))

    def map(self, change: Callable[[Tensor], Tensor]) -> Inputs:
        return private.tree_map_only(Tensor, change, self)

    def first(self, rows: int, batch: int) -> Inputs:
        return self.map(lambda tensor: first_rows(tensor, rows, batch))

    def _image(self) -> Tensor:
        return max(self.tensors(), key=lambda tensor: (tensor.is_floating_point(), tensor.numel()))

    def altered(self) -> Inputs:
        """Return other inputs that are as valid: the largest tensor has its values moved round."""
        image = self._image()
        moved = image.detach().roll(image[0].numel() // 3 + 1 if image.ndim else 0)
        return self.map(lambda tensor: moved if tensor is image else tensor)

    def renewed(self) -> Inputs:
        """Draw a few values of each sample afresh, in place, so that no cache has seen them."""
        image = self._image().detach()
        first_row: tuple[slice | int, ...] = (slice(None), *[0] * (image.ndim - 2))
        corner = image[first_row][..., :_RENEWED_VALUES]
        values = torch.from_numpy(_RENEWING.random(corner.shape))
        corner.copy_(values if image.is_floating_point() else values.round())
        return self

    def feed(self, model: Callable[..., Any]) -> Any:
        return model(*self.args, **self.kwargs)


@dataclass(frozen=True)
class Subject:
    model: nn.Module
    #: One sample: the caller's own tensors, or tensors without data whose values are drawn.
    sample: Inputs
    #: What was done to the model from outside, in words.
    built: dict[str, str] = field(default_factory=dict)
    notes: tuple[str, ...] = ()
    training: bool = False
    #: The image size that the sample has, if it has an image, and the one in the model's config.
    size: Size | None = None
    native_size: Size | None = None
    #: Real images in place of noise. A batch takes them in turn from `first_image`.
    images: Images | None = None
    first_image: int = 0
    patcher: Patcher | None = None
    random_weights: bool = False
    #: What the model calls its outputs, if it does.
    classes: Sequence[str] = ()
    #: Attention alone has no weights, so its training step differentiates q, k and v.
    differentiates_inputs: bool = False
    #: A folder of its own for the files that runtimes make of it, which later cases reuse.
    exports: Path | None = None

    @property
    def is_fed_noise(self) -> bool:
        return not self.images and any(tensor.is_meta for tensor in self.sample.tensors())

    @property
    def data(self) -> str:
        if self.is_fed_noise:
            return "one random image"
        return "real images" if self.images else "the inputs given"

    @property
    def made_up(self) -> str:
        """Say what of its data is not real."""
        parts = {"random weights": self.random_weights, "noise": self.is_fed_noise}
        return " and ".join(part for part, applies in parts.items() if applies)

    def describe(self) -> str:
        def words(name: str, tensor: Tensor) -> str:
            kind = "" if tensor.is_floating_point() else str(tensor.dtype).removeprefix("torch.")
            shape = "x".join(map(str, tensor.shape[has_batch(tensor) :])) or "scalar"
            return f"{name} {shape} {kind}".strip()

        named = [("", self.sample.args), *self.sample.kwargs.items()]
        return ", ".join(words(name, t) for name, value in named for t in tensors_in(value))

    def inputs(
        self, batch: int, device: str, case: Case | None = None, *, values: bool = True
    ) -> Inputs:
        """Return the same inputs every time.

        Without a case, they are in the precision of the model's weights.
        """
        floats = (p.dtype for p in self.model.parameters() if p.is_floating_point())
        precision = weight_dtype(case) if case else next(floats, torch.float32)
        generator = (
            None if device == "meta" or not values else torch.Generator(device).manual_seed(0)
        )

        def filled(sample: Tensor) -> Tensor:
            shape = (batch, *sample.shape[1:]) if has_batch(sample) else sample.shape
            recast = sample.is_floating_point() and (case is not None or sample.is_meta)
            tensor = torch.empty(shape, dtype=precision if recast else sample.dtype, device=device)
            if generator is not None:
                self._fill(tensor, sample, generator)
            if self.differentiates_inputs:
                return tensor.requires_grad_(self.training)
            return channels_last(tensor) if case and case.channels_last else tensor

        return self.sample.map(filled)

    def batches(self, batch: int, device: str) -> Iterator[Inputs]:
        """Yield as many batches in fp32 as it takes to show every image, or one batch of noise."""
        for first in range(0, len(self.images) if self.images else 1, batch):
            yield replace(self, first_image=self.first_image + first).inputs(batch, device)

    def calibration(self, batch: int | None = None) -> Iterator[Inputs]:
        """Yield what a quantiser learns its ranges from: each image once, or a few of noise."""
        return self.batches(batch or (1 if self.images else _NOISE_TO_CALIBRATE), "cpu")

    def _fill(self, tensor: Tensor, sample: Tensor, generator: torch.Generator) -> None:
        if not sample.is_meta:
            tensor.copy_(sample.detach())
        elif self.images and self.images.fits(tensor):
            self.images.fill(tensor, self.first_image)
        elif tensor.is_floating_point():
            tensor.normal_(generator=generator)
        elif tensor.dtype == torch.uint8:
            tensor.random_(generator=generator)
        else:
            tensor.fill_(1)  # a valid id in any vocabulary, and "real" in any mask

    @property
    def is_lazy(self) -> bool:
        """Tell whether it has a lazy layer, which has no weights until its first call."""
        return any(map(nn.parameter.is_lazy, holdings.held_tensors(self.model)))

    def materialise(self) -> None:
        if self.is_lazy:
            holdings.set_mode(self.model, training=False)
            with torch.no_grad():
                self.inputs(1, "cpu").feed(self.model)
            holdings.set_mode(self.model, self.training)


class Flattened(nn.Module):
    """Tensors in and tensors out, which is all that tracers and exporters accept."""

    def __init__(self, model: nn.Module, sample: Inputs) -> None:
        super().__init__()
        self.model = model
        self._refilled = lambda given: sample.map(lambda _: next(given))

    def forward(self, *tensors: Tensor) -> tuple[Tensor, ...]:
        return tuple(tensors_in(self._refilled(iter(tensors)).feed(self.model)))


def has_batch(sample: Tensor) -> bool:
    return sample.shape[:1] == (1,)


def first_rows(tensor: Tensor, rows: int, batch: int) -> Tensor:
    return tensor[:rows] if tensor.shape[:1] == (batch,) else tensor


def weight_dtype(case: Case) -> torch.dtype:
    return HALF[case.precision] if case.cast == "weights" else torch.float32


def channels_last(tensor: Tensor) -> Tensor:
    layout = _CHANNELS_LAST.get(tensor.ndim)
    return tensor if layout is None else tensor.contiguous(memory_format=layout)


def computation(
    model: Callable[..., Any],
    inputs: Inputs,
    case: Case,
    device_type: str,
    scale: Callable[[Tensor], Tensor] = lambda loss: loss,
) -> Step:
    """Return a step: the forward pass, and in training the loss and backward pass.

    It gives outputs or loss.
    """

    def forward() -> Any:
        if case.cast != "autocast":
            return inputs.feed(model)
        # A fresh context each step, or later steps would reuse the cast weights for free.
        with torch.autocast(device_type, HALF[case.precision], cache_enabled=False):
            return inputs.feed(model)

    def forward_and_backward() -> Tensor:
        losses = [out.float().square().mean() for out in tensors_in(forward()) if out.requires_grad]
        if not losses:
            raise UnsupportedError("No parameter that is trained affects its output.")
        loss = torch.stack(losses).sum()
        training.backward([scale(loss)])
        for tensor in inputs.tensors():
            tensor.grad = None
        return loss.detach()

    return forward_and_backward if case.mode == "train" else torch.no_grad()(forward)
