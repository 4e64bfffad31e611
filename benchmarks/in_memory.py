"""A module that is sent from memory, against the same model named in a file, in one run."""

import sys
import tempfile
from pathlib import Path

import vitbench
import vitbench_models

_FILE = "import vitbench_models\ndef build(): return vitbench_models.create({!r})\n"


def agrees(name: str) -> bool:
    with tempfile.TemporaryDirectory() as scratch:
        file = Path(scratch, "net.py")
        file.write_text(_FILE.format(name), encoding="utf-8")
        models = {"in memory": vitbench_models.create(name), "in a file": f"{file}:build"}
        metrics = ["macs", "memory", "latency"]
        rows = vitbench.bench(models, Path(scratch, "run"), metrics=metrics, timing={"seconds": 4})
    exact, ends = ["params", "macs", "peak_memory_bytes"], ["latency_low_ms", "latency_high_ms"]
    print(name, rows[["label", *exact, "latency_ms", *ends]].to_string(index=False), sep="\n")
    overlap = rows[ends[0]].max() <= rows[ends[1]].min()
    return bool(overlap and (rows[exact].nunique() == 1).all())


if __name__ == "__main__":
    results = [agrees(name) for name in sys.argv[1:] or ("deit_tiny", "swin_tiny")]
    print("They agree." if all(results) else "They do not agree.")
    sys.exit(not all(results))
