"""Ways to run vitbench in tests, and made-up runs for the parts that only read records."""

import subprocess
import sys
from pathlib import Path
from unittest.mock import patch

import pytest

from vitbench import claims, store
from vitbench.results import drops
from vitbench.results.row import Row
from vitbench.schema.accuracy import Accuracy
from vitbench.schema.costs import KINDS, Counts, Memory, ModuleCounts
from vitbench.schema.record import Conditions, Record
from vitbench.schema.series import Series
from vitbench.suite import loading
from vitbench.timing import alone, proportions, turn_series
from vitbench.worker.requests import Job

HERE = Path(__file__).parent
ROOT = HERE.parent.parent
NETS = HERE / "nets.py"
COMMAND = [sys.executable, "-P", "-m", "vitbench"]
AWKWARD = '<b>R&D_50% $x$ | "é"'


def cli(*args, **options):
    command = [*COMMAND, *map(str, args)]
    done = subprocess.run(command, capture_output=True, **{"encoding": "utf-8"} | options)
    assert "Traceback" not in done.stderr, done.stderr
    return done


def suite_of(**keys):
    return loading.of_keys({"device": "cpu", **keys})


def jobs_of(loaded):
    suite = loaded.suite
    return [
        Job(case, suite.timing, HERE, memory_limit=suite.memory_limit) for case in loaded.plan.cases
    ]


def source_of(name, size=224):
    from vitbench.subject.source import Source

    return Source(suite_of(models=name, resolutions=[size]).plan.cases[0], HERE)


def in_this_process(job, report=lambda record: None):
    """The record of one case. Other tests run beside this one, and must not disturb its timings."""
    from vitbench.worker.session import Session
    from vitbench.worker.trackers.turn import TurnTaker

    with (
        patch.object(turn_series, "unevenness", lambda samples: ()),
        patch.object(turn_series, "contended", lambda turns: False),
        patch.object(turn_series, "is_calm", lambda *_: True),
        Session(job, report) as session,
    ):
        record = session.attempt()
        if record.status != "ok" or not job.case.is_timed:
            return record
        if job.case.figures_from_turns:
            session.record = alone.timed(record, TurnTaker(session, thorough=True).take, job.timing)
        session.note_busy_time()
        return session.record


def measure(loaded):
    rows = drops.attached([Row.of(in_this_process(job)) for job in jobs_of(loaded)])
    return {row.case.id: row for row in rows}


def only(**keys):
    """The record of a suite with one case."""
    (record,) = measure(
        suite_of(**{"resolutions": 32, "timing": {"seconds": 0.02}} | keys)
    ).values()
    return record


def verdict_on(claim, results_of=measure, **keys):
    keys = {"models": "nets.py:tiny", "metrics": "macs"} | keys
    loaded = suite_of(**keys, claims=[{"id": "claim", **claim}])
    return claims.judge(loaded.suite, loaded.plan, results_of(loaded))[0]


def timing(milliseconds, spread=0.01):
    wobble = (0, 1, -1, 0.5, -0.5, 0.2, -0.2, 0.8, -0.8)
    seconds = milliseconds / 1e3
    return Series(
        samples_s=[seconds * (1 + spread * w) for w in wobble],
        median_s=seconds,
        low_s=seconds * (1 - spread),
        high_s=seconds * (1 + spread),
        method="made up",
    )


def made_up(case, *, macs=None, ms=None, spread=0.01, hardware="Test CPU", **fields):
    macs = macs or 1000 * case.pixels * len(case.label)
    batch = 1 if case.batch_size == "max" else case.batch_size
    counts = Counts(
        params=10**6 * len(case.label),
        trainable_params=0,
        macs=macs,
        executed_macs=macs,
        activations=macs // 100,
        by_kind=dict.fromkeys(KINDS, 0) | {"mlp": macs // 4, "convolution": macs - macs // 4},
        by_module={"": ModuleCounts(macs=macs)},
        other_elements={},
        uncounted=fields.pop("uncounted", ()),
        method="made up",
    )
    if fields.get("status", "ok") == "ok":
        series = timing(ms or batch * macs / 1e8, spread)
        memory = Memory(
            peak_bytes=2**20 + batch * macs // 10,
            weight_bytes=2**20,
            input_bytes=0,
            method="made up",
        )
        conditions = Conditions(node="node", hardware=hardware, threads=2, torch="2")
        fields = {
            "latency": series,
            "throughput": series,
            "memory": memory,
            "conditions": conditions,
        } | fields
    return Record(case=case, batch_size=batch, counts=counts, **fields)


def stored_run(folder, make=made_up, **keys):
    loaded = suite_of(**keys)
    planned = loaded.plan.cases
    info = store.RunInfo(
        suite=loaded.suite.stored(),
        plan=loaded.plan,
        machine=store.Machine(cpu="Test CPU", cores=2, memory_gib=8, system="Test"),
        versions={"torch": "2"},
        started="2000-01-01T00:00:00+00:00",
        planned_records=len(planned),
        finished=True,
    )
    with store.writing(folder) as writer:
        writer.describe(info)
        for case in planned:
            writer.append(make(case))
    return store.read(folder)


def answers(ranks, digest="same"):
    """A made-up score."""
    scored = len(ranks) - ranks.count("-")
    top1, top5 = (proportions.share(sum(map(ranks.count, k)), scored) for k in ("1", "12345"))
    return Accuracy(top1=top1, top5=top5, ranks=ranks, digest=digest, method="made up")


def only_on_linux(reason):
    return pytest.mark.skipif(sys.platform != "linux", reason=reason)
