"""Which cases take turns together. Groups are small, so memory does not grow with a suite."""

import math
from collections.abc import Sequence

from vitbench.runs.journal import SetUp
from vitbench.worker.requests import Job

# More would make a lap too long for the machine's speed to hold through it.
MOST_CASES = 12
# Half, since a case's peak is known only from a process that ran alone.
_USABLE_SHARE = 0.5
_MOST_HOST_BYTES_A_CORE = 3 * 2**30


def batches(jobs: Sequence[Job], lanes: int = 1) -> list[list[Job]]:
    """Jobs for one device. Those of one size are the likeliest to be compared, and stay together."""
    most = min(MOST_CASES, math.ceil(len(jobs) / lanes))
    rivals: dict[object, list[Job]] = {}
    for job in sorted(jobs, key=lambda job: job.case.pixels):
        rivals.setdefault(job.case.contest, []).append(job)
    found: list[list[Job]] = []
    for alike in rivals.values():
        length = math.ceil(len(alike) / math.ceil(len(alike) / most))
        for start in range(0, len(alike), length):
            part = alike[start : start + length]
            if found and len(found[-1]) + len(part) <= most:
                found[-1] += part
            else:
                found.append(part)
    return found


def host_room(
    available_bytes: int, cores: int, memory_limit: int | None, process_bytes: int = 0
) -> int:
    """What each process takes by itself must be free, and counts against neither limit."""
    most = _MOST_HOST_BYTES_A_CORE * cores
    limit = min(most, memory_limit or most) + MOST_CASES * process_bytes
    return min(int(_USABLE_SHARE * available_bytes), limit)


def fit_together(cases: Sequence[SetUp], host_bytes: int) -> bool:
    prints = [case.footprint for case in cases]
    capacity = prints[0].device_capacity_bytes or math.inf
    return (
        sum(each.host_bytes for each in prints) <= host_bytes
        and sum(each.device_bytes for each in prints) <= _USABLE_SHARE * capacity
    )


def next_group(waiting: Sequence[SetUp], guest: SetUp | None, host_bytes: int) -> list[SetUp]:
    """The first case, and each later one that fits beside it and the guest."""
    group = [waiting[0]]
    for case in waiting[1:]:
        if fit_together([*group, case, *filter(None, [guest])], host_bytes):
            group.append(case)
    # With no yardstick yet, a case alone would be linked to nothing. Two go by process.
    return group if guest or len(group) > 1 else list(waiting[:2])
