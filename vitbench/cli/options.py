"""Options that several commands share, and the suite that flags stand for."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

from vitbench.schema.errors import InputError

if TYPE_CHECKING:
    from vitbench.suite.loading import LoadedSuite

Words = list[str] | None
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
BatchSizes = Annotated[Words, Option("--batch-size", "-b", help="A number, or max.")]
Devices = Annotated[Words, Option("--device", help="auto, cpu, cuda or cuda:N.")]
Precisions = Annotated[Words, Option("--precision", help="fp32, tf32, fp16 or bf16.")]
Casts = Annotated[
    Words, Option("--cast", help="How fp16 and bf16 are reached: autocast or weights.")
]
Modes = Annotated[Words, Option("--mode", help="inference or train.")]
Backends = Annotated[Words, Option("--attention", help="sdpa, math or flex.")]
Threads = Annotated[Words, Option("--threads", help="CPU threads.")]
ChannelsLast = Annotated[bool, Option("--channels-last", help="Use the channels-last layout.")]
ModelArgs = Annotated[
    Words, Option("--arg", metavar="KEY=VALUE", help="For each model's constructor.")
]
Resume = Annotated[bool, Option("--resume", help="Finish the run in --out.")]
DryRun = Annotated[bool, Option("--dry-run", help="List the cases and measure nothing.")]
Json = Annotated[bool, Option("--json", help="Print JSON.")]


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
    return loading.LoadedSuite(loading.validated(data, loading.flag_error))


def amount_of_memory(text: str, flag: str) -> int:
    from vitbench.suite import values

    try:
        return values.parse_bytes(text)
    except ValueError as error:
        raise InputError(f"{flag}: {error}") from None
