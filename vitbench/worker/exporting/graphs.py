"""A subject as a graph: torch.export's, and ONNX."""

import itertools
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

import torch
from torch import Tensor
from torch.export import Dim, ExportedProgram

from vitbench.host import extras
from vitbench.subject.inside import holdings, inspection
from vitbench.subject.sources import onnx_file
from vitbench.subject.sources.onnx_file import OnnxModel
from vitbench.subject.subject import Flattened, Inputs, Subject, has_batch
from vitbench.worker.exporting import files
from vitbench.worker.exporting.files import Exported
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
    """Export one file for any batch size if the model allows that, and else one for this batch."""
    if isinstance(subject.model, OnnxModel):
        file = source_file = subject.model.file
        if onnx_file.has_links(source_file):
            copy = files.made(
                subject,
                source_file.name,
                lambda to: onnx_file.copy(source_file, to.parent),
                _REFUSAL,
            )
            file = copy.file
        return Exported(file, None, onnx_file.bytes_on_disk(file))
    extras.load("onnxscript")

    def write(file: Path, any_batch: bool) -> None:
        subject.model.cpu()
        # An example of one image would fix the batch at one.
        exported = program(subject, subject.inputs(2 if any_batch else batch, "cpu"), any_batch)
        converted = torch.onnx.export(exported, dynamo=True, verbose=False)
        assert converted
        functions = (function.all_nodes() for function in converted.model.functions.values())
        for node in itertools.chain(converted.model.graph.all_nodes(), *functions):
            node.metadata_props.pop("pkg.torch.onnx.stack_trace", None)  # with the files' paths
        converted.save(file, external_data=True)

    with suppress(UnsupportedError):
        return files.made(subject, "any-batch.onnx", lambda file: write(file, True), _REFUSAL)
    return files.made(subject, f"batch-{batch}.onnx", lambda file: write(file, False), _REFUSAL)


def feeder(subject: Subject, file: Path) -> Callable[[Inputs], dict[str, Tensor]]:
    """Return what gives inputs the names that this ONNX file has for them.

    It reads the file now, and once.
    """
    batches = {
        v.name: onnx_file.lengths_of(v)[:1] for v in onnx_file.inputs_of(onnx_file.read(file))
    }

    def named(inputs: Inputs) -> dict[str, Tensor]:
        if isinstance(subject.model, OnnxModel):
            tensors = inputs.feed(subject.model.feed)
        else:
            tensors = dict(zip(batches, inputs.tensors(), strict=True))
        for name, lengths in batches.items():
            if lengths and lengths[0] not in (None, *tensors[name].shape[:1]):
                raise UnsupportedError(f"Its file takes a batch of {lengths[0]} alone.")
        return tensors

    return named


def feed(subject: Subject, file: Path, inputs: Inputs) -> dict[str, Tensor]:
    return feeder(subject, file)(inputs)


def calibration(subject: Subject, file: Path, batch: int) -> list[dict[str, Tensor]]:
    """Return the batches to calibrate on.

    They are the same for every case, unless the file takes one batch size alone.
    """
    first = onnx_file.lengths_of(onnx_file.inputs_of(onnx_file.read(file))[0])
    batches = subject.calibration(None if first[:1] == [None] else batch)
    return list(map(feeder(subject, file), batches))
