"""How many tokens or positions an encoder's last features have."""

import math
from collections.abc import Collection, Mapping

from vitbench.counting.tracing import Trace
from vitbench.schema.costs import lineage
from vitbench.subject.subject import Size

Shape = tuple[int, ...]


def _is_pooled(shape: Shape, batch: int) -> bool:
    return shape[:1] == (batch,) and sum(length > 1 for length in shape[1:]) <= 1


def _positions(shape: Shape, widths: Collection[int], size: Size, batch: int) -> int | None:
    """Return the positions of a batch of tokens or of maps, or None if its axes cannot be told."""
    if len(shape) == 3 and shape[0] != batch == shape[1]:  # the sequence comes first
        shape = batch, shape[0], shape[2]
    if shape[:1] != (batch,) or len(shape) not in (3, 4) or not all(shape):
        return None
    # Channels come last or first, and only some layer's width can be their number.
    readings = [
        rest for width, rest in ((shape[-1], shape[1:-1]), (shape[1], shape[2:])) if width in widths
    ]
    if len(shape) == 4:  # a map is shaped like the image, and is smaller
        aspect = size[0] / size[1]
        readings.sort(key=lambda sides: abs(math.log(sides[0] / sides[1] / aspect)))
    return math.prod(readings[0]) if readings and readings[0] != size else None


def _called_by(parent: str, shapes: Mapping[str, Shape]) -> list[str]:
    """Return the modules that `parent` called itself, the last to finish first."""

    def caller(name: str) -> str | None:
        return next((above for above in reversed(lineage(name)[:-1]) if above in shapes), None)

    return [name for name in reversed(list(shapes)) if caller(name) == parent]


def of(trace: Trace, size: Size | None, batch: int = 1) -> int | None:
    """Find them in the model's output or, if that is pooled, in the last output before the pooling."""
    shapes = trace.last_shapes
    if size is None or "" not in shapes or any("decoder" in name for name in shapes):
        return None
    level = [""]
    while level:
        for name in level:
            if not _is_pooled(shapes[name], batch):
                return _positions(shapes[name], trace.widths, size, batch)
        level = [child for name in level for child in _called_by(name, shapes)]
    return None
