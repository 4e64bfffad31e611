"""Our models' speed against timm's best eager setting, taking turns in one process.

python benchmarks/versus_timm.py [--device cuda --batch 64] [NAME@SIDE ...]
"""

from __future__ import annotations

import argparse
import random
import statistics
from functools import partial

import timm
import torch
from torch import Tensor, nn

import vitbench_models
from vitbench.measure.devices import Device, open_device
from vitbench.measure.memory import observe
from vitbench.measure.workload import Workload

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


def take_turns(
    entrants: dict[str, tuple[nn.Module, Tensor]], rounds: int, device: Device
) -> dict[str, list[float]]:
    seconds: dict[str, list[float]] = {label: [] for label in entrants}
    for _ in range(rounds):
        for label in random.sample(list(entrants), len(entrants)):
            model, images = entrants[label]
            seconds[label].append(device.wall_seconds(partial(model, images)))
    return seconds


@torch.no_grad()
def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", default=DEFAULT)
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--batch", type=int, default=2)
    parser.add_argument("--seconds", type=float, default=10, help="for the final, per case")
    options = parser.parse_args()
    torch.set_num_threads(2)
    device = open_device(options.device)
    print(
        "| Model | Size | timm's best setting | timm (ms) | Ours (ms) | Speed-up | Our activations (MiB) |"
    )
    print("|---" * 7 + "|")
    for case in options.cases:
        name, side = case.split("@")[0], int(case.split("@")[1])
        images = torch.randn(options.batch, 3, side, side, device=options.device)
        variants = timm_variants(name, side, images)
        # The heats choose timm's setting; fresh samples then compare it, so the choice adds no bias.
        heats = take_turns(variants, max(1, 5 * 224**2 // side**2), device)
        best = min(heats, key=lambda label: min(heats[label]))
        ours = vitbench_models.create(name, side).eval().to(options.device)
        memory = observe(Workload(ours, images, partial(ours, images)), device).memory
        rounds = max(1, round(options.seconds / 2 / heats[best][-1]))
        final = take_turns({"timm": variants[best], "ours": (ours, images)}, rounds, device)
        ratio = statistics.median(a / b for a, b in zip(final["timm"], final["ours"], strict=True))
        theirs_ms, ours_ms = (1e3 * statistics.median(final[who]) for who in ("timm", "ours"))
        print(
            f"| {name} | {side} | {best} | {theirs_ms:.0f} | {ours_ms:.0f} | {ratio:.2f}× | {memory.activation_bytes / 2**20:.0f} |"
        )


if __name__ == "__main__":
    main()
