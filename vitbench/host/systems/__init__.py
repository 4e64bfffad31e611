"""`this` is the system that we are on. Read it as `systems.this`, so that a test can replace it."""

import sys

from vitbench.host.systems.base import System

this: System
if sys.platform == "win32":
    from vitbench.host.systems.windows import Windows

    this = Windows()
elif sys.platform == "darwin":
    from vitbench.host.systems.macos import MacOS

    this = MacOS()
else:
    from vitbench.host.systems.linux import Linux

    this = Linux()
