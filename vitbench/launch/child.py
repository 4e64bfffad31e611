"""A worker's first steps, whether it was forked or spawned."""

import faulthandler
import gc
import importlib
import io
import os
import sys
import traceback
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple, NoReturn

from vitbench.host import systems
from vitbench.host.processes import Channel

_TASKS = "vitbench.worker.tasks"


class Orders(NamedTuple):
    """The first message that a worker gets. It answers once it has carried them out."""

    path: list[str]
    folder: Path
    log: Path | None
    environment: dict[str, str]
    #: Modules that not every worker needs.
    imports: tuple[str, ...]
    #: Its `process_bytes`, by the starter's estimate.
    unshared_bytes: int


def _import(modules: Iterable[str]) -> None:
    gc.disable()
    for module in modules:
        with suppress(Exception):  # the task that needs it will say what is wrong
            importlib.import_module(module)
    gc.freeze()  # or a forked worker's first collection would copy every page
    gc.enable()


def prepare(preload: Iterable[str]) -> None:
    """Import what every worker needs, before any is forked."""
    gc.disable()
    importlib.import_module(_TASKS)
    _import(preload)


def _write_to(log: Path | None) -> None:
    with Path(log or os.devnull).open("ab") as output:
        for number, stream in enumerate((sys.stdout, sys.stderr), 1):
            os.dup2(output.fileno(), number)
            if isinstance(stream, io.TextIOWrapper):
                stream.reconfigure(encoding="utf-8", errors="backslashreplace")


def work(channel: Channel) -> NoReturn:
    """Carry out the orders, then serve requests until the parent closes the channel."""
    code = 1
    try:
        orders: Orders = channel.recv()
        _import(orders.imports)
        sys.path[:] = orders.path
        os.environ.update(orders.environment)
        os.chdir(orders.folder)
        _write_to(orders.log)
        faulthandler.enable()
        sys.dont_write_bytecode = True  # the user's tree is left as it was
        channel.send((True, None))
        importlib.import_module(_TASKS).serve(channel, orders.unshared_bytes)
    except (EOFError, ConnectionError):
        code = 0  # the parent has heard all that it wanted
    except BaseException:
        traceback.print_exc()
    finally:
        with suppress(OSError):
            sys.stdout.flush()
        os._exit(code)


def _spawned(word: str, *preload: str) -> None:
    """Run a spawned worker. It sends None once it is ready, or else what went wrong."""
    channel = systems.this.inherited_channel(word)
    try:
        prepare(preload)
    except Exception as error:
        return channel.send(f"{type(error).__name__}: {error}")
    channel.send(None)
    work(channel)


if __name__ == "__main__":
    _spawned(*sys.argv[1:])
