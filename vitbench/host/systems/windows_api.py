"""The few calls to kernel32 that neither Python nor psutil offers."""

import ctypes
import struct
import sys
from collections.abc import Collection
from contextlib import suppress
from ctypes import wintypes
from typing import Any

assert sys.platform == "win32"

_kernel = ctypes.WinDLL("kernel32", use_last_error=True)
_PROCESS_SET_QUOTA_AND_TERMINATE, _THREAD_SET_AND_QUERY = 0x101, 0x60
_JOB_PROCESS_IDS, _JOB_EXTENDED_LIMITS = 3, 9
# Closing the job kills its processes, and one that crashes opens no dialogue box.
_KILL_ON_CLOSE, _DIE_ON_UNHANDLED_EXCEPTION = 0x2000, 0x400
_MOST_PROCESSES, _MOST_CORES = 1024, 2048
_POWER_THROTTLING, _EXECUTION_SPEED = 4, 1


def _call(name: str, *args: Any) -> wintypes.HANDLE:
    """Call a function that gives a handle or a truth, and raise if it gives zero."""
    function = _kernel[name]
    if name.startswith(("Create", "Open")):
        function.restype = wintypes.HANDLE
    if not (result := function(*args)):
        raise ctypes.WinError(ctypes.get_last_error())
    return wintypes.HANDLE(result)


class Job:
    """A process and all that it starts. They are killed when the process that made this ends."""

    def __init__(self, pid: int) -> None:
        self._handle = _call("CreateJobObjectW", None, None)
        limits = struct.pack("16xI124x", _KILL_ON_CLOSE | _DIE_ON_UNHANDLED_EXCEPTION)
        _call("SetInformationJobObject", self._handle, _JOB_EXTENDED_LIMITS, limits, len(limits))
        process = _call("OpenProcess", _PROCESS_SET_QUOTA_AND_TERMINATE, False, pid)
        try:
            _call("AssignProcessToJobObject", self._handle, process)
        finally:
            _call("CloseHandle", process)

    def pids(self) -> tuple[int, ...]:
        buffer = ctypes.create_string_buffer(8 + 8 * _MOST_PROCESSES)
        _call(
            "QueryInformationJobObject", self._handle, _JOB_PROCESS_IDS, buffer, len(buffer), None
        )
        (count,) = struct.unpack_from("4xI", buffer)
        return struct.unpack_from(f"8x{count}Q", buffer)

    def kill(self) -> None:
        _call("TerminateJobObject", self._handle, 1)
        _call("CloseHandle", self._handle)


def pin(thread: int, cores: Collection[int]) -> None:
    handle = _call("OpenThread", _THREAD_SET_AND_QUERY, False, thread)
    try:
        mask = ctypes.c_size_t(sum(1 << core for core in cores))
        _kernel.SetThreadAffinityMask(handle, mask)
    finally:
        _call("CloseHandle", handle)


def efficiency_classes() -> dict[int, int]:
    """Return each core's class. On a CPU with two kinds, the faster kind has the higher class."""
    buffer, length = ctypes.create_string_buffer(32 * _MOST_CORES), wintypes.ULONG()
    _call("GetSystemCpuSetInformation", buffer, len(buffer), ctypes.byref(length), None, 0)
    cores = struct.iter_unpack("12xHB3xB13x", buffer.raw[: length.value])
    return {core: kind for group, core, kind in cores if group == 0}


def run_at_full_speed() -> None:
    """Stop Windows from taking a process with no window for background work, and slowing it."""
    state = struct.pack("III", 1, _EXECUTION_SPEED, 0)
    with suppress(AttributeError, OSError):  # a Windows without this call does not throttle
        _call("SetProcessInformation", wintypes.HANDLE(-1), _POWER_THROTTLING, state, len(state))
