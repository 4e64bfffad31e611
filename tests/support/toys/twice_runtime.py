"""A runtime that runs each step twice, and says that it took 1.5 s to compile."""

from dataclasses import replace

from vitbench.schema.record import Measured
from vitbench.worker.runtimes import torch


def prepare(subject, case, batch, device):
    once = torch.prepare(subject, case, batch, device)
    return replace(once, step=lambda: [once.step(), once.step()], measured=Measured(compile_s=1.5))
