"""What a parent may ask of a worker, and the type of each answer. No torch."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Generic, Literal, NamedTuple, TypeVar

from vitbench.schema.case import Case
from vitbench.schema.errors import Failure
from vitbench.schema.identity import Identity
from vitbench.schema.profile import Profile
from vitbench.schema.record import InputCycle, Record
from vitbench.schema.rounds import TurnResult
from vitbench.schema.tuning import Shipment, Survey
from vitbench.schema.turns import Footprint
from vitbench.store import Machine
from vitbench.timing.keys import Timing
from vitbench.worker.imports import Reads
from vitbench.worker.redirect import Redirect

if TYPE_CHECKING:  # each spawned worker would pay a tenth of a second for it
    from vitbench.suite.loading import LoadedSuite

Answer = TypeVar("Answer")
EXAMPLE_FILE = "example.npz"


@dataclass(frozen=True)
class Job:
    """One case, and what its worker must know."""

    case: Case
    timing: Timing
    folder: Path
    memory_limit: int | None = None
    #: Which GPU of a pool runs a `cuda` case.
    device: str | None = None
    #: The CPU's best rate, if it is known, to skip hopeless cases before they are built.
    cpu_macs_per_second: float | None = None
    #: The best rate that the same model has shown at a smaller size, likewise.
    own_macs_per_second: float | None = None
    log: Path | None = None
    #: Where exported files are kept for the other cases of the run.
    exports: Path | None = None
    #: Where each image's prediction is kept, and where a stopped scoring is found again.
    predictions: Path | None = None
    #: What an earlier process built for this case. Building anything else is a failure.
    identity: Identity | None = None
    #: The least batch that has left a GPU unusable to its process. The search stays under it.
    spoiling_batch: int | None = None
    #: Whether its record is kept, and so needs an identity.
    is_stored: bool = True
    #: How its inputs change between timed calls, as its set-up found.
    input_cycle: InputCycle | None = None
    #: The case's record from before its suite grew. What this job measures is added to that.
    kept: Record | None = None
    #: For a check: import our models again, and from where.
    fresh_models: bool = False
    redirect: Redirect | None = None

    def placed_on(self, gpu: str) -> "Job":
        return replace(self, device=gpu) if self.case.takes_any_gpu else self

    def failed(self, failure: Failure, so_far: Record | None = None) -> Record:
        record = so_far or Record(case=self.case)
        return record.but(status=failure.status, reason=failure.reason)


class Scoring(NamedTuple):
    """How far a worker is through a dataset."""

    case: Case
    done: int
    total: int


class SpoiledBy(NamedTuple):
    """The search for the largest batch has ended its worker, and must go on in another."""

    batch: int


class Findings(NamedTuple):
    machine: Machine
    versions: dict[str, str]
    #: How many there are of each kind of device.
    devices: dict[str, int]
    #: The file behind each name that points to the user's code.
    files: dict[str, Path]
    #: A digest of each file of the user's that importing that code brought in.
    imported: dict[str, str]
    cpu_macs_per_second: float | None
    #: Of the weights and the dataset, by what the suite calls them.
    digests: dict[str, str]
    #: Why torch cannot use the GPUs that this machine seems to have.
    broken_driver: str | None = None
    #: Those of the suite that, as installed here, run on a CPU alone.
    runtimes_without_gpu: frozenset[str] = frozenset()


class Request(Generic[Answer]):
    """`tasks.answer` has the worker's side of each."""


@dataclass(frozen=True)
class Complete(Request["LoadedSuite"]):
    """Settle the wildcards and native sizes that take a library."""

    loaded: "LoadedSuite"


@dataclass(frozen=True)
class Preflight(Request[Findings]):
    """Describe the machine and check these cases' names."""

    cases: list[Case]
    folder: Path


@dataclass(frozen=True)
class Export(Request[bool]):
    """Make the file that the job's runtime loads. With False it has none, and nothing was done."""

    job: Job


@dataclass(frozen=True)
class Measure(Request[Record]):
    """Take every figure that turns do not give, and keep the case for the requests below."""

    job: Job


@dataclass(frozen=True)
class Rebuild(Request[list[str]]):
    """Build the job's model, and name the parts that differ from the job's `identity`."""

    job: Job


@dataclass(frozen=True)
class Finish(Request[tuple[Record, Footprint]]):
    """Add to `record` what would disturb a later timing here, and say what room the case needed."""

    record: Record


@dataclass(frozen=True)
class MeasureProfile(Request[Profile]):
    """Of the case that this worker has prepared, whose `record` has its latency."""

    record: Record
    trace_file: Path
    with_ceilings: bool


@dataclass(frozen=True)
class Prepare(Request[None]):
    """Only set the case up, and keep it for the requests below, beside any that it has already."""

    job: Job


@dataclass(frozen=True)
class WarmUp(Request[None]):
    """Get ready for turns, and then keep the main thread on `core`."""

    core: int | None = None
    #: The id of one of its cases. By default the latest.
    case: str | None = None


@dataclass(frozen=True)
class TakeTurn(Request[TurnResult]):
    """About `seconds` of calls for each figure."""

    seconds: float
    fewest_calls: int
    #: How many of our other workers are alive on its device.
    companions: int = 0
    case: str | None = None


@dataclass(frozen=True)
class SurveyRuntimes(Request[Survey]):
    """What these runtimes, or all, offer on the case's device."""

    case: Case
    runtimes: tuple[str, ...]


@dataclass(frozen=True)
class Ship(Request[Shipment]):
    """Put the job's file in `folder`, and say how to run it."""

    job: Job
    folder: Path


class TimeModules(Request[dict[str, float]]):
    """Each module's forward seconds, less its children's."""


class Lookup(NamedTuple):
    #: "unfit" is a model that is there, and does not take the case's weights or data.
    state: Literal["found", "absent", "unfit", "broken"]
    reason: str = ""


@dataclass(frozen=True)
class LookUp(Request[Lookup]):
    """Import the job's model, without building it."""

    job: Job


class ListReads(Request[Reads]):
    """Every file that a check's worker has imported or opened since its case began."""


class ListImports(Request[dict[str, Path]]):
    """The file of each module that the worker has imported since its case began."""
