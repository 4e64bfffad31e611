"""A device's profile: what each kind of work costs there, where that came from, and how well it holds."""

import functools
from importlib import resources
from pathlib import Path
from typing import Annotated, Literal

import yaml
from pydantic import ConfigDict, Field, PositiveFloat, PositiveInt, ValidationError

from vitbench.schema import names
from vitbench.schema.axes import Frozen
from vitbench.schema.errors import InputError, did_you_mean, first_problem

_SHIPPED = Path(str(resources.files("vitbench") / "data" / "profiles"))
_MOST_BYTES = 1_000_000
_MEMORY_GIB = {"RTX 3090": 24, "RTX 4090": 24, "RTX 5090": 32, "RTX Pro 6000 Max-Q": 96}


class _Strict(Frozen):
    model_config = ConfigDict(extra="forbid", allow_inf_nan=False)


class Cost(_Strict):
    #: For one unit of the term, with none of its traits.
    seconds: PositiveFloat
    factors: dict[str, PositiveFloat] = {}


class Costs(_Strict):
    #: The host's time for each operator, which the device's work hides if that takes longer.
    launch_seconds: PositiveFloat
    terms: Annotated[dict[str, Cost], Field(min_length=1)]


class Errors(_Strict):
    """Of the estimated throughput, as shares of the measured."""

    median: float
    percentile_90: float
    rank_correlation: float


class HeldOut(_Strict):
    """On families that the fit had not seen."""

    rows: PositiveInt
    models: PositiveInt
    families: PositiveInt
    operators: Errors
    macs_alone: Errors
    #: The measured throughput was within these multiples of the estimate for 90% of the rows.
    interval: tuple[PositiveFloat, PositiveFloat]
    #: The share of rows within an interval that was found without their family.
    interval_holds: float


class Seen(_Strict):
    """The least and the most among the rows."""

    batch_sizes: tuple[PositiveInt, PositiveInt]
    usual_batch_size: PositiveInt
    pixels: tuple[PositiveInt, PositiveInt]
    step_seconds: tuple[PositiveFloat, PositiveFloat]


class ProfileSettings(_Strict):
    hardware: str
    precision: str
    cast: str | None = None
    compile: bool = False
    channels_last: bool = False

    @property
    def memory_bytes(self) -> int | None:
        """Return the GPU's memory, which is known for those whose profiles are shipped."""
        return _MEMORY_GIB.get(self.hardware, 0) * 2**30 or None

    def describe(self) -> str:
        words = [self.hardware, f"{self.precision} {self.cast or ''}".strip()]
        words.append("compiled" if self.compile else "eager")
        return ", ".join([*words, "channels-last"] if self.channels_last else words)


class DeviceProfile(_Strict):
    #: The terms and traits that the costs are for.
    format: Literal[1] = 1
    settings: ProfileSettings
    source: str
    held_out: HeldOut
    seen: Seen
    costs: Costs

    def text(self) -> str:
        return yaml.safe_dump(
            self.model_dump(mode="json"), sort_keys=False, default_flow_style=None, width=100
        )


def shipped() -> dict[str, Path]:
    return {file.stem: file for file in sorted(_SHIPPED.glob("*.yaml"))}


def spelled(name: str) -> str:
    """Return a shipped profile's name however it is typed, such as "RTX 4090", and any other as it is."""
    bare = "".join(filter(str.isalnum, name.lower())).removeprefix("nvidia").removeprefix("geforce")
    known = {key.replace("-", "").removeprefix("rtx"): key for key in shipped()}
    return known.get(bare.removeprefix("rtx"), name)


def load(name: str, folder: Path = Path()) -> DeviceProfile:
    """Load a profile that is shipped, or a file from `calibrate`."""
    file = shipped().get(spelled(name)) or names.file_of(name, folder)
    if not file.is_file():
        raise InputError(
            f"There is no GPU profile {name!r}.{did_you_mean(name, shipped())} Give one of "
            f"{', '.join(shipped())}, or a file from `vitbench calibrate`."
        )
    if file.stat().st_size > _MOST_BYTES:
        raise InputError(f"{file} is over {_MOST_BYTES:,} bytes, and so is no GPU profile.")
    try:
        return _parsed(file.read_bytes())
    except (yaml.YAMLError, ValidationError, RecursionError) as error:
        problem = (
            first_problem(error)
            if isinstance(error, ValidationError)
            else " ".join(str(error).split())
        )
        raise InputError(
            f"{file} is damaged, or is not a GPU profile ({problem}). `vitbench calibrate` makes one."
        ) from None


@functools.lru_cache(maxsize=16)
def _parsed(content: bytes) -> DeviceProfile:
    return DeviceProfile.model_validate(yaml.safe_load(content))
