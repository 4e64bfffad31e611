"""OpenVINO on the CPU, tuned for latency."""

import importlib.util
import math
import time
from collections.abc import Callable, Iterator, Mapping
from functools import partial
from pathlib import Path
from typing import Any

import torch

from vitbench.host import extras, resources
from vitbench.schema.case import Case
from vitbench.schema.device_names import HOST
from vitbench.schema.errors import missing_extra
from vitbench.schema.spellings import QUANTISER_OPTIONS
from vitbench.schema.tuning import Offer
from vitbench.subject.subject import Inputs, Step, Subject
from vitbench.worker import runtimes
from vitbench.worker.devices import Device
from vitbench.worker.exporting import files, graphs, openvino_int8
from vitbench.worker.exporting.files import Exported
from vitbench.worker.runtimes import Loaded, Loading, Node, ProfiledCall, Ran, Workload

ov = extras.load("openvino")
extras.load("onnxscript")

HAS_A_GPU_FORM = False
_HINTS = {"fp32": "f32", "bf16": "bf16", "fp16": "f16", "int8": "f32"}
_PRECISIONS = {"f32": "fp32", "bf16": "bf16", "f16": "fp16", "i8": "int8", "u8": "int8"}
_MATRIX_PRODUCTS = ("MatMul", "FullyConnected")
_CONVOLUTIONS = ("Convolution", "GroupConvolution")
_TRANSPOSED = ("ConvolutionBackpropData", "GroupConvolutionBackpropData", "Deconvolution")
_NODE_FACTS = ("layerType", "runtimePrecision", "originalLayersNames")


def check(case: Case) -> None:
    if case.precision == "int8":
        extras.load("nncf")


def export(subject: Subject, case: Case, batch: int) -> Exported:
    runtimes.refuse_other_devices(case, HOST)
    runtimes.refuse_torch_settings(case, *_HINTS)
    plain = graphs.onnx(subject, batch)
    graphs.feed(subject, plain.file, subject.inputs(batch, "meta"))  # it may refuse this batch
    if case.precision != "int8":
        return plain

    def quantise(file: Path) -> None:
        openvino_int8.quantise(
            plain.file, file, graphs.calibration(subject, plain.file, batch), case.quantiser_options
        )

    return files.made(
        subject,
        f"{files.int8_name(case)}-{plain.file.stem}.xml",
        quantise,
        "It cannot be quantised",
        plain,
    )


def _macs(op: Any, kind: str) -> int:
    """Count an operator of the file, or a node of the graph that runs, which keeps no attributes."""
    if kind not in (*_MATRIX_PRODUCTS, *_CONVOLUTIONS, *_TRANSPOSED):
        return 0
    ports = op.input(0), op.input(1), op.output(0)
    if any(port.get_partial_shape().is_dynamic for port in ports):
        raise LookupError("values decide its shape")
    first, second, out = (list(port.get_shape()) for port in ports)
    if kind not in _MATRIX_PRODUCTS:
        return math.prod(second) * math.prod((first if kind in _TRANSPOSED else out)[2:]) * out[0]
    # Each element of one operand meets a row of the other, and either may be broadcast.
    return max(math.prod(first) * out[-1], math.prod(second) * math.prod(out[-2:-1]))


def _int8_share(model: Any, compiled: Any) -> float:
    given = {op.get_friendly_name(): _macs(op, op.get_type_name()) for op in model.get_ops()}
    narrow = 0
    for node in compiled.get_runtime_model().get_ordered_ops():
        kind, precision, names = (node.get_rt_info()[key].astype(str) for key in _NODE_FACTS)
        if precision in ("i8", "u8"):
            # Fused attention is a generated kernel, known only by what went into it.
            inside = sum(given.get(name, 0) for name in names.split(","))
            narrow += inside if kind == "Subgraph" else _macs(node, kind)
    return min(narrow / max(sum(given.values()), 1), 1)


def _read_back(model: Any, compiled: Any) -> Ran:
    precision = _PRECISIONS[compiled.get_property("INFERENCE_PRECISION_HINT").get_type_name()]
    try:
        share = _int8_share(model, compiled)
    except LookupError:
        share = None
    return Ran(precision, share, compiled.get_property("INFERENCE_NUM_THREADS"))


