"""How far a case's outputs are from eager fp32's, on the same weights and inputs."""

import copy
import math
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import torch
from torch import Tensor

from vitbench.counting.counts import Counted
from vitbench.host.resources import available_bytes
from vitbench.schema.axes import AXES, CHANGE_OUTPUTS, DEFAULTS
from vitbench.schema.case import Case
from vitbench.schema.caveats import Caveat
from vitbench.schema.errors import summary
from vitbench.schema.names import is_onnx
from vitbench.schema.record import MOST_FP32_ERROR, Fidelity, Measured
from vitbench.subject import seeding
from vitbench.subject.inside import holdings
from vitbench.subject.inside.tensors import outputs_in
from vitbench.subject.source import Source
from vitbench.subject.subject import Inputs, Subject, first_rows
from vitbench.worker.trackers import Tracked

# The reference runs on the CPU, so of a large batch it checks only the first rows.
_MOST_ROWS, _MACS_FOR_ROWS, _MOST_MACS = 8, 10**11, 2 * 10**12
_ON_RANDOM_WEIGHTS = "an output error on random weights tells little about accuracy"
_OF_THE_REFERENCE = Fidelity(error=0, method="this is eager fp32, the reference itself")


class _NoReference(Exception):
    """The model does not run in eager fp32 on a CPU, which is no fault of the case."""


class _Unlike(Exception):
    """The outputs cannot be compared. The message says why."""


def _departures(case: Case) -> dict[str, Any]:
    """Return each setting that could change its outputs, with the value that the reference has."""
    axes = {*CHANGE_OUTPUTS, "channels_last", "cuda_graphs", *_transforms(case)}
    if case.kind != "attention" and case.attention != "sdpa":
        axes.add("attention")
    return {axis: DEFAULTS[axis] for axis in axes if getattr(case, axis) != DEFAULTS[axis]}


def _transforms(case: Case) -> set[str]:
    return {axis for axis in case.changed_axes if AXES[axis].transform}


def unchanged(source: Source) -> Source:
    """Return the source before any setting has touched it.

    A caller's own model is changed in place later.
    """
    if not (departures := _departures(source.case)):
        return source
    plain = source.case.model_copy(update=departures)
    return replace(source, case=plain, given=copy.deepcopy(source.given))


def _reference(subject: Subject, inputs: Inputs) -> list[Tensor]:
    def widened(tensor: Tensor) -> Tensor:
        kind = torch.float32 if tensor.is_floating_point() else tensor.dtype
        return tensor.to("cpu", kind, copy=True)

    try:
        with torch.no_grad():
            return outputs_in(inputs.map(widened).feed(subject.model))
    except Exception as error:
        raise _NoReference(summary(error)) from None


def _pairs(session: Tracked, subject: Subject) -> Iterator[tuple[list[Tensor], list[Tensor]]]:
    """Yield the case's outputs and the reference's, for each batch.

    The step reads its own inputs.
    """
    workload, batch = session.workload, session.batch
    counts = session.record.counts
    affordable = min(_MOST_ROWS, _MACS_FOR_ROWS // (counts.macs + 1)) if counts else 1
    rows = min(batch, max(affordable, len(subject.images or ()), 1))
    # The device may have no room for a second batch.
    first = workload.fresh_inputs().map(Tensor.cpu)
    batches = subject.batches(batch, "cpu") if subject.images else [first]
    try:
        for inputs in batches:
            workload.put(inputs)
            seeding.seed()
            outputs = [
                first_rows(out, rows, batch).to("cpu", copy=True)
                for out in outputs_in(workload.step())
            ]
            seeding.seed()
            yield outputs, _reference(subject, inputs.first(rows, batch))
    finally:
        workload.put(first)


def _distance(outputs: list[Tensor], expected: list[Tensor]) -> float:
    if not expected or [out.shape for out in outputs] != [out.shape for out in expected]:
        raise _Unlike("its outputs do not have the reference's shapes")
    errors = []
    for ours, theirs in zip(outputs, expected, strict=True):
        # A mask's infinities are right if the reference has them too.
        differs = (ours != theirs) & ~(ours.isnan() & theirs.isnan())
        gap = float((ours.double() - theirs.double())[differs].norm())
        errors.append(gap and gap / (float(theirs.double()[theirs.isfinite()].norm()) or 1))
    if not all(map(math.isfinite, errors)):
        raise _Unlike("its outputs are not finite where the reference's are")
    return max(errors)


def _agreement(pairs: list[tuple[list[Tensor], list[Tensor]]], images: int) -> float | None:
    """Return the share of equal top classes, for a model whose first output is a score for each class."""
    outputs, expected = (torch.cat([pair[side][0] for pair in pairs]) for side in (0, 1))
    if outputs.ndim != 2 or outputs.shape[1] < 2 or len(outputs) < images:
        return None
    return float((outputs.argmax(1) == expected.argmax(1))[:images].double().mean())


def _is_random(subject: Subject) -> bool:
    first, second = (_reference(subject, subject.inputs(1, "cpu")) for _ in range(2))
    return not all(
        a.shape == b.shape and a.allclose(b, equal_nan=True)
        for a, b in zip(first, second, strict=True)
    )


def _compared(session: Tracked, subject: Subject) -> Fidelity:
    pairs = list(_pairs(session, subject))
    errors = [_distance(*pair) for pair in pairs]
    reference = (
        "the file with no optimisation" if is_onnx(session.source.case.model) else "eager fp32"
    )
    weights = ", with random weights" if subject.random_weights else ""
    return Fidelity(
        error=max(errors),
        mean_error=sum(errors) / len(errors),
        top_class_agreement=_agreement(pairs, len(subject.images)) if subject.images else None,
        method=f"relative distance from {reference} on a CPU, on {subject.data}{weights}",
    )


def check(session: Tracked, reference: Source, counted: Counted) -> Measured:
    case = session.source.case
    if case.mode == "train":
        return Measured()
    if not _departures(case):
        return Measured(fidelity=_OF_THE_REFERENCE)
    too_large = counted.counts.macs > _MOST_MACS or counted.bytes_moved > 4 * available_bytes()
    if too_large and not session.device.is_host:
        return Measured(missing={"output_error": "Its reference is too large to run on the CPU."})
    try:
        return _judged(session, session.build(reference))
    except _NoReference as error:
        return Measured(missing={"output_error": f"Its reference does not run on the CPU. {error}"})


def _judged(session: Tracked, subject: Subject) -> Measured:
    case = session.source.case
    subject.materialise()
    holdings.set_mode(subject.model.cpu().float(), training=False)
    in_fp32 = session.record.ran.precision == "fp32"
    # Only the axes in that table promise the same outputs. Any other may change them on purpose.
    must_agree = in_fp32 and _transforms(case) <= {*CHANGE_OUTPUTS}
    try:
        fidelity = _compared(session, subject)
        measured = Measured(fidelity=fidelity)
        fault = f"its fp32 output is wrong: {fidelity.error:.1e} from the reference's"
        is_wrong = must_agree and fidelity.error > MOST_FP32_ERROR
    except _Unlike as unlike:
        measured = Measured(missing={"output_error": f"{str(unlike).capitalize()}."})
        fault, is_wrong = str(unlike), must_agree
    if is_wrong and _is_random(subject):
        return Measured(missing={"output_error": "Its outputs are random, even in eager fp32."})
    if is_wrong:
        return measured | Measured(marks=(Caveat.of("wrong_outputs", fault),))
    if not in_fp32 and not (case.weights or case.dataset or is_onnx(case.model)):
        return measured | Measured(notes=(_ON_RANDOM_WEIGHTS,))
    return measured
