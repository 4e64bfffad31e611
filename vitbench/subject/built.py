"""What a loader gives back: a model, and whatever its config says of its inputs."""

from collections.abc import Callable, Hashable, Sequence
from typing import NamedTuple

import torch
from torch import Tensor, nn

from vitbench.schema.preprocessing import Preprocessing
from vitbench.subject.images import Patcher
from vitbench.subject.subject import Inputs, Size


class Built(NamedTuple):
    model: nn.Module
    #: One sample, as tensors without data. None if the model does not say.
    sample: Inputs | None = None
    native_size: Size | None = None
    #: Is called only for real images, since it may fetch a file.
    preprocessing: Callable[[], Preprocessing] = Preprocessing
    #: What the model calls its outputs, if it does.
    classes: Sequence[str] = ()
    #: The name of the published weights that it has.
    weights: str | None = None
    #: Why its figures are not those that its library publishes.
    notes: tuple[str, ...] = ()
    patcher: Patcher | None = None


def one_of(*shape: int, dtype: torch.dtype = torch.float32) -> Tensor:
    """Return a batch of one sample, without data."""
    return torch.empty(1, *shape, dtype=dtype, device="meta")


def four_levels(sizes: Sequence[Hashable]) -> list[int]:
    """Choose the maps that a head takes: the last of each of the coarsest four sizes."""
    from vitbench_models.specs import quarters

    last = {size: index for index, size in enumerate(sizes)}
    return sorted(last.values())[-4:] if len(last) > 1 else quarters(len(sizes))
