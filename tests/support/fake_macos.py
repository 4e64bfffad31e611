"""Makes this process take itself for an Apple silicon Mac's. A worker does so by preloading it."""

import os

from vitbench.host import systems
from vitbench.host.systems import macos

APPLE_SILICON = {"machdep.cpu.brand_string": "Apple M2", "hw.optional.arm.FEAT_BF16": "1"}


def pretend(set_attribute, delete_attribute, sysctl=APPLE_SILICON):
    set_attribute(systems, "this", macos.MacOS())
    set_attribute(macos, "sysctl", lambda name: sysctl.get(name, ""))
    for name in {"sched_getaffinity", "sched_setaffinity", "fork"} & {*dir(os)}:
        delete_attribute(os, name)


if os.environ.get("FAKE_MACOS"):
    pretend(setattr, delattr)
