"""A worker's part in `tune`: what this machine offers, and the winner with the lines that run it."""

import shutil
from collections.abc import Callable
from pathlib import Path

import numpy as np
import torch

from vitbench.host import systems
from vitbench.host.code import sha256
from vitbench.schema import names
from vitbench.schema.case import Case
from vitbench.schema.errors import InputError
from vitbench.schema.tuning import HERE, SHIP, Offer, Shipment, Survey
from vitbench.subject import recipes
from vitbench.subject.datasets import pixels
from vitbench.subject.inside.tensors import outputs_in
from vitbench.subject.sources import onnx_file
from vitbench.worker import bundling, runtimes
from vitbench.worker.imports import Reads
from vitbench.worker.requests import EXAMPLE_FILE
from vitbench.worker.session import Session

_OPENING = ["import os, sys", "from pathlib import Path", "", HERE]


def survey(case: Case, wanted: tuple[str, ...]) -> Survey:
    surveyed = Survey([], [])
    for name in wanted or sorted(names.runtimes(), key=lambda name: name != case.runtime):
        try:
            runtime = runtimes.named(name)
            offers = (
                list(runtime.offers(case.device_kind))
                if isinstance(runtime, runtimes.Tunable)
                else []
            )
            if offers and isinstance(runtime, runtimes.FromFile):
                runtime.check(case)
        except InputError as error:
            offers = [str(error)]
        for offer in offers:
            if isinstance(offer, Offer):
                surveyed.offers.append(offer._replace(settings={"runtime": name, **offer.settings}))
            else:
                surveyed.untried.append(f"{name}: {offer}")
    return surveyed


def _plain(tensor: torch.Tensor) -> np.ndarray:
    return (tensor.float() if tensor.is_floating_point() else tensor).numpy(force=True)


def ship(session: Session, folder: Path, reads: Callable[[], Reads]) -> Shipment:
    """Copy the case's file to `folder`, beside one batch of its inputs and outputs."""
    workload, source, case = session.workload, session.source, session.case
    folder.mkdir(parents=True, exist_ok=True)
    file, files = workload.served and workload.served.file, []
    if file and session.record.deployment and session.record.deployment.file:
        files = [Path(shutil.copy(part, folder)) for part in sorted(file.parent.iterdir())]
        file = folder / file.name
    elif file:  # the user's own
        files = onnx_file.copy(file, folder)
        file = folder / file.name
    inputs, outputs = workload.fresh_inputs(), outputs_in(workload.step())
    arrays = {f"input_{n}": _plain(tensor) for n, tensor in enumerate(inputs.tensors())}
    arrays |= {f"output_{n}": _plain(tensor) for n, tensor in enumerate(outputs)}
    np.savez(folder / EXAMPLE_FILE, allow_pickle=False, **arrays)
    runtime, size = runtimes.named(case.runtime), session.subject.size
    assert isinstance(runtime, runtimes.Tunable)
    building, read = [] if file else recipes.building(source), reads()
    left: list[str] = []
    if building and names.split(case.model)[0] == "code":
        building, left = bundling.users_code(source, read, building, folder)
    lines = runtime.lines(runtimes.Loading(case, session.subject, inputs, file, building))
    if case.keeps_memory:
        lines = [*systems.this.lines_to_keep_memory(), "", *lines]
    how, (first, *others) = size and source.own_preprocessing(size), inputs.tensors()
    takes_a_picture = size and first.shape[1:] in ((1, *size), (3, *size))
    if how and size and takes_a_picture and not others and first.is_floating_point():
        shutil.copyfile(pixels.__file__, folder / recipes.PIXELS_FILE)
        lines += ["", *recipes.preparing(how, size, first.shape[1])]
    if session.batch > 1:
        lines += [
            "",
            f"# `run` takes batches of exactly {session.batch}. Join them with np.concatenate, and pad the last.",
        ]
    code = bundling.movable([*_OPENING, *lines], source, read.files, folder).strip() + "\n"
    digests = {file.relative_to(folder).as_posix(): sha256(file) for file in files}
    return Shipment(
        file=f"{SHIP}/{file.name}" if file else None,
        sha256=digests,
        preprocessing=how,
        code=code,
        not_copied=tuple(left),
    )
