"""Does `profile` find a planted cost, and is its gap that of a plain loop?"""

import json
import multiprocessing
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


def plain_seconds(name: str) -> float:
    model, image, seconds = getattr(planted_nets, name)().eval(), torch.randn(1, 3, 224, 224), []
    with torch.no_grad():
        for _ in range(40):
            start = time.perf_counter()
            model(image)
            seconds.append(time.perf_counter() - start)
    return statistics.median(seconds[10:])


def plain_gaps() -> dict[str, float]:
    """Time each model in processes of its own, since page faults depend on what else has run."""
    names, context = ["Net", *PLANTED], multiprocessing.get_context("forkserver")
    context.set_forkserver_preload(["torch"])
    with context.Pool(1, maxtasksperchild=1) as pool:
        seconds = pool.map(plain_seconds, 6 * names, chunksize=1)
    base, *others = (statistics.median(seconds[n :: len(names)]) for n in range(len(names)))
    return {name: other - base for name, other in zip(PLANTED, others, strict=True)}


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
