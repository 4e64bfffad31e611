"""Small models for the runtimes other than torch."""

import os
import time
from pathlib import Path

import torch
from torch import nn


def convolutions():
    """16*16*16*27 + 16*16*16*144 + 160 = 700,576 MACs at 32 px."""
    return nn.Sequential(
        *(nn.Conv2d(3, 16, 3, 2, 1), nn.BatchNorm2d(16), nn.ReLU()),
        *(nn.Conv2d(16, 16, 3, 1, 1), nn.ReLU()),
        *(nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(16, 10)),
    )


class Conv(nn.Conv2d):
    def __init__(self):
        super().__init__(3, 4, 4, 4)


class Logs(Conv):
    def forward(self, x):
        if torch.compiler.is_exporting():
            with Path(os.environ["EXPORT_LOG"]).open("a") as log:
                print("exported", file=log)
        return super().forward(x)


class Branches(Conv):
    def forward(self, x):
        return super().forward(x if x.sum() > 0 else -x)


class OneAtATime(Conv):
    def forward(self, x):
        return torch.stack([super(OneAtATime, self).forward(image) for image in x])


class ExportsOtherwise(Conv):
    def forward(self, x):
        return super().forward(x) * (1.1 if torch.compiler.is_exporting() else 1)


class Noisy(Conv):
    def forward(self, x):
        return super().forward(x + torch.randn_like(x))


class OnlyInHalf(Conv):
    def forward(self, x):
        assert x.is_meta or x.dtype == torch.bfloat16, "no fp32 kernel"
        return super().forward(x)


class Keywords(nn.Module):
    def __init__(self):
        super().__init__()
        self.colour, self.words = Conv(), nn.Embedding(9, 4)

    def forward(self, *, ids, colour):
        return {"map": self.colour(colour), "rest": (None, self.words(ids))}


class AsksForADtype(nn.Sequential):
    def __init__(self):
        super().__init__(nn.Conv2d(3, 4, 4, 4), nn.Flatten(), nn.Linear(256, 2))

    def forward(self, x):
        return super().forward(x.to(self[0].weight.dtype))


class OnlyPairs(nn.Module):
    """No weight takes part in its product, so a quantiser of weights leaves it as it is."""

    def forward(self, x):
        return x @ x.mT


def deep():
    blocks = (nn.Sequential(nn.Conv2d(8, 8, 3, 1, 1), nn.GELU()) for _ in range(8))
    return nn.Sequential(nn.Conv2d(3, 8, 3, 1, 1), *blocks, nn.Sigmoid(), nn.AdaptiveAvgPool2d(2))


class Sleepy(Conv):
    """Its pause is Python's, which an exported file leaves behind."""

    def forward(self, x):
        time.sleep(0.004)
        return super().forward(x)


class Unexportable(Conv):
    def __init__(self, fault):
        super().__init__()
        self.fault = fault

    def forward(self, x):
        if torch.compiler.is_exporting():
            if self.fault == "crash":
                os.abort()
            time.sleep(1e4 if self.fault == "hang" else 0)
            raise ValueError("Not today.")
        return super().forward(x)
