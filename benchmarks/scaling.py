"""Ten times the cases may take at most twelve times as long: to plan and store, and to report."""

from __future__ import annotations

import random
import tempfile
import time
from pathlib import Path

from made_up_times import made_up_series

from vitbench import store
from vitbench.report import pages
from vitbench.schema.case import Case
from vitbench.schema.costs import KINDS, Counts, Memory
from vitbench.schema.record import Record
from vitbench.suite import loading
from vitbench_models import names

MACHINE = store.Machine(cpu="made up", cores=1, memory_gib=1, system="made up")


def made_up(case: Case) -> Record:
    macs = case.pixels * random.randint(10**4, 10**5)
    timing = made_up_series([macs / 1e11 * random.uniform(0.9, 1.1) for _ in range(30)])
    counts = Counts(
        params=macs,
        trainable_params=macs,
        macs=macs,
        executed_macs=macs,
        activations=macs,
        by_kind=dict.fromkeys(KINDS, macs // len(KINDS)),
        by_module={},
        other_elements={},
        uncounted=(),
        method="made up",
    )
    memory = Memory(peak_bytes=macs // 100, weight_bytes=0, input_bytes=0, method="made up")
    return Record(
        case=case, batch_size=1, counts=counts, memory=memory, latency=timing, throughput=timing
    )


def plan_and_store(count: int, folder: Path) -> float:
    start = time.perf_counter()
    models = [{"name": names()[i % 43], "label": f"model {i}"} for i in range(count // 10)]
    keys = {
        "models": models,
        "resolutions": {"from": 224, "to": 2240, "step": 224},
        "device": "cpu",
    }
    loaded = loading.of_keys(keys)
    info = store.RunInfo(
        suite=loaded.suite.stored(),
        plan=loaded.plan,
        machine=MACHINE,
        versions={},
        started="",
        planned_records=count,
        finished=True,
    )
    with store.writing(folder) as writer:
        writer.describe(info)
        for case in loaded.plan.cases:
            writer.append(made_up(case))
    return time.perf_counter() - start


def report(count: int, folder: Path) -> float:
    plan_and_store(count, folder)
    start = time.perf_counter()
    pages.write(store.read(folder))
    return time.perf_counter() - start


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        report(10, Path(scratch, "warm-up"))
        for job, small in ((plan_and_store, 1000), (report, 500)):
            few, many = (job(n, Path(scratch, f"{job.__name__}-{n}")) for n in (small, 10 * small))
            print(
                f"{job.__name__}: {few:.1f} s for {small}, {many:.1f} s for {10 * small}: {many / few:.1f}×"
            )
