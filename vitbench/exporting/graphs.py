"""A subject as a graph: torch.export's, and ONNX."""

from contextlib import suppress
from pathlib import Path

import torch
from torch import Tensor
from torch.export import Dim, ExportedProgram

from vitbench.exporting import files
from vitbench.exporting.files import Exported
from vitbench.host import extras
from vitbench.sources import inspection, onnx_file
from vitbench.sources.onnx_file import OnnxModel
from vitbench.sources.subject import Flattened, Inputs, Subject, has_batch
from vitbench.torch_access import holdings
from vitbench_models import UnsupportedError

_REFUSAL = "It cannot be exported to ONNX"


def program(subject: Subject, inputs: Inputs, any_batch: bool = False) -> ExportedProgram:
    subject.materialise()
    if inspection.describe(subject.model, {}).get("attention") == "flex":
        raise UnsupportedError("Flex attention runs in torch alone. Use sdpa.")
    model = Flattened(subject.model, inputs)
    holdings.set_mode(model, training=False)
    batched = tuple({0: Dim.DYNAMIC} if has_batch(t) else None for t in subject.sample.tensors())
    with torch.no_grad():
        return torch.export.export(
            model, tuple(inputs.tensors()), dynamic_shapes=(batched,) if any_batch else None
        )


def onnx(subject: Subject, batch: int) -> Exported:
    """One file for any batch size if the model allows that, and else one for this batch."""
    if isinstance(subject.model, OnnxModel):
        return Exported(subject.model.file, None, onnx_file.bytes_on_disk(subject.model.file))
    extras.load("onnxscript")

    def write(file: Path, any_batch: bool) -> None:
        subject.model.cpu()
        # An example of one image would fix the batch at one.
        exported = program(subject, subject.inputs(2 if any_batch else batch, "cpu"), any_batch)
        converted = torch.onnx.export(exported, dynamo=True, verbose=False)
        assert converted
        converted.save(file, external_data=True)

    with suppress(UnsupportedError):
        return files.made(subject, "any-batch.onnx", lambda file: write(file, True), _REFUSAL)
    return files.made(subject, f"batch-{batch}.onnx", lambda file: write(file, False), _REFUSAL)


def feed(subject: Subject, file: Path, inputs: Inputs) -> dict[str, Tensor]:
    """The inputs by the names that this ONNX file gives them."""
    values = onnx_file.inputs_of(onnx_file.read(file))
    if isinstance(subject.model, OnnxModel):
        tensors = inputs.feed(subject.model.feed)
    else:
        tensors = dict(zip((value.name for value in values), inputs.tensors(), strict=True))
    for value in values:
        own, given = onnx_file.lengths_of(value)[:1], tensors[value.name].shape[:1]
        if own and own[0] not in (None, *given):
            raise UnsupportedError(f"Its file takes a batch of {own[0]} alone.")
    return tensors


def calibration(subject: Subject, file: Path, batch: int) -> list[dict[str, Tensor]]:
    """The same for every case, unless the file takes one batch size alone."""
    first = onnx_file.lengths_of(onnx_file.inputs_of(onnx_file.read(file))[0])
    batches = subject.calibration(None if first[:1] == [None] else batch)
    return [feed(subject, file, inputs) for inputs in batches]