def _profiled(
    compiled: Any, arrays: Mapping[str, Any], drive: Callable[[Step], None]
) -> list[ProfiledCall]:
    request, totals = compiled.create_infer_request(), [dict[str, float]()]
    calls: list[ProfiledCall] = []
    facts = {
        node.get_friendly_name(): [node.get_rt_info()[key].astype(str) for key in _NODE_FACTS]
        for node in compiled.get_runtime_model().get_ordered_ops()
    }

    def step() -> None:
        request.infer(arrays, share_inputs=True, share_outputs=True)
        inferred, nodes, before = time.perf_counter(), [], totals[-1]
        # It gives each node's mean over all the calls so far.
        ran = [
            info for info in request.profiling_info if info.real_time and info.node_name in facts
        ]
        totals.append({i.node_name: len(totals) * i.real_time.total_seconds() for i in ran})
        for info in ran:
            (operator, precision, sources), name = facts[info.node_name], info.node_name
            seconds = max(totals[-1][name] - before.get(name, 0), 0)
            kernel, precision = (
                f"{operator} ({info.exec_type})",
                _PRECISIONS.get(precision, precision),
            )
            nodes.append(
                Node(name, operator, kernel, precision, seconds, tuple(sources.split(",")))
            )
        calls.append(ProfiledCall(nodes, request.latency / 1e3 + time.perf_counter() - inferred))

    drive(step)
    return calls


def _settings(case: Case) -> dict[str, Any]:
    return {
        # Left to itself, it runs an fp32 file in bf16 on CPUs that have it.
        "INFERENCE_PRECISION_HINT": _HINTS[case.precision],
        "INFERENCE_NUM_THREADS": torch.get_num_threads(),
        "PERFORMANCE_HINT": "LATENCY",
        "ENABLE_HYPER_THREADING": True,  # or it would use fewer threads than the others do
    }


def offers(device_kind: str) -> Iterator[Offer | str]:
    if device_kind != HOST:
        return
    yield Offer({})
    if resources.multiplies_bf16():
        yield Offer({"precision": "bf16", "cast": "autocast"})
    if importlib.util.find_spec("nncf"):
        yield Offer({"precision": "int8"}, rescues=QUANTISER_OPTIONS)
    else:
        yield f"for int8, {missing_extra('nncf', 'openvino')}"


def lines(loading: Loading) -> list[str]:
    shapes = dict(enumerate(list(tensor.shape) for tensor in loading.inputs.tensors()))
    return [
        'sys.modules.setdefault("openvino_telemetry", None)  # or importing it is reported to its makers',
        "import openvino as ov",
        "",
        f"model = ov.Core().read_model({str(loading.file)!r})",
        f"model.reshape({shapes})",
        f"settings = {_settings(loading.case)}",
        'request = ov.Core().compile_model(model, "CPU", settings).create_infer_request()',
        "",
        "def run(*inputs):",
        "    return request.infer(inputs, share_inputs=True).to_tuple()",
    ]


def prepare(subject: Subject, case: Case, batch: int, device: Device) -> Workload:
    exported = export(subject, case, batch)
    settings = _settings(case)
    # Neither our own reading of the file nor starting the library is part of loading a model.
    named, core = graphs.feeder(subject, graphs.onnx(subject, batch).file), ov.Core()
    core.get_versions("CPU")

    def load(file: Path, inputs: Inputs) -> Loaded:
        arrays = {name: tensor.numpy() for name, tensor in named(inputs).items()}

        def read() -> Any:
            model = core.read_model(file)
            model.reshape({name: array.shape for name, array in arrays.items()})
            return model

        compiled = core.compile_model(read(), "CPU", settings)
        request = compiled.create_infer_request()

        def step() -> tuple[Any, ...]:
            return request.infer(arrays, share_inputs=True, share_outputs=True).to_tuple()

        def profiled(drive: Callable[[Step], None]) -> list[ProfiledCall]:
            counting = core.compile_model(read(), "CPU", settings | {"PERF_COUNT": True})
            return _profiled(counting, arrays, drive)

        provider = ", ".join(compiled.get_property("EXECUTION_DEVICES"))
        return Loaded(step, provider, lambda: _read_back(read(), compiled), profiled)

    return runtimes.serve(subject, exported, partial(subject.inputs, batch, "cpu"), device, load)
