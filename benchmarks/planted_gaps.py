"""Does `profile` find a planted cost, and is its gap that of a plain loop?"""

import json
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import planted_nets
import torch

PLANTED = {
    "twin": None,
    "copies": ("movement", "blocks.2.extra"),
    "slow_activation": ("activation", "blocks.2.act"),
    "python": ("outside operators", "blocks.2.extra"),
}


@torch.no_grad()
def plain_gaps() -> dict[str, float]:
    models = {name: getattr(planted_nets, name)().eval() for name in ("Net", *PLANTED)}
    image, seconds = torch.randn(1, 3, 224, 224), {name: list[float]() for name in models}
    for _ in range(20):
        for name, model in models.items():
            for _ in range(5):
                start = time.perf_counter()
                model(image)
                seconds[name].append(time.perf_counter() - start)
    return {n: statistics.median(seconds[n]) - statistics.median(seconds["Net"]) for n in PLANTED}


def main() -> None:
    models = [f"{planted_nets.__file__}:{name}" for name in ("Net", *PLANTED)]
    with tempfile.TemporaryDirectory() as folder:
        command = [sys.executable, "-m", "vitbench", "profile", *models, "--device", "cpu"]
        subprocess.run([*command, "--out", folder], check=True, stdout=sys.stderr)
        gaps = json.loads(Path(folder, "gap.json").read_bytes())["gaps"]
    print("| Planted | Named first | Right | Other parts named | Gap (ms) | Plain loop (ms) |")
    print("|---" * 6 + "|")
    for (name, plain), gap in zip(plain_gaps().items(), gaps, strict=True):
        shown = [(p["kind"], *p["modules"][:1]) for p in gap["parts"] if p["is_shown"]]
        first = shown[0] if shown else None
        cells = [name, first, first == PLANTED[name], len(shown[1:])]
        print(
            "|",
            *(f"{cell} |" for cell in cells),
            f"{1e3 * gap['seconds'][0]:.1f} | {1e3 * plain:.1f} |",
        )


if __name__ == "__main__":
    main()
