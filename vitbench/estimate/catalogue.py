"""timm's models as they were traced for this release, so that reading them needs no torch or timm."""

import functools
import json
import lzma
from collections.abc import Iterable
from typing import NamedTuple

from vitbench.schema.kernels import Kernel, Kernels, total_macs
from vitbench.store.shipped import DATA

_FILE = DATA / "timm_kernels.json.xz"
# A table gives millions to two decimals. Some of its rows are of re-parameterised models.
_PARAMS_ROUNDING, _PARAMS_SHARE = 6_000, 0.001


class TracedModel(NamedTuple):
    name: str
    side: int
    #: timm's module.
    family: str
    params: int
    kernels: Kernels

    @property
    def macs(self) -> int:
        return total_macs(self.kernels)

    def has_params(self, published: float | None) -> bool:
        """Tell whether it is still the model that a table measured."""
        return (
            published is None
            or abs(published - self.params) <= _PARAMS_ROUNDING + _PARAMS_SHARE * self.params
        )


@functools.cache
def models() -> dict[tuple[str, int], TracedModel]:
    """Return the traced models, by name and side."""
    kernels, listed = json.loads(lzma.decompress(_FILE.read_bytes()))
    for fields in kernels:
        fields[-1] = tuple(fields[-1])
    known = [Kernel(*fields) for fields in kernels]
    return {
        (name, side): TracedModel(
            name,
            side,
            family,
            params,
            tuple(zip(map(known.__getitem__, numbers), counts, strict=True)),
        )
        for name, side, family, params, numbers, counts in listed
    }


def store(traced: Iterable[TracedModel]) -> None:
    ordered = sorted(traced)
    numbers = {
        k: n
        for n, k in enumerate(sorted({kernel for entry in ordered for kernel, _ in entry.kernels}))
    }
    listed = [
        [
            *entry[:-1],
            *zip(*sorted((numbers[kernel], count) for kernel, count in entry.kernels), strict=True),
        ]
        for entry in ordered
    ]
    _FILE.write_bytes(
        lzma.compress(json.dumps([list(numbers), listed], separators=(",", ":")).encode())
    )
    models.cache_clear()
