"""What the benchmarks of whole commands share."""

import os
import subprocess
import sys
from collections.abc import Mapping


def vitbench(*arguments: object, **environment: str) -> None:
    """Run a command in a fresh process, with its output on standard error."""
    command = [sys.executable, "-P", "-m", "vitbench", *map(str, arguments)]
    subprocess.run(command, env=os.environ | environment, stdout=sys.stderr, check=True)


def show(columns: Mapping[str, Mapping[str, str]]) -> None:
    """Print a Markdown table, from each column's heading to its cells by row."""
    print(f"| | {' | '.join(columns)} |\n|---{'|---' * len(columns)}|")
    for row in dict.fromkeys(row for cells in columns.values() for row in cells):
        print(f"| {row} | {' | '.join(cells.get(row, '') for cells in columns.values())} |")
