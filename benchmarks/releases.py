"""Runs a benchmark's trials under this tree and under an earlier commit, turn about."""

import io
import json
import os
import subprocess
import sys
import tarfile
import tempfile
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

ROOT = Path(__file__).resolve().parents[1]
THIS_TREE = "this tree"
Trial = Callable[..., dict[str, Any]]


def serve(trial: Trial) -> None:
    """The child's side: a line of arguments in, and a line of results out."""
    for line in sys.stdin:
        arguments = json.loads(line)
        print(json.dumps(trial(*arguments) if arguments else {}), flush=True)


@contextmanager
def _environment(version: str) -> Iterator[dict[str, str]]:
    """One in which Python imports the vitbench of `version`."""
    with tempfile.TemporaryDirectory() as scratch:
        root = ROOT if version == THIS_TREE else Path(scratch)
        if version != THIS_TREE:
            archive = subprocess.check_output(["git", "-C", ROOT, "archive", version])
            with tarfile.open(fileobj=io.BytesIO(archive)) as files:
                files.extractall(root, filter="data")
        yield os.environ | {"PYTHONPATH": os.pathsep.join([str(root), str(root / "models")])}


def run(version: str, *arguments: str) -> None:
    """Run one of that version's commands."""
    with _environment(version) as environment:
        command = [sys.executable, "-P", "-m", "vitbench", *arguments]
        subprocess.run(command, env=environment, stdout=sys.stderr, check=True)


def show(columns: Mapping[str, Mapping[str, str]]) -> None:
    """Print a Markdown table, from each column's heading to its cells by row."""
    print(f"| | {' | '.join(columns)} |\n|---{'|---' * len(columns)}|")
    for row in dict.fromkeys(row for cells in columns.values() for row in cells):
        print(f"| {row} | {' | '.join(cells.get(row, '') for cells in columns.values())} |")


@contextmanager
def served(version: str, command: Sequence[str]) -> Iterator[Trial]:
    """`command` is a script that calls `serve`. It imports the vitbench of `version`."""
    with _environment(version) as environment:
        pipes: dict[str, Any] = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
        with subprocess.Popen([sys.executable, *command], env=environment, **pipes) as child:

            def trial(*arguments: Any) -> dict[str, Any]:
                assert child.stdin and child.stdout
                print(json.dumps(arguments), file=child.stdin, flush=True)
                return json.loads(child.stdout.readline())

            trial()  # with no arguments, it only says that it has finished starting
            yield trial
