"""The keys `dataset`, and a model's `preprocess` and `scored_at`."""

from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field, model_validator

from vitbench.schema.accuracy import Dataset
from vitbench.schema.axes import AXES
from vitbench.schema.preprocessing import Preprocessing
from vitbench.schema.sections import BadKey, Section
from vitbench.schema.spellings import Several, Size, choice

_CropMode: Any = choice("center", "squash", "border", centre="center")
_Filter: Any = choice(
    "nearest",
    "bilinear",
    "bicubic",
    "lanczos",
    "box",
    "hamming",
    linear="bilinear",
    cubic="bicubic",
)
_Channels: Any = choice("rgb", "bgr")
_Precision: Any = AXES["precision"].typed
_TIMM_SPELLING = {"crop_pct": "crop_fraction"}
_MOST_STD_OF_ONE = 4


class DatasetKeys(Section):
    """Labelled images, on which `accuracy` is measured."""

    path: Annotated[str, Field(min_length=1)]
    """A folder, a .parquet or .tar file, or a pattern of such files."""
    labels: str | None = None
    """A file with each image's name and label. For Parquet, the column of labels."""
    classes: str | tuple[str, ...] | None = None
    """The classes in order, or a file of them."""
    limit: Annotated[int, Field(ge=1)] | None = None
    """Score a seeded sample of this many."""

    def for_a_case(self) -> Dataset:
        return Dataset(**self.model_dump())


DatasetEntry = Annotated[
    DatasetKeys,
    BeforeValidator(
        lambda given: {"path": str(given)} if isinstance(given, str | int) else given,
        json_schema_input_type=str | DatasetKeys,
    ),
]


class PreprocessKeys(Section):
    """How a picture becomes this model's input. What is left out is as its library says."""

    crop_fraction: Annotated[float, Field(ge=0.1, le=2)] | None = None
    crop_mode: _CropMode | None = None
    interpolation: _Filter | None = None
    mean: Several[Annotated[float, Field(ge=0, le=255)]] | None = None
    """Of pixels from 0 to 1. If it or `std` is far too large for that, both are of 0 to 255."""
    std: Several[Annotated[float, Field(gt=0)]] | None = None
    channels: _Channels | None = None
    exif: bool | None = None
    """Whether a picture is turned as its EXIF tag says."""

    @model_validator(mode="after")
    def _fits_the_channels(self) -> Self:
        for key in ("mean", "std"):
            if len(getattr(self, key) or [0]) not in (1, 3):
                raise BadKey((key,), "give one number, or one for each of the three channels.")
        if max(self.mean or [0]) > 1 and not self.std:
            raise BadKey(("mean",), "this is of pixels from 0 to 255, so give `std` of those too.")
        return self

    @property
    def _is_of_255(self) -> bool:
        return max(self.mean or [0]) > 1 or min(self.std or [0]) > _MOST_STD_OF_ONE

    def check_scale(self) -> None:
        """Raise ValueError if one of the two seems to be of pixels from 0 to 1, and the other not."""
        mean, std = max(self.mean or [1]), min(self.std or [1])
        if self._is_of_255 and (0 < mean <= 1 or std < 1):
            raise ValueError(
                "give both `mean` and `std` of pixels from 0 to 1, or both of pixels from 0 to 255."
            )

    def for_a_case(self) -> dict[str, Any]:
        settings, white = self.model_dump(exclude_none=True), 255 if self._is_of_255 else 1
        for key in settings.keys() & {"mean", "std"}:
            settings[key] = [level / white for level in settings[key]] * (3 // len(settings[key]))
        return settings


def _preprocess_keys(given: Any) -> Any:
    if isinstance(given, str):
        if given.strip().casefold() != "imagenet":
            raise ValueError(
                f"write `imagenet`, or keys such as {{mean: 0.5, std: 0.5}}, not {given!r}."
            )
        return Preprocessing().model_dump(include={"mean", "std"})
    return (
        {_TIMM_SPELLING.get(k, k): v for k, v in given.items()}
        if isinstance(given, dict)
        else given
    )


PreprocessEntry = Annotated[
    PreprocessKeys,
    BeforeValidator(_preprocess_keys, json_schema_input_type=Literal["imagenet"] | PreprocessKeys),
]


class ScoredAt(Section):
    """What a model's `scores` were taken at, if that is not fp32 at its usual size."""

    size: Size | None = None
    precision: _Precision | None = None
