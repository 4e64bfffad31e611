"""Windows: a tree of processes is a job object, and an open file cannot be replaced."""

import _winapi
import errno
import os
import re
import shutil
import subprocess
import sys
import time
import winreg
from collections.abc import Collection, Sequence
from contextlib import suppress
from multiprocessing import connection
from pathlib import Path

import psutil

from vitbench.host import paths
from vitbench.host.processes import Channel, Child
from vitbench.host.systems import windows_api
from vitbench.host.systems.base import System, ThreadTime

assert sys.platform == "win32"

_CRASHES = {
    0xC0000005: "an access violation",
    0xC0000017: "a lack of memory",
    0xC000001D: "an illegal instruction",
    0xC00000FD: "a stack overflow",
    0xC0000374: "a corrupted heap",
    0xC0000409: "an abort",
}
_FIRST_CRASH_CODE = 0xC0000000
_CPU_KEY = r"HARDWARE\DESCRIPTION\System\CentralProcessor\0"
# A virus scanner or an indexer holds a new file for a moment.
_PAUSES_BEFORE_REPLACING = (0, 0.05, 0.2, 0.5, 1)


class _Job:
    def __init__(self, first: subprocess.Popen[bytes]) -> None:
        self._first, self._job = first, windows_api.Job(first.pid)
        self._frozen: list[psutil.Process] = []

    def is_alive(self) -> bool:
        return self._first.poll() is None

    def freeze(self, frozen: bool) -> None:
        """Suspend or resume the job's processes.

        Windows counts suspensions, so none is suspended twice.
        """
        while self._frozen and not frozen:
            with suppress(psutil.Error, OSError):
                self._frozen.pop().resume()
        for pid in self._job.pids() if frozen and not self._frozen else ():
            with suppress(psutil.Error, OSError):
                (process := psutil.Process(pid)).suspend()
                self._frozen.append(process)

    def end(self) -> int:
        self._job.kill()
        return self._first.wait()


def _share(source: str | Path, link: str | Path) -> None:
    try:
        os.link(source, link)
    except OSError:  # on another drive
        shutil.copyfile(source, link)


class Windows(System):
    name, has_windows_gpus = "Windows", True
    lacks = {
        "waiting_time": "Windows does not say how long a thread waited for a core, so disturbed turns are not set aside.",
        "resident_peak": "Outside torch, it is the peak of resident memory during a call, which Windows does not give.",
    }

    def spawn(self, module: str, arguments: Sequence[str], environment: dict[str, str]) -> Child:
        ours, theirs = connection.Pipe()
        # A virtual environment's python.exe only starts the real one, which would miss the job.
        python = getattr(sys, "_base_executable", sys.executable)
        if python != sys.executable:
            environment = environment | {"__PYVENV_LAUNCHER__": sys.executable}
        with theirs:
            os.set_handle_inheritable(theirs.fileno(), True)
            process = subprocess.Popen(
                [python, "-P", "-m", module, str(theirs.fileno()), *arguments],
                stdin=subprocess.DEVNULL,
                stdout=subprocess.DEVNULL,
                stderr=subprocess.DEVNULL,
                startupinfo=subprocess.STARTUPINFO(
                    lpAttributeList={"handle_list": [theirs.fileno()]}
                ),
                creationflags=subprocess.CREATE_NO_WINDOW | subprocess.CREATE_NEW_PROCESS_GROUP,
                env=environment,
            )
        return Child(_Job(process), ours)

    def inherited_channel(self, word: str) -> Channel:
        windows_api.run_at_full_speed()
        os.set_handle_inheritable(int(word), False)
        return connection.PipeConnection(int(word))

    def cause_of_death(self, code: int) -> str | None:
        if code < _FIRST_CRASH_CODE:
            return None
        return f"killed by {_CRASHES.get(code, 'an exception')} (0x{code:X})"

    def cpu_name(self) -> str:
        with suppress(OSError), winreg.OpenKey(winreg.HKEY_LOCAL_MACHINE, _CPU_KEY) as key:
            return winreg.QueryValueEx(key, "ProcessorNameString")[0].strip()
        return super().cpu_name()

    def allowed_cores(self) -> list[int]:
        return sorted(psutil.Process().cpu_affinity()) or super().allowed_cores()

    def fast_cores(self) -> list[int]:
        allowed, kinds = self.allowed_cores(), windows_api.efficiency_classes()
        fastest = max(kinds.get(core, 0) for core in allowed)
        return [core for core in allowed if kinds.get(core, 0) == fastest]

    def thread_times(self) -> dict[int, ThreadTime]:
        threads = psutil.Process().threads()
        return {
            thread.id: ThreadTime(thread.user_time + thread.system_time, None) for thread in threads
        }

    def pin(self, thread: int, cores: Collection[int]) -> None:
        with suppress(OSError):  # the thread has ended
            windows_api.pin(thread, cores)

    def lifetime_peak_bytes(self) -> int:
        return psutil.Process().memory_info().peak_wset

    def mapped_files(self) -> set[str]:
        return {memory_map.path for memory_map in psutil.Process().memory_maps()}

    def replace(self, draft: Path, target: Path) -> None:
        for seconds in _PAUSES_BEFORE_REPLACING:
            time.sleep(seconds)
            with suppress(PermissionError):
                return super().replace(draft, target)
        raise PermissionError(errno.EACCES, "Another program has it open, or it is read-only")

    def link(self, link: Path, source: Path) -> None:
        """Link without a symbolic link, which takes a privilege that most accounts lack."""
        if not source.is_dir():
            return _share(source, link)
        try:
            _winapi.CreateJunction(str(source), str(link))
        except OSError:  # on a network drive
            shutil.copytree(source, link, copy_function=_share, dirs_exist_ok=True)

    def check_name(self, path: Path) -> None:
        for name in path.parts[bool(path.anchor) :]:
            if not paths.suits_windows(name):
                raise OSError(errno.EINVAL, f"Windows allows no file to be named {name}", str(path))

    def is_broken_pipe(self, error: Exception) -> bool:
        if not isinstance(error, OSError) or error.filename:
            return False
        return error.errno in (errno.EPIPE, errno.EINVAL)

    def quote(self, word: str) -> str:
        """Quote a word for cmd and PowerShell, which each expand something within double quotes."""
        if re.fullmatch(r"[\w.:/\\=+-]+", word):
            return word
        if re.search(r'[$`%!"\u201c-\u201e]|\\$', word):
            return "'" + re.sub("['\u2018-\u201b]", r"\g<0>\g<0>", word) + "'"
        return f'"{word}"'
