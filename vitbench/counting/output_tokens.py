"""How many tokens or positions an encoder's last features have."""

import math
from collections.abc import Mapping

from vitbench.schema.costs import lineage
from vitbench.subject.subject import Size

Shapes = Mapping[str, tuple[int, ...]]


def _positions(shape: tuple[int, ...], size: Size, batch: int) -> int | None:
    """Return the positions of a batch of tokens or of maps, or None if it is pooled, or neither."""
    if shape[:1] != (batch,) or len(shape) not in (3, 4):
        return None
    if len(shape) == 3:
        return shape[1] if min(shape[1:]) > 1 else None
    # Channels come first or last. The map's sides are the pair that is shaped more like the image.
    aspect = size[0] / size[1]
    sides = min(shape[2:], shape[1:3], key=lambda pair: abs(math.log(pair[0] / pair[1] / aspect)))
    return math.prod(sides) if math.prod(sides) > 1 else None


def _called_by(parent: str, shapes: Shapes) -> list[str]:
    """Return the modules that `parent` called itself, the last to finish first."""

    def caller(name: str) -> str | None:
        return next((above for above in reversed(lineage(name)[:-1]) if above in shapes), None)

    return [name for name in reversed(list(shapes)) if caller(name) == parent]


def of(shapes: Shapes, size: Size | None, batch: int = 1) -> int | None:
    """Find them in the model's output or, if that is pooled, in the last output before the pooling.

    `shapes` has each module's output, in the order in which they finished.
    """
    output = shapes.get("", ())
    if size is None or output[:1] != (batch,) or len(output) < 2 or not all(output):
        return None
    level = [""]
    while level:
        for name in level:
            if all(shapes[name]) and (positions := _positions(shapes[name], size, batch)):
                return positions
        level = [child for name in level for child in _called_by(name, shapes)]
    return None
