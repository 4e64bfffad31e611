"""The command line. Commands import what they need when they run, so `--help` needs no torch."""

from __future__ import annotations

import os
import signal
import sys

import typer

from vitbench.cli import check, count
from vitbench.cli import read as inspect
from vitbench.cli import run as measure
from vitbench.schema.errors import InputError

app = typer.Typer(
    help="What a vision model really costs, and whether a paper's efficiency claim is true.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"]},
)
for _command in (measure.run, count.count, measure.bench, measure.profile):
    app.command()(_command)
for _reader in (inspect.report, inspect.compare, inspect.pick, check.check, inspect.schema):
    app.command()(_reader)
app.command("list")(inspect.list_builtins)


def main() -> None:
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(143))
    os.environ.setdefault("KINETO_LOG_LEVEL", "6")  # or torch's profiler chatters on stderr
    try:
        app(prog_name="vitbench")
    except InputError as error:
        print(f"vitbench: {error}", file=sys.stderr)
        sys.exit(2)
    except OSError as error:
        print(f"vitbench: {error}", file=sys.stderr)
        sys.exit(1)
    except KeyboardInterrupt:
        sys.exit(130)
