"""How a run's figures were taken."""

from collections.abc import Sequence

from vitbench.report.tables import Cell, Table
from vitbench.schema import words
from vitbench.schema.record import Record
from vitbench.schema.series import Series
from vitbench.store import Run


def _turns_in_words(timed: Sequence[Series]) -> str | None:
    turns = [turn for series in timed for turn in series.turns or ()]
    groups = {series.paired.group for series in timed if series.paired}
    if not turns:
        return None
    text = f"{len(turns):,} turns in random order"
    if len(groups) > 1:
        text += f", in {len(groups)} groups that shared no rounds"
    set_aside = sum(turn.set_aside for turn in turns)
    return f"{text}. Set aside because a core was taken: {set_aside:,}."


def _sampling_in_words(timed: Sequence[Series], unsteady: int) -> str:
    rounds = words.counted(min(series.rounds for series in timed), "round")
    samples = words.counted(min(len(series.samples_s) for series in timed), "sample")
    text = f"Each case had at least {samples}, in at least {rounds}."
    if unsteady:
        text += (
            f" For {words.counted(unsteady, 'case')}, warm-up ended before the times were steady."
        )
    return text


def _heads_in_words(records: Sequence[Record]) -> str | None:
    heads = dict.fromkeys(
        f"{head.describe()} in {record.case.mode}: {head.auxiliary_counted(record.case.mode)}"
        for record in records
        if (head := record.case.head)
    )
    if not heads:
        return None
    return (
        "Whatever follows the backbone counts as head, the feature pyramid included. The auxiliary "
        f"head, for {'; for '.join(heads)}"
    )


def table(run: Run, records: Sequence[Record]) -> Table:
    def distinct(part: str, field: str) -> str:
        values = (getattr(getattr(record, part), field, None) for record in records)
        unique = list(dict.fromkeys(str(value) for value in values if value))
        if len(unique) > 9:
            unique[8:] = [f"{len(unique) - 8} more, which results.csv has"]
        return "; ".join(unique)

    info, machine = run.info, run.info.machine
    timed = [series for record in records if (series := record.latency or record.throughput)]
    unsteady = sum(not record.warmup.steady for record in records if record.warmup)
    kernels = {kernel for record in records for kernel in record.attention_kernels or ()}
    varied = not all(record.case.is_reference for record in records)
    facts = {
        "Machine" if info.executor == "local" else "Submitted from": (
            f"{machine.cpu}, {words.counted(machine.cores, 'core')}, {machine.memory_gib} GiB, {machine.system}"
        ),
        "Measured on": distinct("conditions", "hardware"),
        "Threads": distinct("conditions", "threads"),
        "Software": ", ".join(f"{name} {version}" for name, version in info.versions.items()),
        "Commit": info.git_commit,
        "Started": info.started,
        "Counts": distinct("counts", "method")
        and f"Multiply-accumulates of matrix products and convolutions; {distinct('counts', 'method')}",
        "Heads": _heads_in_words(records),
        "Checkpointing": any(record.ran.checkpointing for record in records)
        and "A checkpointed case's MACs include the work that it does again",
        "Memory": distinct("memory", "method"),
        "Predicted memory": distinct("predicted_memory", "method"),
        "Latency": distinct("latency", "method"),
        "Device time": distinct("device_time", "method"),
        "Throughput": distinct("throughput", "method"),
        "Sampling": timed and _sampling_in_words(timed, unsteady),
        "Turns": _turns_in_words(timed),
        "Output error": distinct("fidelity", "method") if varied else None,
        "Providers": distinct("deployment", "provider"),
        "Weights": distinct("case", "weights")
        or (timed and "Random, unless a model loads its own"),
        "Images": distinct("case", "images")
        or words.listed(r.case.dataset.name for r in records if r.case.dataset)
        or (timed and "Random"),
        "Labels": distinct("accuracy", "method"),
        "Accuracy": distinct("accuracy", "method")
        and (
            "Through the step that is timed, with no turning by EXIF tags. Wilson's interval for a "
            "score and Tango's for a drop, both corrected for continuity"
        ),
        "Attention kernels": ", ".join(sorted(kernels)),
    }
    return Table(
        ["Fact", "Detail"], [[Cell(key), Cell(str(text))] for key, text in facts.items() if text]
    )
