"""timm's models as they were traced for this release, so that reading them needs no torch or timm."""

import functools
import json
import lzma
from collections.abc import Iterable
from importlib import resources
from pathlib import Path
from typing import NamedTuple

from vitbench.schema.kernels import Kernel, Kernels, total_macs

FOLDER = Path(str(resources.files("vitbench") / "data" / "timm"))
_FILE = FOLDER / "models.json.xz"
CREDIT = "timm's published results (github.com/huggingface/pytorch-image-models, Apache-2.0)"
#: For each shipped profile: the table that it is fitted on, and the GPU's name.
TABLES = {
    name: (FOLDER / f"benchmark-infer-amp-nchw-{stem}.csv", hardware)
    for name, stem, hardware in (
        ("rtx3090", "pt240-cu124-rtx3090", "RTX 3090"),
        ("rtx4090", "pt291-cu128-4090", "RTX 4090"),
        ("rtx4090-compiled", "pt291-cu128-4090-dynamo", "RTX 4090"),
        ("rtx5090", "pt291-cu130-5090", "RTX 5090"),
        ("rtx5090-compiled", "pt291-cu130-5090-dynamo", "RTX 5090"),
        ("pro6000maxq", "pt291-cu130-pro6000maxq", "RTX Pro 6000 Max-Q"),
        ("pro6000maxq-compiled", "pt291-cu130-pro6000maxq-dynamo", "RTX Pro 6000 Max-Q"),
    )
}
# A table gives millions to two decimals. Some of its rows are of re-parameterised models.
_PARAMS_ROUNDING, _PARAMS_SHARE = 6_000, 0.001


class Traced(NamedTuple):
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
        """Whether it is still the model that a table measured."""
        return (
            published is None
            or abs(published - self.params) <= _PARAMS_ROUNDING + _PARAMS_SHARE * self.params
        )


@functools.cache
def models() -> dict[tuple[str, int], Traced]:
    """By name and side."""
    kernels, listed = json.loads(lzma.decompress(_FILE.read_bytes()))
    for fields in kernels:
        fields[-1] = tuple(fields[-1])
    known = [Kernel(*fields) for fields in kernels]
    return {
        (name, side): Traced(
            name,
            side,
            family,
            params,
            tuple(zip(map(known.__getitem__, numbers), counts, strict=True)),
        )
        for name, side, family, params, numbers, counts in listed
    }


def store(traced: Iterable[Traced]) -> None:
    ordered = sorted(traced)
    numbers = {
        k: n
        for n, k in enumerate(sorted({kernel for each in ordered for kernel, _ in each.kernels}))
    }
    listed = [
        [
            *each[:-1],
            *zip(*sorted((numbers[kernel], count) for kernel, count in each.kernels), strict=True),
        ]
        for each in ordered
    ]
    _FILE.write_bytes(
        lzma.compress(json.dumps([list(numbers), listed], separators=(",", ":")).encode())
    )
    models.cache_clear()
