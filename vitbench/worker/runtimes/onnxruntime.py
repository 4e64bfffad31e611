"""ONNX Runtime, on its CPU or CUDA provider."""

import json
import math
import tempfile
from collections.abc import Callable, Iterator, Mapping
from functools import cache, partial
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

from vitbench.counting import onnx_graph, onnx_operators
from vitbench.host import extras
from vitbench.schema.case import Case
from vitbench.schema.device_names import GPU, HOST
from vitbench.schema.spellings import QUANTISER_OPTIONS
from vitbench.schema.tuning import Offer
from vitbench.subject.sources import onnx_file
from vitbench.subject.subject import Inputs, Step, Subject
from vitbench.worker import runtimes
from vitbench.worker.devices import Device
from vitbench.worker.exporting import files, graphs, onnx_int8
from vitbench.worker.exporting.files import Exported
from vitbench.worker.runtimes import Loaded, Loading, Node, ProfiledCall, Ran, Workload
from vitbench_models import UnsupportedError

ort = extras.load("onnxruntime")
extras.load("onnxscript")

CPU, CUDA = "CPUExecutionProvider", "CUDAExecutionProvider"
HAS_A_GPU_FORM = CUDA in ort.get_available_providers()
_MOST_OF_A_SHAPE = 16
_PRECISIONS = {"float": "fp32", "float16": "fp16", "bfloat16": "bf16", "uint8": "int8"}
_WITH_BODIES = ("If", "Loop", "Scan")
#: In order of preference, each with its options.
Providers = list[tuple[str, dict[str, Any]]]
Feed = Mapping[str, Tensor]


def check(case: Case) -> None:
    """Do nothing, since importing this module has checked all that it needs."""


def export(subject: Subject, case: Case, batch: int) -> Exported:
    runtimes.refuse_other_devices(case, HOST, GPU)
    runtimes.refuse_torch_settings(case, "fp32", "int8" if case.on_host else "tf32")
    plain = graphs.onnx(subject, batch)
    if case.precision != "int8":
        return plain

    def quantise(file: Path) -> None:
        onnx_int8.quantise(
            plain.file, file, graphs.calibration(subject, plain.file, batch), case.quantiser_options
        )

    # Check the batch first, so that its refusal is not cached.
    graphs.feed(subject, plain.file, subject.inputs(batch, "meta"))
    return files.made(
        subject,
        f"{files.int8_name(case)}-{plain.file.name}",
        quantise,
        "It cannot be quantised",
        plain,
    )


def _free_lengths(file: Path, feed: Feed) -> dict[str, int]:
    """Return the value of each free length, with which it computes shapes once and not on each call."""
    lengths: dict[str, set[int]] = {}
    for value in onnx_file.inputs_of(onnx_file.read(file)):
        dims = value.type.tensor_type.shape.dim
        for dim, length in zip(dims, feed[value.name].shape, strict=True):
            lengths.setdefault(dim.dim_param, set()).add(length)
    # Some exporters give every free axis one name, such as "?".
    return {name: lengths.pop() for name, lengths in lengths.items() if name and len(lengths) == 1}


def _options(file: Path, feed: Feed) -> Any:
    options = ort.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = torch.get_num_threads(), 3
    for name, length in _free_lengths(file, feed).items():
        options.add_free_dimension_override_by_name(name, length)
    return options


def _session(file: Path, options: Any, providers: Providers) -> Any:
    wanted = providers[0][0]
    if wanted not in ort.get_available_providers():
        raise UnsupportedError(f"This ONNX Runtime has no {wanted}. Install onnxruntime-gpu.")
    session = ort.InferenceSession(str(file), options, providers=providers)
    session.disable_fallback()
    if (active := session.get_providers()[0]) != wanted:
        raise UnsupportedError(f"{wanted} did not start, and ONNX Runtime fell back to {active}.")
    return session


def _on_the_host(session: Any, feed: Feed) -> Step:
    return partial(session.run, None, {name: tensor.numpy() for name, tensor in feed.items()})


