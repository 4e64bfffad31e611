"""Predicted against measured peak memory on the CPU: eight families at 128 px and batch 8."""

from __future__ import annotations

from typing import Any

from vitbench.suite import loading
from vitbench.worker.requests import Job
from vitbench.worker.session import Session

SUITE = {
    "models": [
        *("vit_tiny_patch16", "deit_tiny_distilled", "mixer_s32", "swin_tiny", "t2t_vit_7"),
        *("convit_tiny", "convmixer_1024_20", "maxvit_tiny"),
    ],
    "resolutions": 128,
    "batch_sizes": 8,
    "device": "cpu",
    "metrics": ["memory", "predicted_memory"],
}
WAYS: dict[str, dict[str, Any]] = {
    "Inference": {"mode": "inference"},
    "AdamW": {},
    "SGD": {"optimizer": "sgd"},
    "No optimiser": {"optimizer": "none"},
    "Accumulating": {"accumulate": 2},
    "Head alone": {"train_only": "head"},
    "Checkpointed": {"checkpointing": True},
}


def main() -> None:
    errors: dict[str, list[str]] = {}
    for keys in WAYS.values():
        loaded = loading.of_keys(SUITE | {"mode": "train"} | keys)
        for case in loaded.plan.cases:
            record = Session(Job(case, loaded.suite.timing, loaded.folder, is_stored=False)).run()
            predicted, measured = record.predicted_memory, record.memory
            if predicted is None or measured is None:
                raise SystemExit(f"{case.describe()}: {record.reason or record.missing}")
            error = predicted.peak_bytes / measured.peak_bytes - 1
            errors.setdefault(case.model, []).append(f"{error:+z.1%}")
    print(f"| Model | {' | '.join(WAYS)} |")
    print("|---" * (len(WAYS) + 1) + "|")
    for model, cells in errors.items():
        print(f"| {model} | {' | '.join(cells)} |")


if __name__ == "__main__":
    main()
