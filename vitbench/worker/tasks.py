"""A worker's life: it answers requests until its parent ends it."""

import sys
import traceback
from contextlib import suppress
from functools import singledispatch
from pathlib import Path
from typing import Any

from vitbench.host import resources, systems
from vitbench.host.processes import Channel
from vitbench.schema.errors import Failure, InputError, lack_of_room
from vitbench.schema.profile import Profile
from vitbench.schema.record import Record
from vitbench.schema.rounds import TurnResult
from vitbench.schema.tuning import Shipment, Survey
from vitbench.schema.turns import Footprint
from vitbench.worker import imports, lookup, preflight, redirect, requests, runtimes, shipping
from vitbench.worker.devices import Shared
from vitbench.worker.session import Session
from vitbench.worker.trackers import profile
from vitbench.worker.trackers.turn import TurnTaker


class State:
    session: Session

    def __init__(self, channel: Channel, unshared_bytes: int) -> None:
        self._channel = channel
        #: By the case's id. Only on a GPU does a worker hold several.
        self.sessions: dict[str, Session] = {}
        self.takers: dict[str, TurnTaker] = {}
        #: What it shares with the fork server, or else with the other processes that map torch.
        self.inherited_bytes = max(resources.resident_bytes() - unshared_bytes, 0)

    def begin(self, job: requests.Job) -> Session:
        """Start a job's session, before any model is imported."""
        if job.fresh_models:
            redirect.forget_our_models()
            imports.watch()
        if job.redirect:
            job.redirect.activate()
        self.preloaded = set(sys.modules)
        self.session = session = Session(job, lambda so_far: self._channel.send((False, so_far)))
        return session


@singledispatch
def answer(request: requests.Request[Any], state: State) -> Any:
    raise TypeError(f"A worker has no task for {type(request).__name__}.")


@answer.register
def _complete(request: requests.Complete, state: State) -> object:
    from vitbench.subject import completion  # the suite's keys are slow to import

    return completion.complete(request.loaded)


@answer.register
def _preflight(request: requests.Preflight, state: State) -> requests.Findings:
    return preflight.inspect(request.cases, request.folder)


@answer.register
def _export(request: requests.Export, state: State) -> bool:
    if has_a_file := isinstance(runtimes.named(request.job.case.runtime), runtimes.FromFile):
        state.begin(request.job).export()
    return has_a_file


@answer.register
def _measure(request: requests.Measure, state: State) -> Record:
    session = state.begin(request.job)
    return session.attempt().but(
        imported=imports.digests(state.preloaded, request.job.folder) or None
    )


@answer.register
def _rebuild(request: requests.Rebuild, state: State) -> list[str]:
    assert request.job.identity
    return state.begin(request.job).changes_from(request.job.identity)


@answer.register
def _finish(request: requests.Finish, state: State) -> tuple[Record, Footprint]:
    session, device = state.session, state.session.device
    session.record = request.record
    session.note_busy_time()
    held, context, capacity = device.occupancy() if isinstance(device, Shared) else (0, 0, None)
    return session.record, Footprint(
        host_bytes=max(resources.lifetime_peak_bytes() - state.inherited_bytes, 0),
        device_bytes=held,
        context_bytes=context,
        device_capacity_bytes=capacity,
        call_seconds=session.call_seconds,
    )


@answer.register
def _warm_up(request: requests.WarmUp, state: State) -> None:
    session = state.sessions[request.case] if request.case else state.session
    state.takers[session.case.id] = TurnTaker(session, request.core)


@answer.register
def _take_turn(request: requests.TakeTurn, state: State) -> TurnResult:
    taker = state.takers[request.case or state.session.case.id]
    return taker.take(request.seconds, request.fewest_calls, request.companions)


@answer.register
def _profile(request: requests.MeasureProfile, state: State) -> Profile:
    state.session.record = request.record
    return profile.profile(state.session, request.trace_file, request.with_ceilings)


@answer.register
def _prepare(request: requests.Prepare, state: State) -> None:
    systems.this.scatter_heap()
    session = state.sessions[request.job.case.id] = state.begin(request.job)
    _ = session.workload


@answer.register
def _survey(request: requests.SurveyRuntimes, state: State) -> Survey:
    return shipping.survey(request.case, request.runtimes)


@answer.register
def _ship(request: requests.Ship, state: State) -> Shipment:
    session = state.begin(request.job)
    imports.watch()
    return shipping.ship(session, request.folder, lambda: imports.reads(state.preloaded))


@answer.register
def _time_modules(request: requests.TimeModules, state: State) -> dict[str, float]:
    return profile.own_seconds(state.session)


@answer.register
def _look_up(request: requests.LookUp, state: State) -> requests.Lookup:
    state.begin(request.job)
    return lookup.look_up(request.job.case, request.job.folder)


@answer.register
def _list_reads(request: requests.ListReads, state: State) -> imports.Reads:
    return imports.reads(state.preloaded)


@answer.register
def _list_imports(request: requests.ListImports, state: State) -> dict[str, Path]:
    return imports.files_since(state.preloaded)


def serve(channel: Channel, unshared_bytes: int) -> None:
    """Answer requests until the channel closes.

    Each message back is (False, the record or the scoring so far) or (True, the answer or an
    exception).
    """
    state = State(channel, unshared_bytes)
    while True:
        request = channel.recv()
        try:
            result = answer(request, state)
        except InputError as error:
            result = InputError(str(error))
        except (Exception, SystemExit) as error:
            with suppress(OSError):
                traceback.print_exc()
            result = lack_of_room(error) or Failure.of(error)
        channel.send((True, result))