def _bound(session: Any, feed: Feed, device: Device) -> Step:
    """Return a step whose inputs and outputs stay on the device, so that no copy is timed."""
    binding, place = session.io_binding(), torch.device(device.name)

    def describe(tensor: Tensor) -> tuple[Any, ...]:
        kind = np.dtype(str(tensor.dtype).removeprefix("torch.")).type
        return place.type, place.index or 0, kind, tuple(tensor.shape), tensor.data_ptr()

    examples = session.run(None, {name: tensor.cpu().numpy() for name, tensor in feed.items()})
    outputs = [torch.as_tensor(example, device=place) for example in examples]
    for name, tensor in feed.items():
        binding.bind_input(name, *describe(tensor))
    for value, tensor in zip(session.get_outputs(), outputs, strict=True):
        binding.bind_output(value.name, *describe(tensor))

    def step() -> list[Tensor]:
        session.run_with_iobinding(binding)
        return outputs

    def step_of_any_shape() -> list[Any]:
        """Run with new outputs on each call, since a detector's are as long as what it finds."""
        binding.clear_binding_outputs()
        for value in session.get_outputs():
            binding.bind_output(value.name, place.type, place.index or 0)
        session.run_with_iobinding(binding)
        return binding.get_outputs()

    lengths = (length for value in session.get_outputs() for length in value.shape)
    return step if all(isinstance(length, int) for length in lengths) else step_of_any_shape


def _int8_share(file: Path, feed: Feed, providers: Providers) -> float | None:
    """Return the share of MACs in int8 in the graph that runs.

    A quantised product that it cannot fuse runs in floats.
    """
    nodes = onnx_file.read(file).graph.node
    if not any(
        onnx_operators.is_int8(node) or node.op_type == "DequantizeLinear" for node in nodes
    ):
        return 0.0
    given = onnx_graph.Graph(file, feed)
    options = _options(file, feed)
    options.graph_optimization_level = ort.GraphOptimizationLevel.ORT_ENABLE_EXTENDED
    with tempfile.TemporaryDirectory() as folder:
        options.optimized_model_filepath = str(optimised := Path(folder, "optimised.onnx"))
        key = "session.optimized_model_external_initializers_file_name"
        options.add_session_config_entry(key, "optimised.data")
        _session(file, options, providers)
        narrow = onnx_graph.int8_macs(onnx_graph.Graph(optimised, feed))
    return narrow / max(sum(product.macs for product in given.products()), 1)


def _is_real_work(node: Mapping[str, Any]) -> bool:
    """Tell whether a node does more than compute shapes, which is done on the CPU by design."""
    outputs = (pair for shape in node.get("output_type_shape", ()) for pair in shape.items())
    return node["op_name"] in onnx_operators.FORMULAS or any(
        math.prod(shape) > _MOST_OF_A_SHAPE for _, shape in outputs
    )


def _profiler_events(
    file: Path, feed: Feed, providers: Providers, drive: Callable[[Step], object]
) -> list[dict[str, Any]]:
    options = _options(file, feed)
    with tempfile.TemporaryDirectory() as folder:
        options.enable_profiling, options.profile_file_prefix = True, f"{folder}/profile"
        session = _session(file, options, providers)
        drive(_on_the_host(session, {name: tensor.cpu() for name, tensor in feed.items()}))
        return json.loads(Path(session.end_profiling()).read_bytes())


def _node(event: Mapping[str, Any]) -> Node:
    name, facts = event["name"].removesuffix("_kernel_time"), event["args"]
    operator = facts["op_name"]
    kernel = f"{operator} (NCHWc)" if name.endswith("_nchwc") else operator
    first_input = next(iter((facts.get("input_type_shape") or [{"": None}])[0]))
    is_narrow = operator.startswith(("MatMulInteger", "DynamicQuantizeMatMul"))
    precision = "int8" if is_narrow else _PRECISIONS.get(first_input, first_input)
    return Node(name, operator, kernel, precision, event["dur"] / 1e6, (name,))


def _profiled(
    file: Path, feed: Feed, providers: Providers, drive: Callable[[Step], None]
) -> list[ProfiledCall]:
    calls, nodes = [], list[Node]()
    for event in _profiler_events(file, feed, providers, drive):
        # A branch or a loop lasts as long as the nodes within it, which have events of their own.
        if event["name"].endswith("_kernel_time") and event["args"]["op_name"] not in _WITH_BODIES:
            nodes.append(_node(event))
        elif event["name"] == "model_run":
            calls.append(ProfiledCall(nodes, event["dur"] / 1e6))
            nodes = []
    return calls


