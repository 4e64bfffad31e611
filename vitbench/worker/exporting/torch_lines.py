"""Lines of Python that give torch a case's settings, for someone who runs it without vitbench."""

import torch

from vitbench.schema.case import Case
from vitbench.subject.subject import weight_dtype


def opening(case: Case) -> list[str]:
    if case.on_cuda:
        switches = "torch.backends.cuda.matmul.allow_tf32 = torch.backends.cudnn.allow_tf32"
        settings = [
            f"torch.backends.cudnn.benchmark = {not torch.version.hip}",
            f"{switches} = {case.precision == 'tf32'}",
        ]
    else:
        settings = [f"torch.set_num_threads({torch.get_num_threads()})"] if case.threads else []
    return ["import torch", "", *settings, "torch.set_grad_enabled(False)"]


def placing(case: Case) -> str:
    """Return the line with which `run` puts its inputs where the model expects them."""
    steps = [f"torch.as_tensor(x, device={case.device!r})"]
    if (dtype := weight_dtype(case)) != torch.float32:
        steps.append(f"x.to({dtype}) if x.is_floating_point() else x")
    if case.channels_last:
        steps.append("x.contiguous(memory_format=torch.channels_last) if x.ndim == 4 else x")
    return "\n".join(f"    inputs = [{step} for x in inputs]" for step in steps)
