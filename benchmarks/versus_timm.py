"""Our models' speed against timm's best eager setting, taking turns in one process.

OMP_NUM_THREADS=2 python benchmarks/versus_timm.py [--device cuda --batch 64] [NAME@SIDE ...]
"""

from __future__ import annotations

import argparse
import ctypes
import random
import statistics
import time
from functools import partial

import numpy as np
import timm
import torch
from torch import Tensor, nn

import vitbench_models
from vitbench.subject.inside.holdings import held_tensors
from vitbench.subject.inside.tensors import storage_bytes
from vitbench.timing import ratios, round_times
from vitbench.worker.devices import Device, open_device, wall_seconds

TIMM_NAMES = {
    "vit_small_patch16": "vit_small_patch16_224",
    "deit_tiny_distilled": "deit_tiny_distilled_patch16_224",
    "mixer_s16": "mixer_s16_224",
    "swin_tiny": "swin_tiny_patch4_window7_224",
    "convit_tiny": "convit_tiny",
    "convmixer_1024_20": "convmixer_1024_20_ks9_p14",
    "maxvit_tiny": "maxvit_tiny_tf_224",
}
DEFAULT = [*(f"{name}@224" for name in TIMM_NAMES), "convit_tiny@448", "convit_tiny@896"]
FEWEST_HEATS, FEWEST_ROUNDS = 1, 3
COLUMNS = [
    "Model",
    "Size",
    "timm's best setting",
    "timm (ms)",
    "Ours (ms)",
    "Speed-up",
    "95% interval",
    "Rounds",
    "Our activations (MiB)",
]


def timm_variants(name: str, side: int, images: Tensor) -> dict[str, tuple[nn.Module, Tensor]]:
    variants = {}
    for fused in (False, True):
        # `experimental` is what TIMM_FUSED_ATTN=2 sets; Swin needs it to use fused attention.
        timm.layers.set_fused_attn(fused, experimental=fused)
        for layout in (torch.contiguous_format, torch.channels_last):
            sized = {} if "convmixer" in name else {"img_size": side}
            model = timm.create_model(TIMM_NAMES[name], **sized).eval()
            label = f"{'fused' if fused else 'unfused'}, {str(layout).removeprefix('torch.')}"
            if fused and not any(hasattr(part, "fused_attn") for part in model.modules()):
                continue
            moved = model.to(images.device, memory_format=layout)
            variants[label] = moved, images.contiguous(memory_format=layout)
    return variants


def keep_freed_memory() -> None:
    """Fix the two thresholds that glibc moves with a process's history.

    Left alone, they decide who pays for page faults, and move a ratio by a tenth between runs.
    A block over 32 MiB gets fresh pages whatever the history, so it still does here.
    """
    trim_threshold, mmap_threshold = -1, -3
    libc = ctypes.CDLL(None)
    if not (libc.mallopt(trim_threshold, -1) and libc.mallopt(mmap_threshold, 32 * 2**20)):
        raise SystemExit("This benchmark needs glibc's malloc.")


def take_turns(
    entrants: dict[str, tuple[nn.Module, Tensor]], budget_s: float, fewest: int, device: Device
) -> dict[str, list[float]]:
    """Each round calls every entrant once, in a new order. The first round only warms up."""
    seconds: dict[str, list[float]] = {label: [] for label in entrants}
    deadline = time.monotonic() + budget_s
    while time.monotonic() < deadline or min(map(len, seconds.values())) <= fewest:
        for label in random.sample(list(entrants), len(entrants)):
            model, images = entrants[label]
            seconds[label].append(wall_seconds(device, partial(model, images)))
    return {label: samples[1:] for label, samples in seconds.items()}


def paired_ratios(top: list[float], bottom: list[float]) -> list[float]:
    return [a / b for a, b in zip(top, bottom, strict=True)]


def race(name: str, side: int, options: argparse.Namespace, device: Device) -> list[str]:
    images = torch.randn(options.batch, 3, side, side, device=options.device)
    ours = vitbench_models.create(name, side).eval().to(options.device)
    step, resident = partial(ours, images), storage_bytes([images, *held_tensors(ours)])
    memory = device.peak_memory(step, step, resident).memory
    activation_bytes = memory.peak_bytes - memory.workspace_bytes - resident
    rivals = timm_variants(name, side, images)
    # The heats choose timm's setting. Fresh samples then compare it, so the choice adds no bias.
    heats = take_turns(rivals, options.seconds / 3, FEWEST_HEATS, device)
    reference = next(iter(heats.values()))
    best = min(heats, key=lambda label: statistics.median(paired_ratios(heats[label], reference)))
    finalists = {best: rivals[best], "ours": (ours, images)}
    seconds = take_turns(finalists, 2 * options.seconds / 3, FEWEST_ROUNDS, device)
    # Neighbouring turns are alike, so each of a few long stretches stands for a round.
    stretches = np.array_split(paired_ratios(seconds[best], seconds["ours"]), FEWEST_ROUNDS)
    logs = np.log([np.median(stretch) for stretch in stretches])
    speed_up = ratios.around(float(np.exp(logs.mean())), round_times.margin_of_mean(logs))
    return [
        name,
        str(side),
        best,
        *(f"{1e3 * statistics.median(seconds[who]):.1f}" for who in (best, "ours")),
        f"{speed_up.value:.2f}×",
        f"{speed_up.low:.2f} to {speed_up.high:.2f}",
        str(len(seconds[best])),
        f"{activation_bytes / 2**20:.0f}",
    ]


@torch.no_grad()
def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", default=DEFAULT)
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--batch", type=int, default=2)
    parser.add_argument("--seconds", type=float, default=90, help="for each case")
    options = parser.parse_args()
    # Not torch.set_num_threads, which slows fused attention and so spoils timm's best setting too.
    print(f"{torch.get_num_threads()} threads, as OMP_NUM_THREADS or the machine has it.\n")
    keep_freed_memory()
    device = open_device(options.device)
    print("|", " | ".join(COLUMNS), "|")
    print("|---" * len(COLUMNS) + "|")
    for case in options.cases:
        name, side = case.split("@")
        print("|", " | ".join(race(name, int(side), options, device)), "|", flush=True)


if __name__ == "__main__":
    main()
