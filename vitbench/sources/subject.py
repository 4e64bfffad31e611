"""A model with its inputs: the one thing that is counted, timed, profiled and exported."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

from vitbench.schema.case import Case
from vitbench.torch_access import private
from vitbench.torch_access.tensors import tensors_in

Step = Callable[[], Any]
HALF = {"fp16": torch.float16, "bf16": torch.bfloat16}
_CHANNELS_LAST = {4: torch.channels_last, 5: torch.channels_last_3d}


class Inputs(NamedTuple):
    args: tuple[Any, ...]
    kwargs: dict[str, Any]

    def tensors(self) -> list[Tensor]:
        return list(tensors_in(self))

    def map(self, change: Callable[[Tensor], Tensor]) -> Inputs:
        return private.tree_map_only(Tensor, change, self)

    def feed(self, model: Callable[..., Any]) -> Any:
        return model(*self.args, **self.kwargs)


@dataclass(frozen=True)
class Subject:
    model: nn.Module
    #: One sample, as tensors without data.
    sample: Inputs
    #: What was done to the model from outside, in words.
    built: dict[str, str] = field(default_factory=dict)

    def inputs(self, batch: int, device: str, case: Case | None = None) -> Inputs:
        """Noise, as `case` runs it. Without a case, in the precision of the model's weights."""
        floats = (p.dtype for p in self.model.parameters() if p.is_floating_point())
        dtype = weight_dtype(case) if case else next(floats, torch.float32)
        draw: Callable[..., Tensor] = torch.empty if device == "meta" else torch.randn
        # Attention alone has no weights, so its training step differentiates q, k and v.
        alone = not any(True for _ in self.model.parameters())

        def drawn(sample: Tensor) -> Tensor:
            tensor = draw(batch, *sample.shape[1:], dtype=dtype, device=device)
            if alone and tensor.ndim != 4:
                return tensor.requires_grad_(self.model.training)
            return channels_last(tensor) if case and case.channels_last else tensor

        return self.sample.map(drawn)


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
    """The forward pass, and in training the loss and backward pass. It gives outputs or loss."""

    def forward() -> Any:
        if case.cast != "autocast":
            return inputs.feed(model)
        # A fresh context each step, or later steps would reuse the cast weights for free.
        with torch.autocast(device_type, HALF[case.precision], cache_enabled=False):
            return inputs.feed(model)

    def forward_and_backward() -> Tensor:
        losses = [out.float().square().mean() for out in tensors_in(forward()) if out.requires_grad]
        loss = torch.stack(losses).sum()
        scale(loss).backward()
        for tensor in inputs.tensors():
            tensor.grad = None
        return loss.detach()

    return forward_and_backward if case.mode == "train" else torch.no_grad()(forward)
