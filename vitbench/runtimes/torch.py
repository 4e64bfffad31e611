"""A model and a case become one callable step, with exactly the settings asked for."""

from __future__ import annotations

import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, nn

from vitbench.devices.cuda import Device
from vitbench.schema.record import Case
from vitbench.sources import input_shape
from vitbench.torch_access.tensors import tensors_in

Step = Callable[[], Any]
_HALF = {"fp16": torch.float16, "bf16": torch.bfloat16}


@dataclass(frozen=True)
class Workload:
    model: nn.Module
    inputs: Tensor
    step: Step
    optimizer: torch.optim.Optimizer | None = None
    compile_s: float | None = None


def weight_dtype(case: Case) -> torch.dtype:
    return _HALF[case.precision] if case.cast == "weights" else torch.float32


def laid_out(inputs: Tensor, model: nn.Module, case: Case) -> Tensor:
    if inputs.ndim != 4:  # attention alone, whose training step differentiates q, k and v
        return inputs.requires_grad_(case.mode == "train")
    return inputs.contiguous(memory_format=torch.channels_last) if case.channels_last else inputs


def computation(
    model: Callable[[Tensor], Any],
    inputs: Tensor,
    case: Case,
    device_type: str,
    scale: Callable[[Tensor], Tensor] = lambda loss: loss,
) -> Step:
    """The forward pass, and in training the loss and backward pass. It gives outputs or loss."""

    def forward() -> Any:
        if case.cast != "autocast":
            return model(inputs)
        # A fresh context each step, or later steps would reuse the cast weights for free.
        with torch.autocast(device_type, _HALF[case.precision], cache_enabled=False):
            return model(inputs)

    def forward_and_backward() -> Tensor:
        losses = [out.float().square().mean() for out in tensors_in(forward()) if out.requires_grad]
        loss = torch.stack(losses).sum()
        scale(loss).backward()
        inputs.grad = None
        return loss.detach()

    return forward_and_backward if case.mode == "train" else torch.no_grad()(forward)


def prepare(model: nn.Module, case: Case, batch: int, device: Device) -> Workload:
    """Move `model` to the device and make its step. Compiling and graph capture happen here."""
    device.configure(case)
    model.train(case.mode == "train").to(device.name)
    # Whatever precision it came in, it runs in the one that its row will state.
    model._apply(
        lambda tensor: tensor.to(weight_dtype(case)) if tensor.is_floating_point() else tensor
    )
    if case.channels_last:
        for tensor in (*model.parameters(), *model.buffers()):
            if tensor.ndim == 4:
                tensor.data = tensor.data.contiguous(memory_format=torch.channels_last)
    shape = (batch, *input_shape(model, case.size))
    inputs = torch.randn(shape, dtype=weight_dtype(case), device=device.name)
    inputs = laid_out(inputs, model, case)
    runnable = torch.compile(model, dynamic=False) if case.compile else model
    optimizer, step = None, computation(runnable, inputs, case, device.type)
    trained = [parameter for parameter in model.parameters() if parameter.requires_grad]
    if case.mode == "train" and trained:
        optimizer = torch.optim.AdamW(trained, lr=1e-5, fused=True, capturable=case.cuda_graphs)
        step = _training_step(runnable, inputs, case, device, optimizer)
    compile_s = None
    if case.compile:
        start = time.perf_counter()
        step()
        device.synchronize()
        compile_s = time.perf_counter() - start
    return Workload(model, inputs, step, optimizer, compile_s)


def _training_step(
    model: Callable[[Tensor], Any],
    inputs: Tensor,
    case: Case,
    device: Device,
    optimizer: torch.optim.Optimizer,
) -> Step:
    scaled = case.precision == "fp16" and case.cast == "autocast"
    scaler = torch.amp.GradScaler(device.type, enabled=scaled)
    compute = computation(model, inputs, case, device.type, scaler.scale)

    def step() -> Tensor:
        loss = compute()
        scaler.step(optimizer)
        scaler.update()
        optimizer.zero_grad()
        return loss

    return step


def is_finite(outputs: Any) -> bool:
    return all(bool(out.isfinite().all()) for out in tensors_in(outputs))
