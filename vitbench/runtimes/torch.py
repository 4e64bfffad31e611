"""PyTorch itself, eager or compiled, with exactly the settings asked for."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from vitbench.devices import Device, wall_seconds
from vitbench.runtimes import Workload
from vitbench.schema.case import Case
from vitbench.sources.subject import Inputs, Step, Subject, channels_last, computation, weight_dtype
from vitbench.torch_access import private


def prepare(subject: Subject, case: Case, batch: int, device: Device) -> Workload:
    model, dtype = subject.model, weight_dtype(case)
    model.train(case.mode == "train").to(device.name).zero_grad()
    # Whatever precision it came in, it runs in the one that its row will state.
    private.convert_tensors(model, lambda t: t.to(dtype) if t.is_floating_point() else t)
    for tensor in (*model.parameters(), *model.buffers()) if case.channels_last else ():
        tensor.data = channels_last(tensor.data)
    inputs, kind = subject.inputs(batch, device.name, case), torch.device(device.name).type
    runnable = torch.compile(model, dynamic=False) if case.compile else model
    optimizer, eager = None, computation(runnable, inputs, case, kind)
    trained = [parameter for parameter in model.parameters() if parameter.requires_grad]
    if case.mode == "train" and trained:
        optimizer = torch.optim.AdamW(trained, lr=1e-5, fused=True, capturable=case.cuda_graphs)
        eager = _training_step(runnable, inputs, case, kind, optimizer)
    found = {"compile_s": wall_seconds(device, eager)} if case.compile else {}
    step = device.capture(eager) if case.cuda_graphs else eager
    return Workload(model, inputs, step, eager, optimizer, found)


def _training_step(
    model: Callable[..., Any],
    inputs: Inputs,
    case: Case,
    device_type: str,
    optimizer: torch.optim.Optimizer,
) -> Step:
    scaled = case.precision == "fp16" and case.cast == "autocast"
    scaler = torch.amp.GradScaler(device_type, enabled=scaled)
    compute = computation(model, inputs, case, device_type, scaler.scale)

    def step() -> Tensor:
        loss = compute()
        scaler.step(optimizer)
        scaler.update()
        optimizer.zero_grad()
        return loss

    return step