def _work_elsewhere(file: Path, feed: Feed, providers: Providers) -> list[str]:
    """List the work that it silently handed to the next provider, since the first cannot run it."""
    events = _profiler_events(file, feed, providers, lambda step: step())
    nodes = (event["args"] for event in events if "provider" in event.get("args", {}))
    return sorted(
        {
            f"{node['op_name']} ran on {node['provider']}"
            for node in nodes
            if _is_real_work(node) and node["provider"] != providers[0][0]
        }
    )


def _read_back(session: Any, file: Path, feed: Feed, providers: Providers) -> Ran:
    threads, provider = session.get_session_options().intra_op_num_threads, providers[0][0]
    if provider == CPU:
        return Ran("fp32", _int8_share(file, feed, providers), threads)
    options = session.get_provider_options()[provider]
    on = {key for key, value in options.items() if value in ("1", "True")}
    precision = (
        "fp16"
        if "trt_fp16_enable" in on
        else "tf32"
        if "use_tf32" in on or provider != CUDA
        else "fp32"
    )
    return Ran(precision, None, threads, tuple(_work_elsewhere(file, feed, providers)))


def cuda_provider(case: Case, device: Device) -> tuple[str, dict[str, Any]]:
    """Return the provider on torch's stream, so that CUDA events see its work.

    Its own default is TF32.
    """
    if not torch.cuda.current_stream().cuda_stream:  # it takes the default's handle, 0, for none
        torch.cuda.set_stream(torch.cuda.Stream())
    return CUDA, {
        "device_id": torch.device(device.name).index or 0,
        "use_tf32": int(case.precision != "fp32"),
        "user_compute_stream": str(torch.cuda.current_stream().cuda_stream),
    }


def served(
    subject: Subject, exported: Exported, batch: int, device: Device, providers: Providers
) -> Workload:
    # These read the file, which must not count as the runtime's loading of it.
    named = graphs.feeder(subject, exported.file)
    options = _options(exported.file, named(subject.inputs(batch, "meta")))

    def load(file: Path, inputs: Inputs) -> Loaded:
        feed, session = named(inputs), _session(file, options, providers)
        # Binding makes a call, which must not count as loading.
        bound = cache(partial(_bound, session, feed, device))
        step = _on_the_host(session, feed) if device.is_host else lambda: bound()()
        # On a GPU, its profiler times the launch of a node's kernel, and not the kernel.
        profiled = partial(_profiled, file, feed, providers) if device.is_host else None
        read_back = partial(_read_back, session, file, feed, providers)
        return Loaded(step, providers[0][0], read_back, profiled)

    return runtimes.serve(
        subject, exported, partial(subject.inputs, batch, device.name), device, load
    )


def offers(device_kind: str) -> Iterator[Offer | str]:
    if device_kind not in (HOST, GPU):
        return
    if device_kind == HOST:
        yield from (Offer({}), Offer({"precision": "int8"}, rescues=QUANTISER_OPTIONS))
    elif CUDA in ort.get_available_providers():
        yield from (Offer({}), Offer({"precision": "tf32"}))
    else:
        yield f"it has no {CUDA}. Install onnxruntime-gpu in place of onnxruntime."


def lines(loading: Loading, first_provider: Providers | None = None) -> list[str]:
    assert loading.file
    feed, case = graphs.feed(loading.subject, loading.file, loading.inputs), loading.case
    on_a_gpu = [*(first_provider or ()), (CUDA, {"use_tf32": int(case.precision != "fp32")})]
    return [
        'os.environ["ORT_DISABLE_TELEMETRY"] = "1"',
        "import onnxruntime as ort",
        "",
        "options = ort.SessionOptions()",
        f"options.intra_op_num_threads = {torch.get_num_threads()}",
        *(
            f"options.add_free_dimension_override_by_name({name!r}, {length})"
            for name, length in _free_lengths(loading.file, feed).items()
        ),
        f"session = ort.InferenceSession({str(loading.file)!r}, options, {[CPU] if case.on_host else on_a_gpu})",
        "",
        "def run(*inputs):",
        *(
            []
            if case.on_host
            else ["    # These are copied to the GPU and back. The timing used I/O binding."]
        ),
        f"    return session.run(None, dict(zip({list(feed)}, inputs)))",
    ]


def prepare(subject: Subject, case: Case, batch: int, device: Device) -> Workload:
    exported = export(subject, case, batch)
    providers: Providers = [cuda_provider(case, device)] if case.on_cuda else []
    return served(subject, exported, batch, device, [*providers, (CPU, {})])
