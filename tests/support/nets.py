"""Small models for the harness's tests, some of which fail on purpose."""

import os
import signal
import subprocess
import sys
import time
from pathlib import Path
from types import SimpleNamespace

import psutil
import torch
from torch import nn


def tiny(width=4):
    return nn.Sequential(nn.Conv2d(3, width, 4, 4), nn.GELU(), nn.Conv2d(width, 2, 1))


class Faulty(nn.Module):
    """Counts like any other model, and fails once it is given real data."""

    def __init__(self, fault, marker=None):
        super().__init__()
        self.fault, self.marker, self.conv = fault, marker, nn.Conv2d(3, 2, 1)

    def forward(self, x):
        if type(x) is torch.Tensor and not x.is_meta:
            x = getattr(self, self.fault)(x)
        return self.conv(x)

    def raises(self, x):
        raise ValueError("on purpose")

    def segfaults(self, x):
        signal.raise_signal(signal.SIGSEGV)

    def is_killed(self, x):
        psutil.Process().kill()

    def exits(self, x):
        os._exit(0)

    def exhausts_memory(self, x):
        return torch.empty(2**50, device=x.device)

    def is_nan(self, x):
        return x * float("nan")

    def hangs(self, x):
        time.sleep(600)

    def kills_the_server(self, x):
        psutil.Process().parent().kill()
        time.sleep(600)

    def hangs_once(self, x):
        """Leaves its own and a child's process id in the marker file."""
        marker = Path(self.marker)
        if not marker.exists():
            child = subprocess.Popen([sys.executable, "-S", "-c", "import time; time.sleep(600)"])
            marker.with_suffix(".tmp").write_text(f"{os.getpid()} {child.pid}")
            marker.with_suffix(".tmp").rename(marker)
            time.sleep(600)
        return x


class KnownMemory(nn.Module):
    """8 MiB of weights. At its peak it holds 16 and 4 MiB more."""

    def __init__(self):
        super().__init__()
        self.weight = nn.Parameter(torch.zeros(2**21))

    def forward(self, x):
        large, small = x.new_ones(2**22), x.new_ones(2**20)
        del large
        return small + 1


class NearlyLinear(nn.Module):
    """At 64 px, its quadratic term is 0.1% of its cost."""

    def __init__(self):
        super().__init__()
        self.embed = nn.Conv2d(3, 84, 8, 8)

    def forward(self, x):
        tokens = self.embed(x).flatten(2).mT
        return tokens[..., :1] @ tokens[..., ::4, :1].mT


class Fourier(nn.Conv2d):
    def __init__(self):
        super().__init__(3, 2, 1)

    def forward(self, x):
        return torch.fft.fft2(super().forward(x)).real


def needs_values_and_is_half():
    return tiny(int(torch.linspace(0, 4, 2)[1].item())).bfloat16()


class OddHeads(nn.Module):
    """Its heads are 20 wide, which the flash kernel pads to 24."""

    def __init__(self):
        super().__init__()
        self.qkv = nn.Conv2d(3, 3 * 2 * 20, 16, 16)

    def forward(self, x):
        q, k, v = (
            self.qkv(x).flatten(2).unflatten(1, (3, 2, 20)).permute(1, 0, 2, 4, 3).contiguous()
        )
        return nn.functional.scaled_dot_product_attention(q, k, v)


def tokens(layout):
    def laid_out(module, args, x):
        shape = {"flat": (-1, 3), "first": (-1, 1, 3), "rows": (-1, x.shape[-1], 3)}[layout]
        return x.movedim(1, -1).reshape(shape)

    (first := nn.Identity()).register_forward_hook(laid_out)
    return nn.Sequential(first, nn.Linear(3, 2))


def scaled(form, by):
    def returned(module, args, out):
        out = out * float(by)
        masked = out, torch.full_like(out, -torch.inf)
        return {"tensor": out, "object": SimpleNamespace(logits=out), "masked": masked}[form]

    (model := nn.Conv2d(3, 2, 1)).register_forward_hook(returned)
    return model
