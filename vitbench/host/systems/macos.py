"""macOS. Its frameworks start threads of their own, so a process that has imported torch may not fork."""

# Type checkers for other systems must stop before the imports that are empty there.
# ruff: noqa: E402

import functools
import resource
import subprocess
import sys
from collections.abc import Iterator

assert sys.platform != "win32"

from vitbench.host.systems.base import Remark
from vitbench.host.systems.posix import Posix


@functools.cache
def sysctl(name: str) -> str:
    """Return a value of `sysctl`, which is empty if this Mac has none."""
    done = subprocess.run(["/usr/sbin/sysctl", "-n", name], capture_output=True, check=False)
    return done.stdout.decode(errors="replace").strip()


class MacOS(Posix):
    name = "macOS"
    lacks = {
        "pinning": "macOS lets no program choose its cores, so a call may move between fast and slow ones.",
        "waiting_time": "macOS does not say how long a thread waited for a core, so disturbed turns are not set aside.",
        "resident_peak": "Outside torch, it is the peak of resident memory during a call, which macOS does not give.",
    }

    def cpu_name(self) -> str:
        return sysctl("machdep.cpu.brand_string") or super().cpu_name()

    def multiplies_bf16(self) -> bool:
        return sysctl("hw.optional.arm.FEAT_BF16") == "1"

    def lifetime_peak_bytes(self) -> int:
        return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss  # in bytes here

    def remarks(self) -> Iterator[Remark]:
        if sysctl("sysctl.proc_translated") == "1":
            yield Remark(
                "this Python is built for Intel, and Rosetta translates it",
                "Timings would be the translation's. Install a Python for arm64.",
                is_problem=True,
            )
        yield Remark("Apple's GPU is not supported", "Figures will be the CPU's.")
