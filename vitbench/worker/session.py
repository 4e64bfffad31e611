"""The one set-up, which the sweep, the profile, the gate and the pytest fixture all use."""

import gc
import hashlib
import math
import socket
import tempfile
import traceback
from collections.abc import Callable
from contextlib import ExitStack, suppress
from dataclasses import replace
from functools import cache, cached_property
from pathlib import Path
from typing import Any

import torch

from vitbench.counting import counts, identities
from vitbench.counting.counts import Counted
from vitbench.counting.identities import Outline
from vitbench.counting.over_images import OverImages
from vitbench.host import cgroups, systems
from vitbench.schema import names
from vitbench.schema.axes import AXES, DEFAULTS
from vitbench.schema.case import Call
from vitbench.schema.caveats import Caveat
from vitbench.schema.errors import Failure, lack_of_room, summary
from vitbench.schema.identity import Identity, is_fixed_by_versions
from vitbench.schema.metrics import TRACKERS
from vitbench.schema.peak import PeakParts
from vitbench.schema.record import Conditions, InputCycle, Measured, Record
from vitbench.store import files, privacy
from vitbench.subject import seeding
from vitbench.subject.inside import float32
from vitbench.subject.source import Source
from vitbench.subject.sources import user_code
from vitbench.subject.subject import Subject
from vitbench.worker import cycling, devices, limits, runtimes
from vitbench.worker.cycling import Cycle
from vitbench.worker.devices import Device, Launched, wall_seconds
from vitbench.worker.requests import Job, Scoring, SpoiledBy
from vitbench.worker.runtimes import Workload
from vitbench.worker.trackers import Tracked, adaptive, fidelity, memory, readback, repeats
from vitbench.worker.trackers.turn import TurnTaker


