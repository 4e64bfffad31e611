"""Which cases are ready at the same time, which of them share a process, and on which GPU."""

import math
from collections.abc import Hashable, Sequence

from vitbench.schema import names
from vitbench.schema.axes import DEFAULTS
from vitbench.schema.case import Case
from vitbench.store.journal import SetUp
from vitbench.worker.requests import Job

# More would make a lap too long for the machine's speed to hold through it.
MOST_RIVALS = 12
# So that memory does not grow with a suite.
MOST_SEATED = 32
# Half, since a case's peak is known only from a process that ran alone.
_USABLE_SHARE = 0.5
_LIBRARIES_THAT_SHARE = ("builtin", "attention", "timm", "torchvision")


def shared_process(job: Job) -> Hashable | None:
    """Return a key for the jobs that may share a process, and so a GPU's context. None if it may not.

    They must agree in all that is set for a whole process, and run none of the user's code.
    """
    case = job.case
    is_eager = case.runtime == DEFAULTS["runtime"] and not (case.compile or case.cuda_graphs)
    is_known = names.split(case.model)[0] in _LIBRARIES_THAT_SHARE and not job.fresh_models
    if case.on_host or job.memory_limit or not (is_eager and is_known):
        return None
    return job.device or case.device, case.precision, case.threads, case.allocator


def sets_of_rivals(cases: Sequence[Case], most: int = MOST_RIVALS) -> list[list[str]]:
    """Return the ids of each set of rivals, smallest size first. A large set is divided evenly."""
    rivals: dict[object, list[str]] = {}
    for case in sorted(cases, key=lambda case: case.pixels):
        rivals.setdefault(case.contest, []).append(case.id)
    groups = []
    for ids in rivals.values():
        length = math.ceil(len(ids) / math.ceil(len(ids) / most))
        groups += [ids[start : start + length] for start in range(0, len(ids), length)]
    return groups


def share_among_gpus(jobs: Sequence[Job], lanes: Sequence[str]) -> dict[str, list[Job]]:
    """Share jobs among a pool's GPUs. Rivals stay together, unless a GPU would be left idle."""
    by_id, hands = {job.case.id: job for job in jobs}, {lane: list[Job]() for lane in lanes}
    most = min(MOST_RIVALS, math.ceil(len(jobs) / len(lanes)))
    for ids in sets_of_rivals([job.case for job in jobs], most):
        min(hands.values(), key=len).extend(by_id[case] for case in ids)
    return hands


def host_room(available_bytes: int, memory_limit: int | None, process_bytes: int = 0) -> float:
    """Return the bytes that a group may take. Each process's own imports are outside the limit."""
    limit = (memory_limit or math.inf) + MOST_RIVALS * process_bytes
    return min(_USABLE_SHARE * available_bytes, limit)


def _fit_together(cases: Sequence[tuple[Job, SetUp]], host_bytes: float) -> bool:
    processes: dict[Hashable, list[SetUp]] = {}
    for job, set_up in cases:
        processes.setdefault(shared_process(job) or job.case.id, []).append(set_up)
    on_host = on_device = 0
    for sharing in processes.values():
        footprints = [set_up.footprint for set_up in sharing]
        on_host += max(footprint.host_bytes for footprint in footprints)
        on_device += footprints[0].context_bytes + sum(
            footprint.device_bytes for footprint in footprints
        )
    capacity = cases[0][1].footprint.device_capacity_bytes or math.inf
    return on_host <= host_bytes and on_device <= _USABLE_SHARE * capacity


def groups(
    cases: Sequence[tuple[Job, SetUp]], host_bytes: float, most: int = MOST_SEATED
) -> list[list[list[str]]]:
    """Pack sets of rivals into groups that fit in memory. A set is split only if it cannot fit whole."""
    by_id = {job.case.id: (job, set_up) for job, set_up in cases}

    def fit(ids: Sequence[str]) -> bool:
        return len(ids) <= most and _fit_together([by_id[case] for case in ids], host_bytes)

    parts: list[list[str]] = []
    for rivals in sets_of_rivals([job.case for job, _ in cases]):
        parts.append(rivals[:1])
        for case in rivals[1:]:
            if fit([*parts[-1], case]):
                parts[-1].append(case)
            else:
                parts.append([case])
    packed: list[list[list[str]]] = []
    for part in parts:
        if packed and fit([case for ids in (*packed[-1], part) for case in ids]):
            packed[-1].append(part)
        else:
            packed.append([part])
    return packed
