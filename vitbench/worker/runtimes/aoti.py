"""AOTInductor: torch.export's graph, compiled ahead of time for one batch size."""

import os
import re
import shutil
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import torch

from vitbench.host import resources
from vitbench.schema.case import Case
from vitbench.schema.device_names import GPU, HOST
from vitbench.schema.errors import InputError
from vitbench.schema.names import is_onnx
from vitbench.schema.tuning import Offer
from vitbench.subject.inside import private
from vitbench.subject.subject import HALF, Inputs, Subject, weight_dtype
from vitbench.worker import runtimes
from vitbench.worker.devices import Device
from vitbench.worker.exporting import files, graphs, torch_lines
from vitbench.worker.exporting.files import Exported
from vitbench.worker.runtimes import Loaded, Loading, Ran, Workload
from vitbench_models import UnsupportedError


def check(case: Case) -> None:
    if not shutil.which(compiler := os.environ.get("CXX", "g++")):
        raise InputError(
            f"aoti needs a C++ compiler, and there is no {compiler}. Install g++, or set CXX to another."
        )
    from torch.utils.cpp_extension import CUDA_HOME

    if case.on_cuda and torch.cuda.is_available() and torch.version.cuda and not CUDA_HOME:
        raise InputError("aoti on a GPU needs the CUDA toolkit. Install it, and set CUDA_HOME.")


def export(subject: Subject, case: Case, batch: int) -> Exported:
    runtimes.refuse_other_devices(case, HOST, GPU)
    runtimes.refuse_torch_settings(case, "fp32", "tf32", *HALF)
    if is_onnx(case.model):
        raise UnsupportedError("aoti compiles torch models, and cannot run an .onnx file.")
    if case.cast == "autocast":
        raise UnsupportedError(f"aoti reaches {case.precision} with `cast: weights` alone.")
    threads, device = torch.get_num_threads(), torch.device(case.device).type

    def compile_to(file: Path) -> None:
        subject.materialise()
        subject.model.to(device, weight_dtype(case))
        with torch.no_grad():
            private.compile_package(
                graphs.program(subject, subject.inputs(batch, device, case)), file
            )

    # Its kernels are for one kind of chip, and a run's GPUs or nodes may differ.
    chip = torch.cuda.get_device_name() if case.on_cuda else resources.cpu_name()
    name = (
        f"{re.sub('[^A-Za-z0-9]+', '-', chip)}-{case.precision}-batch-{batch}-threads-{threads}.pt2"
    )
    return files.made(subject, name, compile_to, "AOTInductor cannot compile it")


def offers(device_kind: str) -> Iterator[Offer | str]:
    if device_kind in (HOST, GPU):
        yield Offer({}, is_slow_to_build=True, inherits=("precision", "cast", "allocator"))


def lines(loading: Loading) -> list[str]:
    return [
        *torch_lines.opening(loading.case),
        *(f"model = {private.PACKAGE_LOADER}({str(loading.file)!r})", ""),
        "def run(*inputs):",
        torch_lines.placing(loading.case),
        "    return model(*inputs)",
    ]


def prepare(subject: Subject, case: Case, batch: int, device: Device) -> Workload:
    def load(file: Path, inputs: Inputs) -> Loaded:
        step = partial(private.load_package(file), *inputs.tensors())

        def read_back() -> Ran:
            floats = (out for out in step() if out.is_floating_point())
            kinds = {name for out in floats for name in HALF if HALF[name] == out.dtype}
            full = "tf32" if case.precision == "tf32" else "fp32"
            return Ran(kinds.pop() if kinds else full, threads=torch.get_num_threads())

        return Loaded(step, f"AOTInductor ({torch.device(device.name).type})", read_back)

    inputs = partial(subject.inputs, batch, device.name, case)
    return runtimes.serve(subject, export(subject, case, batch), inputs, device, load)
