"""A worker's part in `tune`: what this machine offers, and the winner with the lines that run it."""

import shutil
from pathlib import Path

import numpy as np
import torch

from vitbench import runtimes
from vitbench.host import systems
from vitbench.host.code import sha256
from vitbench.schema import names
from vitbench.schema.case import Case
from vitbench.schema.errors import InputError
from vitbench.schema.tuning import Offer, Shipment, Survey
from vitbench.sources import onnx_file, recipes
from vitbench.torch_access.tensors import outputs_in
from vitbench.worker.requests import EXAMPLE_FILE
from vitbench.worker.session import Session


def survey(case: Case, wanted: tuple[str, ...]) -> Survey:
    found = Survey([], [])
    for name in wanted or sorted(
        names.modules_in("runtimes"), key=lambda name: name != case.runtime
    ):
        try:
            runtime = runtimes.named(name)
            offers = (
                list(runtime.offers(case.on_host)) if isinstance(runtime, runtimes.Tunable) else []
            )
            if offers and isinstance(runtime, runtimes.FromFile):
                runtime.check(case)
        except InputError as error:
            offers = [str(error)]
        for offer in offers:
            if isinstance(offer, Offer):
                found.offers.append(offer._replace(settings={"runtime": name, **offer.settings}))
            else:
                found.untried.append(f"{name}: {offer}")
    return found


def _plain(tensor: torch.Tensor) -> np.ndarray:
    return (tensor.float() if tensor.is_floating_point() else tensor).numpy(force=True)


def ship(session: Session, folder: Path) -> Shipment:
    """Copies the case's file to `folder`, beside one batch of its inputs and outputs."""
    workload, source, case = session.workload, session.source, session.case
    folder.mkdir(parents=True, exist_ok=True)
    file, files = workload.served and workload.served.file, []
    if file and session.record.deployment and session.record.deployment.file:
        files = [Path(shutil.copy(each, folder)) for each in sorted(file.parent.iterdir())]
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
    building = [] if file else recipes.building(source)
    lines = runtime.lines(runtimes.Loading(case, session.subject, inputs, file, building))
    if case.keeps_memory:
        lines = [*systems.this.lines_to_keep_memory(), "", *lines]
    how, (first, *others) = size and source.own_preprocessing(size), inputs.tensors()
    if how and size and not others and first.is_floating_point() and first.shape[1:] == (3, *size):
        lines += ["", *recipes.preparing(how, size)]
    if session.batch > 1:
        lines += [
            "",
            f"# `run` takes batches of exactly {session.batch}. Join them with np.concatenate, and pad the last.",
        ]
    code = "\n".join(lines).strip() + "\n"
    digests = {each.relative_to(folder).as_posix(): sha256(each) for each in files}
    return Shipment(file=file and str(file), sha256=digests, preprocessing=how, code=code)
