"""`tune`: race the candidates, and leave an ordinary run folder with the answer and the file."""

import shutil
import time
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from vitbench import datasets
from vitbench.launch import sweeps
from vitbench.launch.sweeps import Sweep
from vitbench.render import terminal
from vitbench.report import pages
from vitbench.runs import files, store
from vitbench.schema import names
from vitbench.schema.case import Case, Plan
from vitbench.schema.errors import InputError
from vitbench.schema.metrics import Quantity
from vitbench.schema.record import Record
from vitbench.schema.tuning import Tuned, Wish
from vitbench.suite.loading import LoadedSuite
from vitbench.tune import handover, stages
from vitbench.tune.race import Race
from vitbench.tune.stages import SweptStages
from vitbench.worker.requests import SurveyRuntimes

#: On the host, and on a GPU.
_BATCHES = {True: (8, 1, 32), False: (64, 16, 256)}
_HANGING_SHARE, _LEAST_HANGING_SECONDS, _SHARE_FOR_THE_RACE = 0.2, 15, 0.95


def _check_folder(folder: Path, resume: bool) -> None:
    if not (resume and (folder / stages.FOLDER).is_dir()):
        if resume and (folder / store.INFO_FILE).exists():
            raise InputError(
                f"{folder} holds a run that `tune` did not make. Choose another --out."
            )
        if (folder / stages.FOLDER).is_dir():
            raise InputError(
                f"{folder} already holds a tuning. Choose another --out, or add --resume."
            )
        store.check_unused(folder)


def _images_of(case: Case, folder: Path) -> int | None:
    dataset = case.dataset
    return len(datasets.listing(dataset, folder).chosen(dataset.limit)) if dataset else None


def _race(sweep: Sweep, wish: Wish, staged: SweptStages, seconds: float) -> Race:
    (eager,) = (case for case in sweep.plan.cases if case.kind == "model")
    if wish.goal == "throughput":
        wish = wish.model_copy(update={"batch_sizes": wish.batch_sizes or _BATCHES[eager.on_host]})
    eager = eager.model_copy(update={"batch_size": (wish.batch_sizes or [1])[0]})
    images = _images_of(eager, sweep.folder) or 0
    with sweep.server.start() as worker:
        offers, untried = worker.ask(
            SurveyRuntimes(eager, wish.runtimes), sweep.suite.timing.timeout_seconds
        )
    race = Race(eager, offers, wish, staged, images, seconds)
    race.field.untried += untried
    return race


def _notices(race: Race, case: Case, images: int | None) -> list[str]:
    found = list(race.notices)
    if not case.weights and names.split(case.model)[0] != "file":
        sure = names.split(case.model)[0] != "code"
        found.append(
            f"{'Its weights are random, so' if sure else 'If its code loads no weights,'} only the "
            "speed means anything. Give --weights before you ship a file."
        )
    scored = race.field.eager.scored and race.field.eager.scored.case.dataset
    if scored and images and scored.limit and scored.limit < images:
        found.append(
            f"To keep to the time, {scored.limit:,} of {images:,} images were used. --minutes allows more."
        )
    return found


def _store(race: Race, staged: SweptStages, folder: Path) -> None:
    """A row for each candidate, from the last stage that it was in."""
    merged = [
        (c.case, c.merged() or Record(case=c.case, status="skipped", reason=race.fate(c)))
        for c in race.field.members
    ]
    plan = Plan(cases=tuple(record.case for _, record in merged))
    info = sweeps.describe(replace(staged.sweep, plan=plan), len(merged))
    shutil.rmtree(folder / store.PREDICTIONS, ignore_errors=True)
    with store.writing(folder) as writer:
        files.write(folder / store.RECORDS_FILE, "")
        for case, record in merged:
            writer.append(record)
            if (predictions := staged.predictions_of(case)) and predictions.exists():
                (folder / store.PREDICTIONS).mkdir(exist_ok=True)
                shutil.copy(predictions, folder / store.PREDICTIONS / f"{case.id}.jsonl")
        writer.describe(info.model_copy(update={"finished": True}))


def _finished_before(folder: Path, sweep: Sweep, wish: Wish) -> bool:
    """Its exports are gone, so it cannot be run on."""
    if (
        not (folder / store.TUNED_FILE).exists()
        or not (tuned := store.read(folder).tuned)
        or not tuned.complete
    ):
        return False
    sweeps.check_unchanged(sweep, folder)
    if tuned.wish.model_dump(exclude={"batch_sizes"}) != wish.model_dump(exclude={"batch_sizes"}):
        raise InputError(
            f"{folder} was finished with another goal or budget. Choose another --out."
        )
    return True


def tune(
    loaded: LoadedSuite, wish: Wish, folder: Path, minutes: float, resume: bool, keep_files: bool
) -> tuple[pages.Report, bool]:
    """Also gives whether it was stopped. Even then, the folder has the best answer so far."""
    start, seconds, stopped = time.monotonic(), 60 * minutes, False
    _check_folder(folder, resume)
    preload = [
        f"vitbench.runtimes.{name}" for name in wish.runtimes or names.modules_in("runtimes")
    ]
    with sweeps.opened(loaded, preload=preload) as sweep, terminal.progress_bar() as show:
        if _finished_before(folder, sweep, wish):
            return pages.write(store.read(folder)), False
        sweep.server.on_scoring = lambda each: show.within("Scoring", each.done, each.total)
        hang_seconds = max(_HANGING_SHARE * seconds, _LEAST_HANGING_SECONDS)
        staged = SweptStages(
            sweep,
            folder,
            hang_seconds,
            lambda what: show(round(time.monotonic() - start), round(seconds), what, 0),
        )
        race = _race(
            sweep, wish, staged, _SHARE_FOR_THE_RACE * seconds - (time.monotonic() - start)
        )
        with files.locked(folder / stages.FOLDER, "tuning"):
            try:
                race.run()
            except (KeyboardInterrupt, SystemExit):
                stopped = True
                terminal.warn("Stopped. Writing the best answer so far.")
    winner, complete = race.leader, not (stopped or race.ran_out_of_time)
    _store(race, staged, folder)
    images = _images_of(winner.case, sweep.folder)
    tuned = Tuned(
        wish=race.field.wish,
        winner=winner.case.id,
        eager=race.field.eager.case.id,
        speedup=race.field.speedup(winner)
        if winner is not race.field.eager
        else Quantity.exactly(1),
        timed_afresh=race.timed_afresh,
        fates={each.case.id: race.fate(each) for each in race.field.members if each is not winner},
        untried=race.field.untried,
        notices=_notices(race, winner.case, images),
        complete=complete,
        shipment=handover.ship(staged.sweep.job(winner.case), folder),
        seconds=time.monotonic() - start,
    )
    files.write(folder / store.TUNED_FILE, tuned.model_dump_json(indent=1) + "\n")
    size = (winner.record.ran if winner.record else winner.case).model_dump(
        include={"height", "width"}
    )
    metrics = ["macs", wish.goal, *(["accuracy"] if winner.case.dataset else [])]
    handover.write_suite(winner.case.model_copy(update=size), metrics, sweep.folder, folder)
    if complete and keep_files:
        with suppress(FileNotFoundError):
            staged.sweep.exports.rename(folder / sweeps.EXPORTS)
    elif complete:
        shutil.rmtree(staged.sweep.exports, ignore_errors=True)
    return pages.write(store.read(folder)), stopped
