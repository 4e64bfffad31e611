"""Runs a commit's side with the large files that its model reads, and fetches no others."""

from collections.abc import Iterator
from pathlib import Path

from vitbench.check import placeholders, sides
from vitbench.check.provenance import named
from vitbench.check.sides import Side
from vitbench.check.snapshots import Snapshot
from vitbench.launch.workers import Launcher
from vitbench.schema import names
from vitbench.schema.case import Case
from vitbench.worker.imports import Reads
from vitbench.worker.requests import Job


def fetch_named(snapshot: Snapshot, case: Case, folder: Path) -> set[Path]:
    """Fetch the large files that the case names, with a model file's weights, and return their names."""
    model = [names.file_of(case.model, folder)] if names.split(case.model)[0] == "file" else []
    places = {path.resolve() for path in (*model, *sides.data_files(case, folder).values())}
    whole = {name: snapshot.copy / name for name in snapshot.unfetched}
    needed = {name for name, file in whole.items() if places & {file, *file.parents}}
    snapshot.fetch(needed)
    for file in (path for path in model if whole and names.is_onnx(path.name) and path.is_file()):
        graph, home = file.read_bytes(), file.parent.resolve()
        beside = (name for name in whole if whole[name].is_relative_to(home))
        needed |= {n for n in beside if whole[n].relative_to(home).as_posix().encode() in graph}
    snapshot.fetch(needed)
    return needed


def _read(snapshot: Snapshot, reads: Reads) -> set[Path]:
    whole, opened = {name: snapshot.copy / name for name in snapshot.unfetched}, reads.everything
    return {name for name, file in whole.items() if file in opened or placeholders.was_read(file)}


def _why_not(snapshot: Snapshot, needed: set[Path]) -> str:
    if not (lacking := sorted(needed & snapshot.unfetched.keys())):
        return ""
    commit = snapshot.commit[:10]
    return (
        f"At commit {commit} it reads {named(lacking)}, which git could not fetch. If that is in "
        f"Git LFS, run `git lfs fetch origin {commit}`. git says: {snapshot.unavailable[lacking[0]]}"
    )


def measure(job: Job, launcher: Launcher, snapshot: Snapshot) -> tuple[Side, str]:
    """Measure a side, and again whenever it turns out to read a file that was not yet fetched.

    If such a file could not be had, also return why the record must not be believed.
    """
    needed = fetch_named(snapshot, job.case, job.folder)
    while True:
        for name in snapshot.unfetched:
            placeholders.forget_reads(snapshot.copy / name)
        side = sides.measure(job, launcher)
        read, reason = _read(snapshot, side.reads), side.record.reason or ""
        # A file system may keep no access times, and then only an error can name the file.
        read |= {name for name in snapshot.unfetched if str(snapshot.copy / name) in reason}
        if not snapshot.fetch(read):
            return side, _why_not(snapshot, needed | read)


def read_late(snapshot: Snapshot, reads: Reads) -> Iterator[str]:
    """Yield a problem if timing reached an unfetched file that the first calls did not."""
    if late := sorted(_read(snapshot, reads)):
        yield f"The commit's side first read {named(late)} while it was timed. Read it sooner."
