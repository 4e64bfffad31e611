"""`tune`: race the candidates, and leave an ordinary run folder with the answer and the file."""

import shutil
import time
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path

from vitbench import store
from vitbench.launch import recording, sweeps
from vitbench.launch.sweeps import Sweep
from vitbench.report import pages, terminal
from vitbench.schema import names
from vitbench.schema.case import Case, Plan
from vitbench.schema.errors import InputError
from vitbench.schema.metrics import Quantity
from vitbench.schema.record import Record
from vitbench.schema.tuning import Shipment, Tuned, Wish
from vitbench.store import files, folders
from vitbench.subject import datasets
from vitbench.suite.loading import LoadedSuite
from vitbench.tune import handover, tuning_page
from vitbench.tune.race import Race
from vitbench.tune.stages import SweptStages
from vitbench.worker.requests import SurveyRuntimes

#: On the host, and on a GPU.
_BATCHES = {True: (8, 1, 32), False: (64, 16, 256)}
_HANGING_SHARE, _LEAST_HANGING_SECONDS, _SHARE_FOR_THE_RACE = 0.2, 15, 0.95
_AFTER_CTRL_C = 130


def _check_folder(folder: Path, resume: bool) -> None:
    if folders.TUNING in folders.listed(folder):
        if not resume:
            raise InputError(
                f"{folder} already holds a tuning. Choose another --out, or add --resume."
            )
    elif store.is_a_run(folder):
        raise InputError(f"{folder} holds a run that `tune` did not make. Choose another --out.")
    else:
        store.check_unused(folder)


def _has_random_weights(case: Case) -> bool:
    return not case.weights and names.split(case.model)[0] not in ("file", "code")


def _images_of(case: Case, folder: Path) -> int | None:
    dataset = case.dataset
    return len(datasets.listing(dataset, folder).chosen(dataset.limit)) if dataset else None


def _race(sweep: Sweep, wish: Wish, staged: SweptStages, seconds: float) -> Race:
    (eager,) = (case for case in sweep.plan.cases if case.kind == "model")
    if wish.goal == "throughput":
        wish = wish.model_copy(update={"batch_sizes": wish.batch_sizes or _BATCHES[eager.on_host]})
    eager = eager.model_copy(update={"batch_size": (wish.batch_sizes or [1])[0]})
    images = _images_of(eager, sweep.folder) or 0
    with sweep.launcher.start() as worker:
        offers, untried = worker.ask(
            SurveyRuntimes(eager, wish.runtimes), sweep.suite.timing.timeout_seconds
        )
    race = Race(eager, offers, wish, staged, images, seconds)
    race.field.untried += untried
    return race


def _notices(race: Race, case: Case, images: int | None) -> list[str]:
    notices = list(race.notices)
    if _has_random_weights(case):
        notices.append(
            "Its weights are random, so only the speed means anything, and nothing was written to "
            "ship. Give --weights."
        )
    elif not case.weights and names.split(case.model)[0] == "code":
        notices.append("If its code loads no weights, give --weights before you ship it.")
    scored = race.field.eager.scored and race.field.eager.scored.case.dataset
    if scored and images and scored.limit and scored.limit < images:
        notices.append(
            f"To keep to the time, {scored.limit:,} of {images:,} images were used. --minutes allows more."
        )
    return notices


def _store(race: Race, staged: SweptStages, draft: Path) -> None:
    """Store a record for each candidate, from the last stage that it was in."""
    writer, cases = store.Writer(draft), []
    for candidate in race.field.members:
        record = candidate.merged() or Record(
            case=candidate.case, status="skipped", reason=race.fate(candidate)
        )
        writer.append(record := staged.shown.of(record))
        cases.append(record.case)
        if (predictions := staged.predictions_of(candidate.case)) and predictions.exists():
            (draft / store.PREDICTIONS).mkdir(exist_ok=True)
            shutil.copy(predictions, draft / store.PREDICTIONS / f"{record.case.id}.jsonl")
    info = recording.describe(replace(staged.sweep, plan=Plan(cases=tuple(cases))), len(cases))
    writer.describe(staged.shown.of(info).model_copy(update={"finished": True}))


