"""The figures of timm's that we use, from our own table of them. data/README.md describes it."""

import functools
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import NamedTuple

from vitbench.store import files, shipped, spreadsheets

FILE = shipped.DATA / "timm_figures.csv"
CREDIT = "timm's published results (github.com/huggingface/pytorch-image-models, Apache-2.0)"
TOP1_SOURCE = "results-imagenet.csv"
#: A model's name in timm, and the side of its images.
Key = tuple[str, int]


class Gpu(NamedTuple):
    hardware: str
    #: The file of timm's that its figures are from.
    source: str


#: By the name of the shipped profile that is fitted on it.
GPUS = {
    name: Gpu(hardware, f"benchmark-infer-amp-nchw-{stem}.csv")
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


class Speed(NamedTuple):
    images_a_second: float
    batch_size: int
    #: Of the model that was measured, which may not be the one of that name today.
    million_params: float | None

    @property
    def params(self) -> float | None:
        return self.million_params and 1e6 * self.million_params


@functools.cache
def _table() -> dict[Key, dict[str, str]]:
    return {(row["model"], int(row["side"])): row for row in shipped.table(FILE)}


def speeds(gpu: str) -> dict[Key, Speed]:
    """Return timm's speeds on a GPU. They are empty for one that timm has no table of."""

    def speed(row: Mapping[str, str]) -> Speed:
        params = row[f"{gpu}_params"] or row["params"]
        return Speed(float(row[gpu]), int(row[f"{gpu}_batch"]), float(params) if params else None)

    return {key: speed(row) for key, row in _table().items() if gpu in GPUS and row[gpu]}


def top1() -> dict[Key, dict[str, float]]:
    """Return the top-1 of each set of weights, by its tag."""
    return {
        key: {
            tag: float(value)
            for tag, _, value in (pair.partition("=") for pair in row["top1"].split())
        }
        for key, row in _table().items()
        if row["top1"]
    }


def store(
    by_gpu: Mapping[str, Mapping[Key, Speed]],
    scores: Mapping[Key, Mapping[str, float]],
    file: Path = FILE,
) -> None:
    def cells(key: Key) -> Iterable[object]:
        gpu_rows = [by_gpu[gpu].get(key) for gpu in GPUS]
        usual = next((gpu_row.million_params for gpu_row in reversed(gpu_rows) if gpu_row), None)
        yield from (
            *key,
            usual,
            " ".join(f"{tag}={value}" for tag, value in scores.get(key, {}).items()),
        )
        for gpu_row in gpu_rows:
            if gpu_row is None:
                yield from (None, None, None)
            else:
                yield from (
                    *gpu_row[:2],
                    None if gpu_row.million_params == usual else gpu_row.million_params,
                )

    header = [f"{gpu}{part}" for gpu in GPUS for part in ("", "_batch", "_params")]
    keys = sorted({*scores, *(key for gpu_rows in by_gpu.values() for key in gpu_rows)})
    files.write(
        file, spreadsheets.as_csv(["model", "side", "params", "top1", *header], map(cells, keys))
    )
    _table.cache_clear()
