"""Models that were saved as graphs: `.pt2` from torch.export, and TorchScript."""

import zipfile
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

from vitbench.schema import names
from vitbench.schema.errors import InputError, did_you_mean, summary
from vitbench.subject.built import Built, one_of
from vitbench.subject.subject import Inputs, Size
from vitbench_models import UnsupportedError


def check(file: Path) -> None:
    if not file.is_file():
        hint = did_you_mean(file.name, (path.name for path in file.parent.glob(f"*{file.suffix}")))
        raise InputError(f"There is no file {file}.{hint}")
    if not names.is_onnx(file.name) and not zipfile.is_zipfile(file):
        raise InputError(
            f"{file} is damaged, or is not a model saved by torch.export or TorchScript."
        )


def load(file: Path, size: Size) -> Built:
    try:
        with torch.device("cpu"):
            if file.suffix != ".pt2":
                return Built(torch.jit.load(file, map_location="cpu"))
            program = torch.export.load(file)
            model = program.module()
    except (RuntimeError, ValueError, KeyError, AssertionError) as error:
        raise InputError(
            f"{file} is not a model saved by torch.export or TorchScript. If it holds weights "
            f"alone, name the model and give the file as its `weights`. {summary(error)}"
        ) from None
    examples = _examples(model, size)
    return Built(model, Inputs(*program.call_spec.in_spec.unflatten(examples)))


def _examples(model: Any, size: Size) -> list[Any]:
    """Return what an exported graph was captured on.

    A free height and width take the size asked for.
    """

    def sample(value: Any) -> Any:
        if not isinstance(value, Tensor):
            return value
        batch, *rest = value.shape
        if isinstance(batch, int) and batch != 1:
            raise UnsupportedError(
                f"It was exported for a batch of {batch} alone, and counts are for one image. "
                "Export it with a batch of 1, or a dynamic one."
            )
        # Reading a free length would fix it, so its example is taken from the symbol.
        shape = [length if isinstance(length, int) else length.node.hint for length in rest]
        for axis in (-2, -1) if len(rest) >= 3 else ():
            if not isinstance(rest[axis], int):
                shape[axis] = size[axis]
        return one_of(*shape, dtype=value.dtype)

    return [sample(node.meta.get("val")) for node in model.graph.nodes if node.op == "placeholder"]


def sample_of(model: nn.Module, size: Size) -> Inputs | None:
    """Return the sample inputs of an exported module that a function returns."""
    examples = _examples(model, size) if isinstance(model, torch.fx.GraphModule) else []
    return (
        Inputs(tuple(examples), {})
        if examples and all(isinstance(e, Tensor) for e in examples)
        else None
    )
