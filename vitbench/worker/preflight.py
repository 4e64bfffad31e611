"""One worker, before any case, describes the machine and checks every name in the suite."""

import importlib
import os
import platform
import sys
from collections.abc import Sequence
from importlib import metadata
from pathlib import Path

import psutil
import torch

from vitbench.host import code, nvidia, resources
from vitbench.schema import device_names, names
from vitbench.schema.case import Case
from vitbench.schema.errors import summary
from vitbench.schema.metrics import TRACKERS
from vitbench.schema.release import VERSION
from vitbench.store import Machine
from vitbench.subject import datasets
from vitbench.subject.source import Source
from vitbench.subject.sources import user_code
from vitbench.worker import devices, imports, runtimes
from vitbench.worker.requests import Findings
from vitbench.worker.trackers import ceilings

_PACKAGES = ("torch", "timm", "torchvision", "transformers", "fvcore")
_RUNTIME_PACKAGES = ("onnxscript", "onnxruntime", "openvino", "nncf")


def _devices() -> tuple[dict[str, tuple[str, ...]], str | None]:
    """Return each kind's devices, and what is wrong with a driver.

    A CPU's run must outlive that.
    """
    present, fault = dict[str, tuple[str, ...]](), None
    for kind in names.devices():
        try:
            present[kind] = importlib.import_module(f"{devices.__name__}.{kind}").present()
        except Exception as error:
            present[kind], fault = (), summary(error)
            os.environ.update(nvidia.NO_GPUS)
    return present, fault


def _cudnn_version() -> str:
    """Return cuDNN's version.

    torch raises for a GPU that cuDNN has dropped, or a build that differs.
    """
    try:
        return str(torch.backends.cudnn.version())
    except RuntimeError:
        return "one that torch cannot use here"


def _without_gpu(cases: Sequence[Case]) -> frozenset[str]:
    used = {case.runtime for case in cases if case.uses_device}
    return frozenset(n for n in used if not getattr(runtimes.named(n), "HAS_A_GPU_FORM", True))


def _digests(cases: Sequence[Case], folder: Path) -> dict[str, str]:
    digests = {}
    for weights in {case.weights or "pretrained" for case in cases} - {"pretrained"}:
        digests[weights] = code.digest(names.file_of(weights, folder)) or ""
    for dataset in filter(None, {case.dataset for case in cases}):
        digests[dataset.path] = datasets.listing(dataset, folder).digest
    return digests


def _check_for_trackers(cases: Sequence[Case], folder: Path) -> None:
    """Let each tracker refuse what it cannot measure, once for each model."""
    for word, tracker in TRACKERS.items():
        asking = {(case.label, case.estimate_for): case for case in cases if word in case.metrics}
        if tracker.check:
            for case in asking.values():
                names.function(tracker.check)(Source(case, folder))


def inspect(cases: Sequence[Case], folder: Path) -> Findings:
    present, broken_driver = _devices()
    preloaded, files = set(sys.modules), {}
    for case in cases:
        if case.uses_device and isinstance(
            runtime := runtimes.named(case.runtime), runtimes.FromFile
        ):
            runtime.check(case)
    for case in {(case.label, case.call and case.call.function): case for case in cases}.values():
        if file := Source(case, folder).check():
            files[case.model] = file
        if case.call:
            user_code.load(case.call.function, folder)
            if file := user_code.file_of(case.call.function, folder):
                files[case.call.function] = file
    _check_for_trackers(cases, folder)
    imported = imports.digests(preloaded, folder)
    machine = Machine(
        cpu=resources.cpu_name(),
        cores=resources.cores(),
        memory_gib=round(psutil.virtual_memory().total / 2**30),
        system=f"{platform.system()} {platform.machine()}",
        gpus=tuple(name for kind in present if kind != device_names.HOST for name in present[kind]),
    )
    used = [name for name in _RUNTIME_PACKAGES if name in sys.modules]
    installed = {
        name: distribution.version
        for name in (*_PACKAGES, *used)
        for distribution in metadata.distributions(name=name)
    }
    versions = {"python": platform.python_version(), "vitbench": VERSION, **installed}
    versions["torch"] = str(torch.__version__)
    if present[device_names.GPU]:
        versions |= {"cuda": str(torch.version.cuda), "cudnn": _cudnn_version()}
    rate = None
    if any(case.uses_device for case in cases):
        rate = ceilings.macs_per_second(devices.open_device(device_names.HOST), torch.float32, 0.2)
    counts = {kind: len(of_a_kind) for kind, of_a_kind in present.items()}
    return Findings(
        machine,
        versions,
        counts,
        files,
        imported,
        rate,
        _digests(cases, folder),
        broken_driver,
        _without_gpu(cases),
    )
