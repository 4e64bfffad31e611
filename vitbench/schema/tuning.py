"""What `tune` is asked, what a runtime offers it, and the answer that it leaves in a run folder."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any, Literal, NamedTuple

from vitbench.schema.axes import Frozen
from vitbench.schema.metrics import Quantity
from vitbench.schema.preprocessing import Preprocessing

Goal = Literal["latency", "throughput"]
SHIP = "ship"
#: The line by which the shipped lines find their files.
HERE = "HERE = Path(__file__).resolve().parent"


class Offer(NamedTuple):
    """Values on some axes."""

    settings: Mapping[str, Any]
    #: It takes a minute or more, so it is tried last.
    is_slow_to_build: bool = False
    #: The axes on which it follows the best torch candidate so far.
    inherits: tuple[str, ...] = ()
    #: The options of `quantise` to try, in order, if it loses too much.
    rescues: tuple[str, ...] = ()


class Survey(NamedTuple):
    offers: list[Offer]
    #: What this machine lacks, in sentences.
    untried: list[str]


class Wish(Frozen):
    goal: Goal = "latency"
    #: In points of top-1, and as a relative distance. With neither, nothing lossy is admitted.
    max_drop: float | None = None
    max_error: float | None = None
    #: Those to try for throughput, the first being where every candidate starts.
    batch_sizes: tuple[int, ...] = ()
    runtimes: tuple[str, ...] = ()


class Shipment(Frozen):
    #: From the run's folder. None if the winner is torch with some settings.
    file: str | None = None
    #: Of that file and of its weights, by name.
    sha256: dict[str, str] = {}
    preprocessing: Preprocessing | None = None
    code: str = ""
    #: The names of files that the model reads, and that are hidden or outside its project.
    not_copied: tuple[str, ...] = ()
    #: Why the code may not give the winner's outputs. None once it has been seen to.
    doubt: str | None = None

    def code_for(self, run_folder: Path) -> str:
        """Return the lines in a form that can be pasted into a program elsewhere."""
        return self.code.replace(HERE, f"HERE = Path({str(run_folder.resolve() / SHIP)!r})")


class Tuned(Frozen):
    """tuned.json. Cases are named by their ids."""

    wish: Wish
    winner: str
    eager: str
    speedup: Quantity
    #: False if the speed-up is from the timing that chose the winner, which flatters it.
    timed_afresh: bool
    #: Why each other candidate lost.
    fates: dict[str, str]
    untried: list[str]
    notices: list[str]
    #: False if time ran out or it was stopped, so that resuming may find better.
    complete: bool
    seconds: float
    shipment: Shipment = Shipment()

    @property
    def has_no_answer(self) -> bool:
        """Tell whether the race was cut short with eager ahead, which cannot show that nothing is faster."""
        return not self.complete and self.winner == self.eager
