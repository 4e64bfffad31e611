"""Counts a model over a case's real images, and chooses those that timing and memory go through."""

import time
from dataclasses import replace

from vitbench.counting import counts
from vitbench.counting.counts import Counted
from vitbench.counting.over_images import OverImages
from vitbench.counting.tracing import Trace
from vitbench.schema.case import Case
from vitbench.schema.caveats import Caveat
from vitbench.schema.costs import Counts
from vitbench.schema.record import InputCycle, Measured
from vitbench.subject import image_sets, seeding
from vitbench.subject.inside import holdings, inspection
from vitbench.subject.subject import Subject, computation
from vitbench.worker.devices import torch_type
from vitbench.worker.trackers import Tracked

_MOST_TIMING_ERROR = 0.05
_OF_ONE_IMAGE = {"fvcore", "estimate", "predicted_memory"}


def until_all_are_counted(counted: Counted) -> Counts:
    """Return the first image's counts with a mark, which stays if the case gets no further."""
    if not (counted.may_vary_by_image and counted.depends_on_values):
        return counted.counts
    mark = Caveat.of("data_dependent", "its cost depends on the data, and this is for one image")
    return counted.counts.model_copy(update={"marks": (*counted.counts.marks, mark)})


def _traced(session: Tracked, subject: Subject, case: Case, device: str, kind: str) -> OverImages:
    images = image_sets.of(session.source.case, session.source.folder)
    cycle, size = session.record.input_cycle, session.record.batch_size or 1
    over_images, done = OverImages(subject.size), 0
    seeding.seed()
    for batch in images.batches(size):
        positions = tuple(batch)
        inputs = image_sets.showing(subject, [*batch.values()]).inputs(len(positions), device, case)
        if cycle and cycle.always_new:
            inputs = inputs.renewed()
        trace, start = Trace(subject.model), time.perf_counter()
        with counts.plain_kernels(subject.model), trace.watching(inputs.tensors()):
            computation(subject.model, inputs, case, kind)()
        over_images.add(positions, trace, time.perf_counter() - start)
        subject.model.zero_grad()
        session.scored(done := done + len(batch), len(images.positions))
    return over_images


def on_its_device(session: Tracked) -> OverImages:
    """Trace the workload's own model, whose precision may change the path that an image takes."""
    subject = replace(session.subject, model=session.workload.model)
    device = session.device
    return _traced(session, subject, session.source.case, device.name, torch_type(device))


def on_the_cpu(session: Tracked) -> OverImages:
    """Trace a model of its own in fp32, for a case that has no device or runs outside torch."""
    case = session.source.case.model_copy(update={"precision": "fp32", "cast": None})
    with counts.disposable(session.source, "cpu") as subject:
        subject.model.float()
        holdings.set_mode(subject.model, subject.training)
        inspection.replace_flex(subject.model, "sdpa")
        with counts.plain_kernels(subject.model):  # so that work done once is done
            computation(subject.model, subject.inputs(1, "cpu", case).altered(), case, "cpu")()
        return _traced(session, subject, case, "cpu", "cpu")


def measured(session: Tracked, counted: Counted, over_images: OverImages) -> Measured:
    """Return the counts over the images, and the batches that are to be timed."""
    case, earlier_cycle = session.source.case, session.record.input_cycle or InputCycle()
    varies = not over_images.always_cost(counted.macs_on_input)
    means = over_images.as_counts(counted.counts) if varies else counted.counts
    result = Measured(counts=means.keeping(case.modules))
    if varies and _OF_ONE_IMAGE & {*case.metrics}:
        text = "its cost depends on the image, and fvcore, estimates and predictions are for one"
        result |= Measured(marks=(Caveat.of("of_one_image", text),))
    if not (case.uses_device and (varies or counted.depends_on_values)):
        return result
    batches, error = over_images.to_time()
    positions = tuple(batch.positions for batch in batches)
    result |= Measured(input_cycle=earlier_cycle.model_copy(update={"batches": positions}))
    if case.is_timed and error > _MOST_TIMING_ERROR:
        text = (
            f"the mean cost of the batches that were timed is {error:.0%} or more from that of all"
        )
        result |= Measured(marks=(Caveat.of("untypical_batches", text),))
    return result
