"""The parts of a training step that counting, prediction and measurement share."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.autograd.graph import get_gradient_edge

from vitbench.schema.case import Case
from vitbench.subject.inside import holdings

_LEARNING_RATE = 1e-5


def backward(outputs: Sequence[Tensor]) -> None:
    """Run the backward pass from these outputs, with a gradient of ones."""
    # Given tensors, torch would switch our modes off, and recomputation would differ from the forward pass.
    edges = [get_gradient_edge(output) for output in outputs]
    torch.autograd.backward(edges, [torch.ones_like(output) for output in outputs])


def trained(model: nn.Module) -> list[Tensor]:
    held = (t for t in holdings.held_tensors(model) if isinstance(t, nn.Parameter))
    # A TorchScript model's parameters are plain tensors.
    return list({id(t): t for t in (*held, *model.parameters()) if t.requires_grad}.values())


def optimizer(model: nn.Module, case: Case) -> torch.optim.Optimizer | None:
    """Return the case's optimiser, or None if it has none or there is nothing to update."""
    if case.mode != "train" or case.optimizer == "none" or not (parameters := trained(model)):
        return None
    fused = all(parameter.is_floating_point() for parameter in parameters)  # and not complex
    if case.optimizer == "sgd":
        return torch.optim.SGD(parameters, _LEARNING_RATE, momentum=0.9, fused=fused)
    return torch.optim.AdamW(parameters, _LEARNING_RATE, fused=fused, capturable=case.cuda_graphs)
