"""DeiT's losses. `student` is the (class head, distillation head) pair that training returns."""

from torch import Tensor
from torch.nn import functional


def hard_loss(student: tuple[Tensor, Tensor], teacher: Tensor, labels: Tensor) -> Tensor:
    """Half the cross-entropy with the labels, half that with the teacher's choice."""
    by_label, by_teacher = student
    imitation = functional.cross_entropy(by_teacher, teacher.argmax(-1))
    return (functional.cross_entropy(by_label, labels) + imitation) / 2


def soft_loss(
    student: tuple[Tensor, Tensor],
    teacher: Tensor,
    labels: Tensor,
    *,
    weight: float = 0.1,
    temperature: float = 3.0,
    mean_over_classes: bool = False,
) -> Tensor:
    """(1 - weight) CE + weight temperature² KL(teacher ‖ distillation head), as in the paper.

    The authors' code also divides the KL term by the number of classes: `mean_over_classes`.
    """
    by_label, by_teacher = student
    divergence = functional.kl_div(
        (by_teacher / temperature).log_softmax(-1),
        (teacher.detach() / temperature).log_softmax(-1),
        reduction="batchmean",
        log_target=True,
    )
    if mean_over_classes:
        divergence = divergence / teacher.shape[-1]
    supervised = functional.cross_entropy(by_label, labels)
    return (1 - weight) * supervised + weight * temperature**2 * divergence
