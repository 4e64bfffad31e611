"""Options that several commands share, and the suite that flags stand for."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, TypeVar

from typer import Argument, Option

from vitbench.host import paths
from vitbench.schema.axes import AXES, SUITE_KEYS
from vitbench.schema.errors import InputError

if TYPE_CHECKING:
    from vitbench.suite.loading import LoadedSuite

Words = list[str] | None
Command = TypeVar("Command", bound=Callable[..., None])
_MODEL_HELP = (
    "A built-in name, timm:NAME, torchvision:NAME, hf:NAME, module:function, file.py:function, "
    "or an .onnx, .pt2 or TorchScript file."
)

SuiteName = Annotated[
    str, Argument(metavar="SUITE", help="A YAML file, or a built-in suite's name.")
]
Model = Annotated[str, Argument(metavar="MODEL", help=_MODEL_HELP)]
Models = Annotated[list[str], Argument(metavar="MODEL...", help=_MODEL_HELP)]
Out = Annotated[
    Path | None, Option("--out", "-o", help="Where to write. By default, under results/.")
]
Resolutions = Annotated[
    Words, Option("--resolution", "-r", help="A side, HxW or native. May be repeated.")
]
Resolution = Annotated[str | None, Option("--resolution", "-r", help="A side or HxW.")]
Devices = Annotated[Words, Option("--device", help=AXES["device"].help)]
ModelArgs = Annotated[
    Words,
    Option(
        "--arg", metavar="KEY=VALUE", help="For each model's constructor. A repeated key sweeps."
    ),
]
Resume = Annotated[bool, Option("--resume", help="Finish the run in --out, or add to it.")]
DryRun = Annotated[bool, Option("--dry-run", help="List the cases and measure nothing.")]
KeepFiles = Annotated[bool, Option("--keep-files", help="Keep the exported files, in exports/.")]
Json = Annotated[bool, Option("--json", help="Print JSON.")]
DatasetPath = Annotated[
    str | None, Option("--dataset", metavar="PATH", help="Labelled images to measure accuracy on.")
]
Labels = Annotated[str | None, Option(metavar="FILE", help="For --dataset: each image's label.")]
Classes = Annotated[str | None, Option(metavar="FILE", help="For --dataset: the classes in order.")]
Limit = Annotated[int | None, Option(min=1, help="For --dataset: score only this many images.")]


_INPUT_HELP = "One sample's shape, such as 3,8,H,W or ids=77:int64. Repeat it for each input."
_DATA_FLAGS = {
    "inputs": Annotated[Words, Option("--input", metavar="SHAPE", help=_INPUT_HELP)],
    "weights": Annotated[str | None, Option(metavar="FILE", help="A checkpoint, or pretrained.")],
    "head": Annotated[
        str | None, Option(metavar="upernet|fpn", help="A segmentation head, or its keys as YAML.")
    ],
    "preprocess": Annotated[
        str | None,
        Option(metavar="imagenet|YAML", help="For real images, such as '{mean: 0.5, std: 0.5}'."),
    ],
    "scored_output": Annotated[
        int | None, Option(metavar="N", help="Which of several outputs to score. -1 is the last.")
    ],
    "positive_above": Annotated[
        float | None, Option(metavar="X", help="For a single score: above this it means class 1.")
    ],
    "images": Annotated[str | None, Option(metavar="DIR", help="Real images in place of noise.")],
}


def with_axes(*names: str, without: Sequence[str] = ()) -> Callable[[Command], Command]:
    """Add a flag for each axis or those named, and for the data. They arrive in `**axes`."""

    def keyword(key: str, default: object, annotation: object) -> inspect.Parameter:
        return inspect.Parameter(
            key, inspect.Parameter.KEYWORD_ONLY, default=default, annotation=annotation
        )

    def flag(name: str) -> inspect.Parameter:
        axis, switch = AXES[name], AXES[name].typed is bool
        option = Option(f"--{name.replace('_', '-')}", *axis.short, help=axis.help)
        annotation: Any = Annotated[bool if switch else Words, option]
        return keyword(SUITE_KEYS[name], False if switch else None, annotation)

    def decorate(command: Any) -> Any:
        *parameters, _ = inspect.signature(command, eval_str=True).parameters.values()
        flags = [flag(name) for name in names or AXES if name not in without]
        flags += [
            keyword(key, None, annotation)
            for key, annotation in _DATA_FLAGS.items()
            if key not in without
        ]
        command.__signature__ = inspect.Signature([*parameters, *flags])
        command.__annotations__ = {
            parameter.name: parameter.annotation for parameter in [*parameters, *flags]
        }
        return command

    return decorate


def split(words: Sequence[str] | None) -> list[str]:
    """Split values at commas, so that `-r 224,448` is `-r 224 -r 448`."""
    return [part.strip() for word in words or () for part in word.split(",")]


def given(**keys: Any) -> dict[str, Any]:
    """Return the suite keys whose flags were used."""
    return {
        key: split(value) if isinstance(value, list) else value
        for key, value in keys.items()
        if value is not None and value is not False and value != {}
    }


def dataset_keys(
    path: str | None,
    labels: str | None,
    classes: str | None,
    limit: int | None,
    suite: str | None = None,
) -> dict[str, Any]:
    """Turn flags into `dataset` keys.

    A flag's path is from the working folder, a suite's from its own.
    """
    from vitbench.suite import loading

    def from_the_suite(text: str | None, must_exist: bool = False) -> str | None:
        if not (text and suite) or Path(text).expanduser().is_absolute():
            return text
        if must_exist and not Path(text).exists():  # it may name a column
            return text
        return paths.relative(text, loading.located(suite).parent.resolve())

    if not (path or suite) and (labels or classes or limit):
        raise InputError("--labels, --classes and --limit need --dataset.")
    return given(
        path=from_the_suite(path),
        labels=from_the_suite(labels, must_exist=True),
        classes=from_the_suite(classes),
        limit=limit,
    )


def suite_of_flags(name: str, models: Sequence[str], args: Words, **keys: Any) -> LoadedSuite:
    from vitbench.schema.accuracy import OUTPUT_KEYS
    from vitbench.suite import input_keys, loading
    from vitbench.suite.document import Document

    over: dict[str, list[Any]] = {}
    for text in args or ():
        key, equals, value = text.partition("=")
        if not equals:
            raise InputError(f"--arg {text}: write it as KEY=VALUE, such as partition=7.")
        parsed = Document(value.encode(), f"--arg {key}", typed=True).data
        over.setdefault(key.strip(), []).append(parsed)
    try:
        inputs = input_keys.of_flags(keys.pop("inputs", None) or []) or None
    except ValueError as error:
        raise InputError(f"--input: {error}") from None
    entry = {"over": over, "inputs": inputs, "weights": keys.pop("weights", None)}
    entry |= {key: keys.pop(key, None) for key in OUTPUT_KEYS}
    for key in ("head", "preprocess"):
        if text := keys.pop(key, None):
            entry[key] = Document(text.encode(), f"--{key}").data
    data = {"name": name, "models": [{"name": model, **entry} for model in models], **given(**keys)}
    return loading.of_keys(data)


def amount_of_memory(text: str, flag: str) -> int:
    from vitbench.schema import spellings

    try:
        return spellings.parse_bytes(text)
    except ValueError as error:
        raise InputError(f"{flag}: {error}") from None


def size(text: str) -> tuple[int, int]:
    from vitbench.schema import spellings

    try:
        return spellings.parse_size(text)
    except ValueError as error:
        raise InputError(f"--resolution: {error}") from None