class Session(ExitStack):
    """source -> subject -> runtime on a device -> step -> trackers. Closing it frees the device."""

    #: That of the workload, once there is one.
    subject: Subject
    #: About how long a call takes, once it has been measured.
    call_seconds: float

    def __init__(
        self,
        job: Job,
        report: Callable[[Record | Scoring | SpoiledBy], None] = lambda _: None,
        source: Source | None = None,
    ) -> None:
        super().__init__()
        self.job, self.case, self.timing, self._report = job, job.case, job.timing, report
        self.source = source or Source(job.case, job.folder)
        self.record = Record(case=job.case, input_cycle=job.input_cycle)
        self.macs_by_image: dict[int, int] = {}
        self.peak_parts: PeakParts | None = None

    def note(self, measured: Measured) -> None:
        """Add to the record, and report it, so that a crash keeps what came before."""
        self.record |= measured
        self._report(self.record)

    def scored(self, done: int, total: int) -> None:
        self._report(Scoring(self.case, done, total))

    @cached_property
    def predictions_file(self) -> Path | None:
        """Return the file for predictions, without what an earlier attempt left there of another model."""
        if self.job.predictions is None:
            return None
        file, identity = self.job.predictions / f"{self.case.id}.jsonl", self.record.identity
        if identity and self.job.exports:
            owner = self.job.exports / f"predictions-{self.case.id}.json"
            if owner.exists() and owner.read_text("utf-8") != identity.model_dump_json():
                file.unlink(missing_ok=True)
            owner.parent.mkdir(parents=True, exist_ok=True)
            files.write(owner, identity.model_dump_json())
        return file

    @cached_property
    def counted(self) -> Counted:
        with seeding.afresh():
            return counts.count(self.source)

    @cached_property
    def _outline(self) -> Outline:
        return identities.outline(self.source)

    def _subject(self) -> Subject:
        torch.manual_seed(0)  # a GPU's generator too
        loads_a_file = isinstance(runtimes.named(self.case.runtime), runtimes.FromFile)
        identifies = self.record.identity or (loads_a_file and self.job.exports)
        outline = self._outline if identifies and not self.job.identity else None
        subject = self.build(self.source)
        if outline:
            self._outline = outline.with_weights_of(subject)
            self.record = self.record.but(identity=self._outline.identity)
        return replace(subject, exports=self._exports) if loads_a_file else subject

    def changes_from(self, earlier: Identity, subject: Subject | None = None) -> list[str]:
        """Return the parts that are now built otherwise, less any that differ on every build."""

        def built(subject: Subject | None = None) -> Identity:
            outline = identities.outline(self.source, subject)
            if earlier.weights and not outline.identity.weights:
                outline = outline.with_weights_of(self.source.build())
            return outline.identity

        if self.case.threads:  # some ways of drawing weights round by them
            torch.set_num_threads(self.case.threads)
        changed = (now := built(subject)).differences(earlier)
        unsteady = built().differences(now) if changed else []
        return [part for part in changed if part not in unsteady]

    def _check_unchanged(self, subject: Subject) -> None:
        earlier = self.job.identity
        if earlier is None or is_fixed_by_versions(self.case):
            return
        if parts := self.changes_from(earlier.without_drawn_weights(self.case), subject):
            raise Failure("error", f"Its {' and '.join(parts)} changed during the run.")

    def build(self, source: Source) -> Subject:
        """Build a subject, and set the case's settings again, since a model's code may change torch's."""
        subject = source.build()
        self.enter_context(float32.computed_in(tf32=self.case.precision == "tf32"))
        if self.case.threads:
            torch.set_num_threads(self.case.threads)
        return subject

    @cached_property
    def _exports(self) -> Path:
        """Return the same folder for cases that build one thing, and differ only in how it is run."""
        if self.job.exports is None:
            return Path(self.enter_context(tempfile.TemporaryDirectory()))
        how = {name for name, axis in AXES.items() if not axis.transform} - {"attention"}
        unused: dict[str, Any] = dict.fromkeys(
            [*how, "label", "is_labelled", "kind", "metrics", "modules", "estimate_for"], True
        )
        what = self.case.model_dump(exclude=unused | {"dataset": {"limit"}})
        identity = self.job.identity or self.record.identity
        key = repr((what, identity, self.job.folder, self.job.redirect))
        return self.job.exports / hashlib.sha256(key.encode()).hexdigest()[:16]

    def export(self) -> None:
        """Make the file that the case's runtime will load."""
        runtime = runtimes.named(self.case.runtime)
        if isinstance(runtime, runtimes.FromFile) and self.case.batch_size != "max":
            _ = self.device
            runtime.export(self._subject(), self.case, self.case.batch_size)

    @cached_property
    def device(self) -> Device:
        device = devices.open_device(self.job.device or self.case.device)
        self.enter_context(device.configured(self.case, self.job.memory_limit))
        if self.case.keeps_memory:
            if not systems.this.can_keep_memory:
                raise Failure("unsupported", "`allocator: keep` needs Linux with glibc.")
            systems.this.keep_freed_memory()
        if self.case.threads:
            torch.set_num_threads(self.case.threads)
        if (
            device.is_host
            and (quota := cgroups.cpu_quota())
            and torch.get_num_threads() > math.ceil(quota)
        ):
            text = f"{torch.get_num_threads()} threads share a container's quota of {quota:g} cores: set `threads`"
            self.note(Measured(marks=(Caveat.of("cpu_quota", text),)))
        conditions = Conditions(
            node=privacy.node(socket.gethostname()),
            hardware=device.hardware,
            gpu_uuid=device.uuid,
            threads=torch.get_num_threads(),
            torch=str(torch.__version__),
        )
        self.note(Measured(conditions=conditions))
        return device

    @cached_property
    def batch(self) -> int:
        if self.case.batch_size != "max":
            return self.case.batch_size
        eager = self.case.model_copy(update={"compile": False, "cuda_graphs": False})
        subject = cache(self._subject)

        def predict() -> int:
            return limits.largest_predicted_batch(self.source, self.job)

        def run(batch: int) -> None:
            if batch >= (self.job.spoiling_batch or math.inf):
                raise devices.KnownToFail("a kernel's illegal memory access")
            try:
                runtime = runtimes.named(eager.runtime)
                workload = runtime.prepare(subject(), eager, batch, self.device)
                wall_seconds(self.device, workload.step, calls=2)
            except RuntimeError as error:
                if batch > 1 and "illegal memory access" in str(error):
                    self._report(SpoiledBy(batch))
                raise

        if not self.case.uses_device:
            return predict()
        largest = self.device.largest_batch(run, predict)
        subject.cache_clear()
        gc.collect()  # the search's copy of the model must not stay beside the one to be measured
        if limit := getattr(self.device, "batch_stopped_by", None):
            self.note(Measured(notes=(f"its largest batch was set by {limit}",)))
        # Compiled kernels and a graph's own pool need room that eager steps did not show.
        return largest if eager == self.case else max(largest * 9 // 10, 1)

    @cached_property
    def workload(self) -> Workload:
        device, batch = self.device, self.batch
        self.subject = subject = self._subject()
        self._check_unchanged(subject)
        workload = runtimes.named(self.case.runtime).prepare(subject, self.case, batch, device)
        how = subject.images.preprocessing.describe() if subject.images else None
        self.note(workload.measured | Measured(preprocessing=how))
        return workload

    def _cycle(self, plan: InputCycle | None, device: str) -> Cycle:
        workload = self.workload
        return cycling.of(plan, workload, self.source, self.subject, self.batch, device)

    @cached_property
    def cycle(self) -> Cycle:
        """Return the inputs that timed calls go through."""
        return self._cycle(self.record.input_cycle, self.device.name)

    def _log_traceback(self) -> None:
        if self.job.log:
            with suppress(OSError):
                print(f"--- {self.case.describe()}", traceback.format_exc(), sep="\n", flush=True)

    def track(self, needs: str) -> None:
        """Run the case's trackers that have this need."""
        for word, tracker in TRACKERS.items():
            if tracker.take and tracker.needs == needs and word in self.case.metrics:
                try:
                    for measured in names.function(tracker.take)(self):
                        self.note(measured)
                except Exception as error:
                    if needs != "shapes" or lack_of_room(error):  # more than one figure has failed
                        raise
                    self._log_traceback()
                    self.note(Measured(missing={word: summary(error)}))

    def _property_error(self, call: Call) -> float:
        function, model = user_code.load(call.function, self.job.folder), self._subject().model
        error = user_code.call(function, self.case.size, model.cpu().eval(), **call.keywords)
        # As a number, False would be no error at all, and the claim would hold.
        is_truth = torch.as_tensor(error).dtype == torch.bool
        if is_truth or not 0 <= float(error) < math.inf:
            raise ValueError(
                f"{call.function} returned {error}. It must return the size of an error."
            )
        return float(error)

    def measure(self) -> None:
        """Take every figure that the case asks for, but for those that turns give."""
        case = self.case
        if case.call is not None:
            self.note(Measured(property_error=self._property_error(case.call)))
            return
        counted = self.counted
        self.note(Measured(counts=adaptive.until_all_are_counted(counted).keeping(case.modules)))
        # A caller's own model is never built again, and a count that is not stored is never resumed.
        if self.source.given is None and self.job.is_stored:
            self.note(Measured(identity=self._outline.identity))
        limits.check_backend(case, counted.counts)
        if case.batch_size != "max" or case.uses_device or "predicted_memory" in case.metrics:
            self.note(Measured(batch_size=self.batch))
        self.track("shapes")
        if not case.uses_device:
            self._count_over_images(adaptive.on_the_cpu)
            return
        limits.check_affordable(self.source, self.job, self.device, counted, self.batch)
        reference = fidelity.unchanged(self.source)
        seen = self._first_calls()
        self.call_seconds = seen.seconds_per_call
        limits.check_peak(self.job, seen.peak_bytes)
        self.track("device")
        if case.is_timed:
            limits.check_time(self.job, seen.seconds_per_call, "at the speed of its second call")
        self.note(readback.check(self, counted, seen.operators))
        self.note(fidelity.check(self, reference, counted))
        if any(TRACKERS[word].needs == "quiet" and TRACKERS[word].take for word in case.metrics):
            self.note(Measured(warmup=TurnTaker(self, thorough=True).warmup))
            with self.device.watch() as watched:
                self.track("quiet")
            self.note(Measured(telemetry=watched.telemetry, missing=watched.missing))

    def _count_over_images(self, trace: Callable[[Tracked], OverImages]) -> OverImages | None:
        if not self.counted.may_vary_by_image:
            return None
        over_images = trace(self)
        self.note(adaptive.measured(self, self.counted, over_images))
        if self.record.counts and self.record.counts.macs_range:
            self.macs_by_image = over_images.macs_by_position()
        return over_images

    def _first_calls(self) -> memory.Observed:
        """Observe memory, and learn whether one input can stand for all. If not, take the worst."""
        # Another runtime's memory is all that this process gains, so torch must be done by then.
        is_torch = self.case.runtime == DEFAULTS["runtime"]
        over_images = None if is_torch else self._count_over_images(adaptive.on_the_cpu)
        seen = self._within_the_memory_limit()
        self.note(seen.measured)
        self.note(repeats.check(self, seen.answer))
        seen = seen._replace(answer=[])
        over_images = over_images or self._count_over_images(adaptive.on_its_device)
        if (plan := self.record.input_cycle) is None:
            return seen
        heaviest = tuple(batch.positions for batch in over_images.heaviest()) if over_images else ()
        cycle = self._cycle(plan.model_copy(update={"batches": heaviest}), "cpu")
        worst = max(seen, memory.observe(self, cycle), key=lambda observed: observed.peak_bytes)
        self.note(worst.measured)
        return worst

    def note_busy_time(self) -> None:
        """Note how long the device works in a call.

        Call this after every timing in this process.
        """
        if isinstance(self.device, Launched) and not self.workload.served:
            of_a_pass = self.device.busy_seconds(self.cycle.through(self.workload.step))
            seconds = of_a_pass and of_a_pass / self.cycle.calls
            unseen = {} if seconds else {"busy_time": "The profiler saw no kernel on the GPU."}
            self.note(Measured(busy_s=seconds, missing=unseen))

    def _within_the_memory_limit(self) -> memory.Observed:
        """Observe memory, and step the largest batch back until it fits.

        A prediction leaves out scratch space.
        """
        seen, limit = memory.observe(self), self.job.memory_limit
        while (
            limit and seen.peak_bytes > limit and self.case.batch_size == "max" and self.batch > 1
        ):
            weights = self.counted.counts.by_module[""].weight_bytes
            self.batch = max(self.batch * (limit - weights) // (seen.peak_bytes - weights), 1)
            del self.workload
            self.note(Measured(batch_size=self.batch))
            self.track("shapes")
            seen = memory.observe(self)
        return seen

    def attempt(self) -> Record:
        """Call `measure`, with any failure as the record's status. A full disk raises OSError."""
        try:
            self.measure()
        except (Exception, SystemExit) as error:
            if full := lack_of_room(error):
                raise full from None
            if (failure := Failure.of(error)).status == "error":
                self._log_traceback()
            return self.job.failed(failure, self.record)
        return self.record

    def run(self) -> Record:
        with self:
            return self.attempt()
