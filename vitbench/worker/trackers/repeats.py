"""Whether calls are alike, so that one may stand for all: the model is given inputs A, A, B and A."""

from torch import Tensor

from vitbench.counting.counts import plain_kernels
from vitbench.counting.tracing import Trace
from vitbench.schema.case import Case
from vitbench.schema.caveats import Caveat
from vitbench.schema.errors import summary
from vitbench.schema.record import MOST_FP32_ERROR, InputCycle, Measured
from vitbench.subject import seeding
from vitbench.subject.inside.tensors import outputs_in
from vitbench.subject.subject import Inputs
from vitbench.worker.runtimes import Workload
from vitbench.worker.trackers import Tracked

# Kernels that sum in a varying order stay under these, in fp32 and in narrower types.
_ROUNDING, _NARROW_ROUNDING = MOST_FP32_ERROR / 10, 0.02
# Two draws can give one answer by chance.
_TRIES_IF_IT_DRAWS, _LEAST_RANDOM_GAP = 8, 1e-6
_RANDOM = (
    "it draws random numbers in eval mode, as dropout that is left on does, so its answers vary"
)
_STATEFUL = "its answer to an image varies with the calls before it, so it keeps state between them"
_CACHES = "it keeps its answer to an input that it has seen, so each timed call has a new one"
_STILL_CACHED = (
    "it keeps its answer to any input that is like one it has seen, so calls do too little"
)
_REPLAYED = "it keeps its answer to an input that it has seen, and a graph would replay only that"


def copied(outputs: object) -> list[Tensor]:
    return [tensor.to("cpu", copy=True) for tensor in outputs_in(outputs)]


def _distance(first: list[Tensor], second: list[Tensor]) -> float:
    """Return the largest relative distance between two calls' outputs."""
    if [tensor.shape for tensor in first] != [tensor.shape for tensor in second]:
        return float("inf")
    pairs = ((a.double(), b.double()) for a, b in zip(first, second, strict=True))
    finite = ((a.nan_to_num(0, 0, 0), b.nan_to_num(0, 0, 0)) for a, b in pairs)
    return max((float((a - b).norm()) / (float(a.norm()) or 1) for a, b in finite), default=0)


def _work(workload: Workload) -> tuple[int, int]:
    """Return the MACs and the operators of one call, on the very tensors that are timed."""
    trace = Trace(workload.model)
    seeding.seed()
    with plain_kernels(workload.model), trace.watching(workload.inputs.tensors()):
        workload.eager()
    return sum(work.macs for work in trace.work if work.on_input), len(trace.work)


def _caching(workload: Workload, case: Case, usual: Inputs) -> Measured:
    """Find whether a repeated input takes less work, and whether a renewed one takes it all again."""
    workload.put(new := usual.altered())
    if workload.served:  # its work cannot be seen, and an exported graph keeps no answer
        workload.step()
        return Measured()
    if (whole := _work(workload)) <= (repeated := _work(workload)):
        return Measured()
    if case.cuda_graphs:
        return Measured(marks=(Caveat.of("cached_answers", _REPLAYED),))
    for inputs in (usual, new.renewed()):
        workload.put(inputs)
        renewed = _work(workload)
    if renewed <= repeated < whole:
        return Measured(marks=(Caveat.of("cached_answers", _STILL_CACHED),))
    return Measured(input_cycle=InputCycle(always_new=True), notes=(_CACHES,))


def _why_answers_vary(
    workload: Workload, usual: Inputs, earlier_answer: list[Tensor], rounding: float
) -> str | None:
    """Give the usual input again, and say why the answer is not the earlier one."""
    for _ in range(_TRIES_IF_IT_DRAWS):
        workload.put(usual)
        generators = seeding.state()
        gap = _distance(earlier_answer, copied(workload.step()))
        if seeding.state() == generators:
            if gap <= rounding:
                return None
            # Another runtime has generators of its own, and an exported graph keeps no state.
            return _RANDOM if workload.served else _STATEFUL
        if gap > _LEAST_RANDOM_GAP:
            return _RANDOM
    return None


def _checked(session: Tracked, usual: Inputs, earlier_answer: list[Tensor]) -> Measured:
    workload, case = session.workload, session.source.case
    measured = _caching(workload, case, usual)
    rounding = _ROUNDING if case.precision == "fp32" else _NARROW_ROUNDING
    if cause := _why_answers_vary(workload, usual, earlier_answer, rounding):
        measured |= Measured(marks=(Caveat.of("unsteady_answers", cause),))
    return measured


def check(session: Tracked, earlier_answer: list[Tensor]) -> Measured:
    """Find cached answers, randomness and state. `earlier_answer` is from a repeated first input."""
    # Training is meant to keep state. Our own models are held to this check by their tests.
    case = session.source.case
    if case.mode == "train" or case.family:
        return Measured()
    # The device may have no room for a second batch.
    usual = session.workload.fresh_inputs().map(Tensor.cpu)
    try:
        with seeding.restored():
            return _checked(session, usual, earlier_answer)
    except Exception as error:  # a model may refuse the altered input in any way
        return Measured(notes=(f"whether its calls are alike was not checked ({summary(error)})",))
    finally:
        session.workload.put(usual)
