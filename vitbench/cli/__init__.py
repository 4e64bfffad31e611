"""The command line. Commands import what they need when they run, so `--help` needs no torch."""

import codecs
import io
import os
import signal
import sys
from pathlib import Path
from typing import Annotated

import typer

from vitbench.cli import (
    audit,
    check,
    count,
    doctor,
    estimate,
    history,
    pick,
    plot,
    profile,
    read,
    run,
    tune,
)
from vitbench.host import systems
from vitbench.schema.errors import Failure, InputError
from vitbench.schema.release import VERSION

# One character for each, so that columns stay in line.
_IN_ASCII = str.maketrans("×−–\u2014─━·…†‡‖±²³≈≤≥↑↓σµ", "x----=.~!^|~23~<>^vsu")

app = typer.Typer(
    help="What a vision model really costs, and whether a paper's efficiency claim is true.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"]},
)
for _command in (
    run.run,
    count.count,
    run.bench,
    audit.audit,
    profile.profile,
    tune.tune,
    estimate.estimate,
    estimate.calibrate,
):
    app.command()(_command)
for _reader in (read.report, read.compare, pick.pick, check.check, history.history, read.schema):
    app.command()(_reader)
app.command()(plot.plot)
app.command()(doctor.doctor)
app.command("list")(read.list_builtins)


def _print_version(asked: bool) -> None:
    if asked:
        print(f"vitbench {VERSION}")
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[
        bool, typer.Option("--version", help="Show the version.", callback=_print_version)
    ] = False,
) -> None:
    pass


def _plainly(error: UnicodeError) -> tuple[str, int]:
    """Stand in for a character that the console lacks: our own signs in ASCII, any other as its code."""
    assert isinstance(error, UnicodeEncodeError)
    text = error.object[error.start : error.end].translate(_IN_ASCII)
    return text.encode("ascii", "backslashreplace").decode(), error.end


def _prepare_streams() -> None:
    codecs.register_error("plainly", _plainly)
    for name in ("stdout", "stderr"):
        stream = getattr(sys, name)
        if stream is None:  # the shell closed it
            setattr(sys, name, Path(os.devnull).open("w", encoding="utf-8"))  # noqa: SIM115
        elif isinstance(stream, io.TextIOWrapper):
            # A file or a pipe gets the same bytes on every system, unless the user has chosen.
            is_settled = stream.isatty() or os.environ.get("PYTHONIOENCODING")
            stream.reconfigure(encoding=None if is_settled else "utf-8", errors="plainly")


def main() -> None:
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(143))
    os.environ.setdefault("KINETO_LOG_LEVEL", "6")  # or torch's profiler chatters on stderr
    _prepare_streams()
    try:
        try:
            app(prog_name="vitbench")
        finally:
            sys.stdout.flush()
    except (InputError, Failure, OSError) as error:
        # Python flushes once more as it exits, and must not fail then.
        sys.stdout = io.StringIO()
        if not systems.this.is_broken_pipe(error):
            print(f"vitbench: {error}", file=sys.stderr)
        refused = isinstance(error, InputError) or getattr(error, "status", "") == "unsupported"
        sys.exit(2 if refused else 1)
    except KeyboardInterrupt:
        sys.exit(130)
