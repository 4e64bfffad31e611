"""Starts each process afresh. Importing torch takes seconds, so the next few are started early."""

import threading
from collections import deque
from collections.abc import Sequence
from contextlib import suppress

from vitbench.host import resources, systems
from vitbench.host.processes import CannotStart, Child

_MOST_AT_ONCE = 6
_SHARE_OF_MEMORY = 0.25
_WAKING_SECONDS = 0.2


class Spawner:
    """A peer of the fork server. The processes that nobody has asked for yet are its spares."""

    #: About what importing torch takes.
    process_bytes = 2**29

    def __init__(self, module: str, preload: Sequence[str], environment: dict[str, str]) -> None:
        self._spawn = lambda: systems.this.spawn(module, preload, environment)
        room = int(_SHARE_OF_MEMORY * resources.available_bytes()) // self.process_bytes
        self._at_once = max(min(resources.cores(), room, _MOST_AT_ONCE), 1)
        self._lock = threading.Lock()
        self._spares: deque[Child] = deque()
        self._awaited: set[Child] = set()
        self._handed_out, self._held, self._closed = 0, False, False

    def _take(self) -> Child:
        with self._lock:
            if self._closed:
                raise CannotStart("The run has ended.")
            # A caller that has needed few processes so far may need no more.
            wanted = 1 if self._held else min(self._at_once, self._handed_out + 2)
            while len(self._spares) < wanted:
                self._spares.append(self._spawn())
            self._awaited.add(child := self._spares.popleft())
            self._handed_out += 1
            child.tree.freeze(False)
        return child

    def start(self) -> Child:
        child, fault = self._take(), "It ended while it imported torch."
        with suppress(EOFError, OSError):
            while not child.channel.poll(_WAKING_SECONDS) and child.tree.is_alive():
                pass
            if child.channel.poll():
                fault = child.channel.recv()
        with self._lock:
            if self._closed:
                raise CannotStart("The run has ended.")
            if fault:
                raise CannotStart(f"A worker could not start. {fault}")
            self._awaited.remove(child)
        return child

    def hold(self, held: bool) -> None:
        with self._lock:
            if held != self._held:
                self._held = held
                for spare in self._spares:
                    spare.tree.freeze(held)

    def close(self) -> None:
        with self._lock:
            self._closed = True
            while self._spares:
                self._spares.pop().tree.end()
            while self._awaited:
                self._awaited.pop().tree.end()