def _answer(race: Race, staged: SweptStages, draft: Path, complete: bool, start: float) -> Tuned:
    winner, field, sweep = race.leader, race.field, staged.sweep
    shipment = Shipment()
    if not _has_random_weights(winner.case):
        shipment = handover.ship(sweep.job(winner.case), draft)
    return Tuned(
        wish=field.wish,
        winner=staged.shown.of(winner.case).id,
        eager=staged.shown.of(field.eager.case).id,
        speedup=Quantity.exactly(1) if winner is field.eager else field.speedup(winner),
        timed_afresh=race.timed_afresh,
        fates={staged.shown.of(c.case).id: race.fate(c) for c in field.members if c is not winner},
        untried=field.untried,
        notices=_notices(race, winner.case, _images_of(winner.case, sweep.folder)),
        complete=complete,
        shipment=shipment,
        seconds=time.monotonic() - start,
    )


def _hand_over(
    race: Race, staged: SweptStages, folder: folders.Folder, complete: bool, start: float
) -> None:
    winner = race.leader
    ran = (winner.record.ran if winner.record else winner.case).size
    case = winner.case.model_copy(update={"height": ran[0], "width": ran[1]})
    metrics = ["macs", race.field.wish.goal, *(["accuracy"] if case.dataset else [])]
    with folder.replacing(folders.TUNING) as draft:
        _store(race, staged, draft)
        tuned = _answer(race, staged, draft, complete, start)
        # The lines have no path of this machine, and must stay as they were run.
        shown = staged.shown.of(tuned)
        lines = shown.shipment.model_copy(update={"code": tuned.shipment.code})
        text = shown.model_copy(update={"shipment": lines}).model_dump_json(indent=1)
        files.write(draft / store.TUNED_FILE, text + "\n")
        suite = handover.suite_for(case, metrics, staged.sweep.folder, folder.path)
        files.write(draft / handover.SUITE_FILE, suite)


def _finished_before(folder: Path, sweep: Sweep, wish: Wish) -> bool:
    """Tell whether the folder holds a finished race.

    Its exports are gone, so it cannot be run on.
    """
    if not (folder / store.TUNED_FILE).exists():
        return False
    stored = store.read(folder)
    if not ((tuned := stored.tuned) and tuned.complete):
        return False
    recording.check_unchanged(sweep, stored)
    if tuned.wish.model_dump(exclude={"batch_sizes"}) != wish.model_dump(exclude={"batch_sizes"}):
        raise InputError(
            f"{folder} was finished with another goal or budget. Choose another --out."
        )
    return True


def tune(
    loaded: LoadedSuite,
    wish: Wish,
    out: Path | None,
    minutes: float,
    resume: bool,
    keep_files: bool,
) -> tuple[pages.Report, int]:
    """Race the candidates, and return the report and the exit code of any signal that stopped it.

    The folder then has the best answer so far.
    """
    start, seconds, stopped = time.monotonic(), 60 * minutes, 0
    if out:
        _check_folder(out, resume)
    preload = [f"vitbench.worker.runtimes.{name}" for name in wish.runtimes or names.runtimes()]
    with ExitStack() as until_reported:
        with sweeps.opened(loaded, preload=preload) as sweep, terminal.progress_bar() as show:
            path = out or sweeps.new_folder("tune")
            folder = until_reported.enter_context(folders.opened(path, "tuning"))
            if _finished_before(path, sweep, wish):
                return tuning_page.write(store.read(path)), 0
            sweep.launcher.on_scoring = lambda scoring: show.within(
                "Scoring", scoring.done, scoring.total
            )
            staged = SweptStages(
                sweep,
                path,
                max(_HANGING_SHARE * seconds, _LEAST_HANGING_SECONDS),
                lambda what: show(round(time.monotonic() - start), round(seconds), what, 0),
            )
            left = _SHARE_FOR_THE_RACE * seconds - (time.monotonic() - start)
            race = _race(sweep, wish, staged, left)
            folder.claim(folders.TUNING)
            try:
                race.run()
            except (KeyboardInterrupt, SystemExit) as signal:
                stopped = getattr(signal, "code", None) or _AFTER_CTRL_C
                terminal.warn("Stopped. Writing the best answer so far.")
        complete = not (stopped or race.ran_out_of_time)
        _hand_over(race, staged, folder, complete, start)
        if complete:
            if keep_files:
                recording.keep_exports(staged.sweep.exports, folder)
            folder.clear_work(folders.TUNING)
        return tuning_page.write(store.read(path)), stopped
