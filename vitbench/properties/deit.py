"""DeiT's distillation losses, against the paper's equations written out."""

import torch
from torch import Tensor, nn

from vitbench.properties.reach import Size
from vitbench_models import distillation


def _cross_entropy(logits: Tensor, classes: Tensor) -> Tensor:
    return (logits.exp().sum(-1).log() - logits[range(len(logits)), classes]).mean()


@torch.no_grad()
def losses_follow_the_paper(
    model: nn.Module, resolution: Size, weight: float = 0.3, temperature: float = 2.0
) -> float:
    """Return the worst error in the two losses.

    The heads are read by hooks, so a model that swaps them does not pass.
    """
    heads: dict[str, Tensor] = {}
    for name in ("head", "head_dist"):
        model.get_submodule(name).register_forward_hook(
            lambda _, args, out, n=name: heads.update({n: out})
        )
    student = model.double().train()(torch.randn(4, 3, *resolution, dtype=torch.float64))
    teacher, labels = 3 * torch.randn_like(heads["head"]), torch.arange(4)
    supervised = _cross_entropy(heads["head"], labels)
    hard = supervised / 2 + _cross_entropy(heads["head_dist"], teacher.argmax(-1)) / 2
    p, q = ((logits / temperature).softmax(-1) for logits in (teacher, heads["head_dist"]))
    soft = (1 - weight) * supervised + weight * temperature**2 * (p * (p / q).log()).sum(-1).mean()
    ours = distillation.soft_loss(student, teacher, labels, weight=weight, temperature=temperature)
    return float(
        max(abs(distillation.hard_loss(student, teacher, labels) - hard), abs(ours - soft))
    )
