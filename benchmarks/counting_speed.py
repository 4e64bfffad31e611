"""Counting seven families at four sizes, as whole processes: ours, FlopCounterMode and fvcore."""

from __future__ import annotations

import os
import statistics
import subprocess
import sys
import time

from vitbench.schema.names import timm_name

assert sys.platform != "win32", "Windows has no wait4."

MODELS = [
    *("vit_base_patch16", "deit_small", "mixer_b16", "swin_tiny"),
    *("convit_tiny", "convmixer_1024_20", "maxvit_tiny"),
]
SIDES = [224, 448, 672, 896]


def count_with(counter: str) -> None:
    import timm
    import torch

    for name in MODELS:
        for side in SIDES:
            sized = {} if "convmixer" in name else {"img_size": side}
            with torch.device("meta" if counter == "FlopCounterMode" else "cpu"), torch.no_grad():
                model = timm.create_model(timm_name(name), **sized).eval()
                images = torch.randn(1, 3, side, side)
                if counter == "fvcore":
                    from fvcore.nn import FlopCountAnalysis

                    FlopCountAnalysis(model, images).total()
                else:
                    from torch.utils.flop_counter import FlopCounterMode

                    with FlopCounterMode(display=False):
                        model(images)


def process(*arguments: str) -> tuple[float, float]:
    """Wall seconds and peak resident MB."""
    start = time.perf_counter()
    child = subprocess.Popen(
        [sys.executable, *arguments], stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL
    )
    _, status, usage = os.wait4(child.pid, 0)
    if status:
        sys.exit(f"Failed: {' '.join(arguments)}")
    return time.perf_counter() - start, usage.ru_maxrss * 1024 / 1e6


def main() -> None:
    ours = ["-m", "vitbench", "count", *MODELS, "-r", ",".join(map(str, SIDES))]
    runs, found = [process(*ours)], {}
    for counter in ("FlopCounterMode", "fvcore"):
        found[counter] = process(__file__, counter)
        runs.append(process(*ours))
    found["vitbench"] = statistics.median_low(runs)
    print("| Counter | Seconds | Times ours | Peak MB |\n|---|---|---|---|")
    for name, (seconds, megabytes) in found.items():
        print(
            f"| {name} | {seconds:.1f} | {seconds / found['vitbench'][0]:.1f}× | {megabytes:.0f} |"
        )
    small, large = (
        process("-m", "vitbench", "count", "vit_huge_patch14", "-r", s)[0] for s in ("224", "3584")
    )
    print(f"vit_huge_patch14 at 3584 px takes {large / small:.2f}× as long as at 224.")


if __name__ == "__main__":
    count_with(sys.argv[1]) if sys.argv[1:] else main()
