"""Whether `vitbench history` names two planted commits among twenty, and how long it takes.

    python benchmarks/history_search.py [--seed N] [--out DIR]

One commit widens a layer. Another adds a wait of 10%, which changes no count. Every other commit
edits the model's file to no effect. Exits 1 if the commits named are not those two.
"""

import argparse
import random
import re
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from gate_accuracy import MODEL, git

COMMITS = 20


def plant(root: Path, wider_at: int, slower_at: int) -> list[str]:
    """Gives each commit's id, from the one before the range."""
    git(root, "init", "-q")
    (root / "suite.yaml").write_text("models: [net.py:build]\ndevice: cpu\n")
    ids = []
    for number in range(COMMITS + 1):
        text = MODEL.format(slowdown=0.1 if number >= slower_at else 0.0)
        if number >= wider_at:
            text = text.replace("nn.Linear(64, 10)", "nn.Linear(64, 1000)")
        (root / "net.py").write_text(f"{text}\nREVISION = {number}\n")
        git(root, "add", ".")
        git(root, "commit", "-qm", f"Revision {number}")
        ids.append(git(root, "rev-parse", "HEAD")[:10])
    return ids


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, default=0, help="chooses the two commits")
    parser.add_argument("--out", type=Path, help="keep the page and the plot here")
    options = parser.parse_args()
    planted = random.Random(options.seed).sample(range(1, COMMITS + 1), 2)
    with tempfile.TemporaryDirectory() as repository, tempfile.TemporaryDirectory() as scratch:
        ids, out = plant(Path(repository), *planted), (options.out or Path(scratch)).resolve()
        command = ["vitbench", "history", "suite.yaml", f"HEAD~{COMMITS}..HEAD", "--out", str(out)]
        start = time.monotonic()
        subprocess.run([sys.executable, "-m", *command], cwd=repository, check=True)
        seconds = time.monotonic() - start
        findings = (out / "history.md").read_text().partition("\n## ")[0]
    # A stretch that could not be timed well enough is reported, and is not blamed.
    blame, unsure = re.subn(".*could not tell.*", "", findings)
    named, expected = set(re.findall(r"\b[0-9a-f]{10}\b", blame)), {ids[n] for n in planted}
    print(f"Planted {sorted(expected)}, named {sorted(named)}, in {seconds:.0f} s.")
    print(f"Stretches whose timing could not tell: {unsure}.")
    sys.exit(named != expected)


if __name__ == "__main__":
    main()
