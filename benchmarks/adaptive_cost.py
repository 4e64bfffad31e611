"""The token-merging example's mean MACs and throughput, against a plain loop's with torch's counter.

python benchmarks/adaptive_cost.py FOLDER_OF_IMAGES
"""

import math
import runpy
import statistics
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

import timm
import torch
from PIL import Image
from torch import Tensor, nn
from torch.utils.flop_counter import FlopCounterMode

import vitbench

EXAMPLE = Path(__file__).parent.parent / "examples/token_merging.py"
IMAGES, ARGS = 200, {"threshold": 0.92}
PREPROCESS = {
    "crop_fraction": 0.9,
    "interpolation": "bicubic",
    "mean": timm.data.IMAGENET_DEFAULT_MEAN,
    "std": timm.data.IMAGENET_DEFAULT_STD,
}


def attention_flops(q: torch.Size, k: torch.Size, v: torch.Size, *_: Any, **__: Any) -> int:
    return 2 * math.prod(q[:-1]) * k[-2] * (q[-1] + v[-1])


def plain_macs(model: nn.Module, batches: tuple[Tensor, ...]) -> float:
    # torch's counter has no formula for the CPU's fused attention. Unfused, it would round
    # otherwise, and a few similarities would fall on the other side of the threshold.
    fused = {torch.ops.aten._scaled_dot_product_flash_attention_for_cpu: attention_flops}
    with FlopCounterMode(display=False, custom_mapping=fused) as counter:
        for batch in batches:
            model(batch)
    return counter.get_total_flops() / 2 / IMAGES


def plain_throughput(model: nn.Module, batches: tuple[Tensor, ...]) -> float:
    start = time.perf_counter()
    for batch in batches:
        model(batch)
    return IMAGES / (time.perf_counter() - start)


@torch.no_grad()
def main(source: Path) -> None:
    files = sorted(file for file in source.rglob("*") if file.suffix in (".jpg", ".png"))
    files = files[:: len(files) // IMAGES][:IMAGES]
    prepare = timm.data.create_transform(224, crop_pct=0.9, interpolation="bicubic")
    images = torch.stack([prepare(Image.open(file).convert("RGB")) for file in files])
    model = runpy.run_path(str(EXAMPLE))["deit"](**ARGS).eval().requires_grad_(False)
    entry = {"name": f"{EXAMPLE}:deit", "args": ARGS, "preprocess": PREPROCESS}
    print(
        "| Batch | Mean MACs | Plain loop | Images/s | Plain loop | Ratio |\n|---|---|---|---|---|---|"
    )
    with tempfile.TemporaryDirectory() as scratch:
        (folder := Path(scratch, "images")).mkdir()
        for number, file in enumerate(files):
            (folder / f"{number:03}{file.suffix}").symlink_to(file.resolve())
        for size in (1, 8):
            batches, out = images.split(size), Path(scratch, str(size))
            macs, plain = (
                plain_macs(model, batches),
                [plain_throughput(model, batches) for _ in range(3)],
            )
            keys = {"batch_sizes": size, "images": str(folder), "metrics": ["macs", "throughput"]}
            row = vitbench.bench([entry], device="cpu", out=out, **keys).iloc[0]
            theirs = statistics.median(
                [*plain[1:], *(plain_throughput(model, batches) for _ in range(2))]
            )
            ours = row.throughput_ips
            print(
                f"| {size} | {row.macs:,} | {macs:,.0f} | {ours:.1f} | {theirs:.1f} | {ours / theirs:.2f} |"
            )


if __name__ == "__main__":
    main(Path(sys.argv[1]))
