"""The fork server. It must never run a torch operator or touch CUDA: neither survives a fork."""

import faulthandler
import gc
import importlib
import os
import signal
import socket
import sys
import traceback
from contextlib import suppress
from multiprocessing.connection import Connection
from typing import NoReturn

import psutil

from vitbench.host import nvidia

_TASKS = "vitbench.worker.tasks"


def _work(channel: Connection) -> NoReturn:
    code = 1
    try:
        os.setpgid(0, 0)
        signal.signal(signal.SIGTERM, signal.SIG_DFL)
        sys.path[:], folder, log, environment = channel.recv()
        os.environ.update(environment)
        os.chdir(folder)
        output = os.open(log or os.devnull, os.O_WRONLY | os.O_CREAT | os.O_APPEND, 0o666)
        for stream in (1, 2):
            os.dup2(output, stream)
        faulthandler.enable()
        sys.dont_write_bytecode = True  # the user's tree is left as it was
        importlib.import_module(_TASKS).serve(channel)
    except (EOFError, ConnectionError):
        code = 0  # the parent has heard all that it wanted
    except BaseException:
        traceback.print_exc()
    finally:
        with suppress(OSError):
            sys.stdout.flush()
        os._exit(code)


def _fork(control: Connection) -> int:
    with socket.socket(fileno=os.dup(control.fileno())) as carrier:
        _, (descriptor,), _, _ = socket.recv_fds(carrier, 1, 1)
    pid = os.fork()
    if not pid:
        control.close()
        _work(Connection(descriptor))
    os.close(descriptor)
    with suppress(OSError):
        os.setpgid(pid, pid)  # on both sides, so that it holds whichever runs first
    return pid


def _end(pid: int) -> int:
    with suppress(ProcessLookupError, PermissionError):
        os.killpg(pid, signal.SIGKILL)
    return os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])


def serve(control: Connection) -> None:
    workers: set[int] = set()
    try:
        while True:
            request, *args = control.recv()
            if request == "fork":
                workers.add(pid := _fork(control))
                control.send(pid)
            elif request == "alive":
                ours = args[0] in workers  # else an earlier server started it
                control.send(ours and psutil.Process(args[0]).status() != psutil.STATUS_ZOMBIE)
            elif args[0] in workers:
                workers.remove(args[0])
                control.send(_end(args[0]))
            else:
                control.send(None)
    except (EOFError, OSError):
        pass
    finally:
        for pid in workers:
            _end(pid)


def _preload(module: str) -> None:
    """If it starts CUDA, the server begins again without it, and each worker imports it."""
    with suppress(Exception):  # the worker that needs it will say what is wrong
        importlib.import_module(module)
    if nvidia.cuda_has_started():
        os.execv(sys.executable, [word for word in sys.orig_argv if word != module])


if __name__ == "__main__":
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(143))
    gc.disable()
    importlib.import_module(_TASKS)
    for module in sys.argv[2:]:
        _preload(module)
    gc.freeze()  # or each worker's first collection would copy every page
    gc.enable()
    serve(Connection(int(sys.argv[1])))
    os._exit(0)
