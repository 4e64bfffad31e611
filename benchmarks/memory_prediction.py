"""Predicted against measured peak memory on the CPU: eight families, two sizes, batch 8."""

from __future__ import annotations

import sys

from vitbench.suite import loading
from vitbench.worker.requests import Job
from vitbench.worker.session import Session

SUITE = {
    "models": [
        *("vit_tiny_patch16", "deit_tiny_distilled", "mixer_s32", "swin_tiny", "t2t_vit_7"),
        *("convit_tiny", "convmixer_1024_20", "maxvit_tiny"),
    ],
    "resolutions": [128, 224],
    "batch_sizes": 8,
    "mode": ["inference", "train"],
    "checkpointing": [False, True],
    "device": "cpu",
    "metrics": ["memory", "predicted_memory"],
}


def main() -> None:
    loaded = loading.of_keys(SUITE)
    errors: dict[str, list[str]] = {}
    for case in loaded.plan.cases:
        record = Session(Job(case, loaded.suite.timing, loaded.folder)).run()
        predicted, measured = record.predicted_memory, record.memory
        if predicted is None or measured is None:
            raise SystemExit(f"{case.describe()}: {record.reason or record.missing}")
        peak = predicted.peak_bytes / measured.peak_bytes - 1
        assert predicted.activation_bytes and measured.activation_bytes
        activations = predicted.activation_bytes / measured.activation_bytes - 1
        print(f"{case.describe()}: {measured.peak_bytes / 2**20:.0f} MiB", file=sys.stderr)
        errors.setdefault(case.model, []).append(f"{peak:+.1%}, {activations:+.1%}")
    print("Error in the peak, and in the activations alone:\n")
    ways = [
        f"{way}, {side} px"
        for way in ("Inference", "Training", "Checkpointed")
        for side in (128, 224)
    ]
    print(f"| Model | {' | '.join(ways)} |")
    print("|---" * 7 + "|")
    for model, cells in errors.items():
        print(f"| {model} | {' | '.join(cells)} |")


if __name__ == "__main__":
    main()
