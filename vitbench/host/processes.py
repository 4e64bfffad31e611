"""What a parent holds of a process that it started, on any system."""

from typing import Any, NamedTuple, Protocol


class Channel(Protocol):
    """One end of a `multiprocessing.Pipe`."""

    def send(self, message: Any, /) -> None: ...
    def recv(self) -> Any: ...
    def poll(self, seconds: float = 0, /) -> bool: ...
    def close(self) -> None: ...


class Tree(Protocol):
    """A process and whatever it starts. None of them outlives the parent, however that ends."""

    def is_alive(self) -> bool: ...

    def freeze(self, frozen: bool) -> None:
        """Stop or continue them all."""

    def end(self) -> int | None:
        """Kill them all. Return the first one's exit code, unless that is lost."""


class Child(NamedTuple):
    tree: Tree
    channel: Channel


class CannotStart(Exception):
    """In words, why this way of starting processes is of no use."""


class Starter(Protocol):
    """A way to get fresh processes that have made their imports. Any thread may call it."""

    #: The memory that each process needs before it does anything, and shares with no other.
    process_bytes: int

    def start(self) -> Child:
        """Return a process that is ready, or raise CannotStart."""

    def hold(self, held: bool) -> None:
        """Stop or resume all work that `start` is not waiting for."""

    def close(self) -> None:
        """End every process that it has not handed out."""
