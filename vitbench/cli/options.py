"""Options that several commands share, and the suite that flags stand for."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, TypeVar

from typer import Argument, Option

from vitbench.schema.axes import AXES, SUITE_KEYS
from vitbench.schema.errors import InputError

if TYPE_CHECKING:
    from vitbench.suite.loading import LoadedSuite

Words = list[str] | None
Command = TypeVar("Command", bound=Callable[..., None])
_MODEL_HELP = (
    "A built-in name, timm:NAME, torchvision:NAME, hf:NAME, module:function or file.py:function."
)

SuiteName = Annotated[
    str, Argument(metavar="SUITE", help="A YAML file, or a built-in suite's name.")
]
Model = Annotated[str, Argument(metavar="MODEL", help=_MODEL_HELP)]
Models = Annotated[list[str], Argument(metavar="MODEL...", help=_MODEL_HELP)]
RunFolder = Annotated[Path, Argument(metavar="DIR", help="A run folder.")]
Out = Annotated[
    Path | None, Option("--out", "-o", help="Where to write. By default, under results/.")
]
Resolutions = Annotated[Words, Option("--resolution", "-r", help="A side or HxW. May be repeated.")]
Resolution = Annotated[str | None, Option("--resolution", "-r", help="A side or HxW.")]
Devices = Annotated[Words, Option("--device", help=AXES["device"].help)]
ModelArgs = Annotated[
    Words, Option("--arg", metavar="KEY=VALUE", help="For each model's constructor.")
]
Resume = Annotated[bool, Option("--resume", help="Finish the run in --out.")]
DryRun = Annotated[bool, Option("--dry-run", help="List the cases and measure nothing.")]
Json = Annotated[bool, Option("--json", help="Print JSON.")]


def with_axes(*names: str, without: Sequence[str] = ()) -> Callable[[Command], Command]:
    """Gives a command a flag for each axis, or those named. They arrive in `**axes`, by suite key."""

    def flag(name: str) -> inspect.Parameter:
        axis, switch = AXES[name], AXES[name].typed is bool
        option = Option(f"--{name.replace('_', '-')}", *axis.short, help=axis.help)
        return inspect.Parameter(
            SUITE_KEYS[name],
            inspect.Parameter.KEYWORD_ONLY,
            default=False if switch else None,
            annotation=Annotated[bool if switch else Words, option],
        )

    def decorate(command: Any) -> Any:
        *own, _ = inspect.signature(command, eval_str=True).parameters.values()
        flags = [flag(name) for name in names or AXES if name not in without]
        command.__signature__ = inspect.Signature([*own, *flags])
        command.__annotations__ = {each.name: each.annotation for each in [*own, *flags]}
        return command

    return decorate


def split(words: Sequence[str] | None) -> list[str]:
    """`-r 224,448` is `-r 224 -r 448`."""
    return [part.strip() for word in words or () for part in word.split(",")]


def given(**keys: Any) -> dict[str, Any]:
    """The suite keys whose flags were used."""
    return {
        key: split(value) if isinstance(value, list) else value
        for key, value in keys.items()
        if value is not None and value is not False and value != {}
    }


def suite_of_flags(name: str, models: Sequence[str], args: Words, **keys: Any) -> LoadedSuite:
    from vitbench.suite import loading
    from vitbench.suite.document import Document

    keywords = {}
    for text in args or ():
        key, equals, value = text.partition("=")
        if not equals:
            raise InputError(f"--arg {text}: write it as KEY=VALUE, such as partition=7.")
        keywords[key.strip()] = Document(value.encode(), f"--arg {key}", typed=True).data
    entries = [{"name": model, "args": keywords} for model in models]
    data = {"name": name, "models": entries, **given(**keys)}
    return loading.of_keys(data)


def amount_of_memory(text: str, flag: str) -> int:
    from vitbench.schema import spellings

    try:
        return spellings.parse_bytes(text)
    except ValueError as error:
        raise InputError(f"{flag}: {error}") from None
