"""PyTorch itself, eager or compiled, with exactly the settings asked for."""

import textwrap
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn

from vitbench.host import resources, systems
from vitbench.schema.case import Case
from vitbench.schema.device_names import GPU, HOST
from vitbench.schema.errors import summary
from vitbench.schema.record import Measured
from vitbench.schema.tuning import Offer
from vitbench.subject import training
from vitbench.subject.inside import holdings, private
from vitbench.subject.inside.tensors import is_plain
from vitbench.subject.subject import Inputs, Step, Subject, channels_last, computation, weight_dtype
from vitbench.worker.devices import Device, torch_type, wall_seconds
from vitbench.worker.exporting import torch_lines
from vitbench.worker.runtimes import Loading, Workload
from vitbench_models import UnsupportedError


class SteadyInputs:
    """A step whose inputs are put back before each call, if the first call wrote to them."""

    def __init__(self, step: Step, inputs: Inputs, afresh: Callable[[], Inputs]) -> None:
        self._step, self._inputs = step, inputs
        self._afresh: Callable[[], Inputs] | None = afresh
        self.overwritten: list[tuple[Tensor, Tensor]] = []

    def __call__(self) -> Any:
        for tensor, original in self.overwritten:
            tensor.detach().copy_(original)
        outputs = self._step()
        if self._afresh:
            pairs = zip(self._inputs.tensors(), self._afresh().tensors(), strict=True)
            self.overwritten = [
                (now, then.detach()) for now, then in pairs if not torch.equal(now, then)
            ]
            self._afresh = None
        return outputs


def _in_int8(subject: Subject, case: Case, device: Device) -> tuple[nn.Module, Measured]:
    if case.mode == "train" or not device.is_host:
        raise UnsupportedError("torch's int8 kernels are for inference on a CPU.")
    if case.quantise:
        raise UnsupportedError("`quantise` is for the runtimes onnxruntime and openvino.")
    try:
        from vitbench.worker.exporting import torch_int8
    except ImportError:
        raise UnsupportedError(
            "This torch no longer has torch.ao's quantiser. Use the runtime onnxruntime or openvino."
        ) from None
    try:
        model, method = torch_int8.quantised(subject)
        with torch.no_grad():
            subject.inputs(1, "cpu").feed(model)
    except (RuntimeError, TypeError, AttributeError, AssertionError) as error:
        raise UnsupportedError(f"torch cannot quantise it. {summary(error)}") from None
    return model, Measured(notes=(f"torch's int8: {method}",))


def offers(device_kind: str) -> Iterator[Offer | str]:
    fp16, bf16 = ({"precision": half, "cast": "weights"} for half in ("fp16", "bf16"))
    precisions: list[dict[str, Any]] = [{}, fp16, bf16]
    if device_kind == GPU:
        precisions.insert(1, {"precision": "tf32"})
    if device_kind == HOST:
        precisions = [{}, bf16] if resources.multiplies_bf16() else [{}]
        yield "its int8 leaves no file to ship."
    for precision in precisions:
        yield Offer(precision)
        if device_kind == GPU:
            yield Offer(precision | {"cuda_graphs": True})
        if device_kind == HOST and systems.this.can_keep_memory:
            yield Offer(precision | {"allocator": "keep"})
    every = ("precision", "cast", "channels_last", "cuda_graphs", "fuse", "allocator")
    yield Offer({"compile": True}, is_slow_to_build=True, inherits=every)


def lines(loading: Loading) -> list[str]:
    case, inputs = loading.case, loading.inputs
    keywords = [f"{name}=inputs[{n}]" for n, name in enumerate(inputs.kwargs, len(inputs.args))]
    arguments = ", ".join([*(f"inputs[{n}]" for n in range(len(inputs.args))), *keywords])
    call = f"model({arguments})"
    code = [*torch_lines.opening(case), *loading.building, "model = model.eval()"]
    if case.fuse:
        example = f"[{', '.join(map(_zeros, inputs.args))}], {{{', '.join(f'{k!r}: {_zeros(v)}' for k, v in inputs.kwargs.items())}}}"
        code += ["from vitbench_models.fuse import fuse", f"model, _ = fuse(model, {example})"]
    layout = ", memory_format=torch.channels_last" if case.channels_last else ""
    code.append(f"model = model.to({case.device!r}, {weight_dtype(case)}{layout})")
    if case.compile:
        code.append("model = torch.compile(model, dynamic=False)")
    if not case.cuda_graphs:
        return [*code, "", "def run(*inputs):", torch_lines.placing(case), f"    return {call}"]
    return [
        *code,
        f"inputs = [{', '.join(map(_zeros, inputs.tensors()))}]",
        textwrap.dedent(torch_lines.placing(case)),
        "for _ in range(3):",
        f"    {call}",
        "with torch.cuda.graph(graph := torch.cuda.CUDAGraph()):",
        f"    outputs = {call}",
        "",
        "def run(*given):",
        "    for held, x in zip(inputs, given):",
        "        held.copy_(torch.as_tensor(x))",
        "    graph.replay()",
        "    return outputs",
    ]


def _zeros(like: Tensor) -> str:
    kind = "" if like.is_floating_point() else f", dtype={like.dtype}"
    return f"torch.zeros({tuple(like.shape)}{kind})"


def prepare(subject: Subject, case: Case, batch: int, device: Device) -> Workload:
    model, dtype, measured = subject.model, weight_dtype(case), Measured()
    subject.materialise()
    if case.precision == "int8":
        model, measured = _in_int8(subject, case, device)
    holdings.set_mode(model, subject.training)
    for root in holdings.roots(model).values():
        root.to(device.name).zero_grad()
        # Whatever precision it came in, it runs in the one that its row will state.
        private.convert_tensors(
            root, lambda t: t.to(dtype) if t.is_floating_point() and is_plain(t) else t
        )
        for tensor in (*root.parameters(), *root.buffers()) if case.channels_last else ():
            if is_plain(tensor):
                tensor.data = channels_last(tensor.data)
    afresh = partial(subject.inputs, batch, device.name, case)
    inputs, kind = afresh(), torch_type(device)
    runnable = torch.compile(model, dynamic=False) if case.compile else model
    optimizer = training.optimizer(model, case)
    if case.mode == "train":
        eager = _training_step(runnable, training.trained(model), inputs, case, kind, optimizer)
    else:
        eager = computation(runnable, inputs, case, kind)
    eager = SteadyInputs(eager, inputs, afresh)
    if case.compile:
        measured |= Measured(compile_s=wall_seconds(device, eager))
    step = device.capture(eager) if case.cuda_graphs else eager
    return Workload(model, inputs, step, eager, afresh, optimizer, measured)


def _training_step(
    model: Callable[..., Any],
    trained: list[Tensor],
    inputs: Inputs,
    case: Case,
    device_type: str,
    optimizer: torch.optim.Optimizer | None,
) -> Step:
    scaled = case.precision == "fp16" and case.cast == "autocast" and optimizer is not None
    scaler = torch.amp.GradScaler(device_type, enabled=scaled)
    compute = computation(model, inputs, case, device_type, scaler.scale)

    def step() -> Tensor:
        for _ in range(case.accumulate):
            loss = compute()
        if optimizer:
            scaler.step(optimizer)
            scaler.update()
        for parameter in trained:
            parameter.grad = None
        return loss

    return step
