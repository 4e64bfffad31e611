"""Models that one call cannot stand for."""

import collections
import functools
import random

import torch
from torch import nn
from torch.nn import functional as F

SHALLOW, DEEP = 8 * 8 * 8 * 3, 8 * 8 * 16 * 8


class Plain(nn.Module):
    def __init__(self):
        super().__init__()
        self.stem, self.deep = nn.Conv2d(3, 8, 1), nn.Conv2d(8, 16, 1)

    def forward(self, x):
        return self.deep(self.stem(x)).mean((2, 3))[:, :2]


class AnyGoesOn(Plain):
    def forward(self, x):
        y = self.stem(x)
        self.went_on = bool((x[:, 0].mean((1, 2)) > 0.5).any())
        return (self.deep(y) if self.went_on else y).mean((2, 3))[:, :2]


class EachGoesOn(Plain):
    def forward(self, x):
        y, hard = self.stem(x), x[:, 0].mean((1, 2)) > 0.5
        scores = y.mean((2, 3))[:, :2].clone()
        scores[hard] = self.deep(y[hard]).mean((2, 3))[:, :2]
        return scores


class Ponders(Plain):
    """A dark image uses every weight, and its value is read last of all."""

    def forward(self, x):
        y = super().forward(x)
        return super().forward(x) if x[:, 0].mean() > 0.5 else y


class Asserts(Plain):
    def forward(self, x):
        y = super().forward(x)
        assert y.abs().max() < 1e6
        return y


class KeepsByIdentity(Plain):
    last = None

    def forward(self, x):
        if not (self.last and self.last[0] is x and self.last[1] == x._version):
            self.last = x, x._version, super().forward(x)
        return self.last[2]


class KeepsEveryAnswer(Plain):
    def __init__(self):
        super().__init__()
        self.answers = {}

    def forward(self, x):
        if (key := tuple(x.flatten().tolist())) not in self.answers:
            self.answers[key] = super().forward(x)
        return self.answers[key]


class MergesOnce(Plain):
    @functools.cache  # noqa: B019
    def merged(self):
        return (self.deep.weight.flatten(1) @ self.stem.weight.flatten(1))[..., None, None]

    def forward(self, x):
        return F.conv2d(x, self.merged()).mean((2, 3))


class DropsOut(Plain):
    def forward(self, x):
        return super().forward(F.dropout(x, 0.05))


class Remembers(Plain):
    def __init__(self):
        super().__init__()
        self.register_buffer("mean", torch.zeros(3, 8, 8))

    def forward(self, x):
        self.mean.lerp_(x[0], 0.5)
        return super().forward(x * self.mean)


class EveryOtherCall(Plain):
    calls = 0

    def forward(self, x):
        self.calls += 1
        return super().forward(x) if self.calls % 2 else self.stem(x).mean((2, 3))[:, :2]


class DrawsItsDepth(Plain):
    def forward(self, x):
        return sum(Plain.forward(self, x) for _ in range(random.randint(1, 9)))


class ReadsItsWindows(nn.Module):
    """It reads into Python only values that follow from the size."""

    def __init__(self):
        super().__init__()
        self.mix = nn.Linear(3, 3)

    def forward(self, x):
        tokens = x.flatten(2).mT
        places = torch.arange(tokens.shape[1], device=x.device)
        _, lengths = (places // torch.tensor(16, device=x.device)).unique(return_counts=True)
        parts = tokens[:, places % 1 == 0].split(lengths.tolist(), 1)
        return torch.cat([self.mix(F.scaled_dot_product_attention(t, t, t)) for t in parts], 1)


class KeepsABank(Plain):
    def __init__(self):
        super().__init__()
        self.bank = collections.deque(maxlen=4)

    def forward(self, x):
        self.bank.append(x)
        return super().forward(torch.cat(list(self.bank)))[-len(x) :]


class KeepsLookalikes(KeepsEveryAnswer):
    def forward(self, x):
        key = int(x[..., -1, :].sum() * 100)
        if key not in self.answers:
            self.answers[key] = Plain.forward(self, x)
        return self.answers[key]


class HaltsOnASum(Plain):
    def forward(self, x):
        total, y = torch.zeros((), device=x.device), self.stem(x)
        torch._foreach_add_([total], [y.abs().mean()])
        return y if total > 0 else self.deep(y)
