"""One small network, with a cost planted in one of its modules."""

import time

from torch import Tensor, nn


class Block(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.norm, self.act, self.extra = nn.LayerNorm(128), nn.ReLU(), nn.Identity()
        self.fc1, self.fc2 = nn.Linear(128, 512), nn.Linear(512, 128)

    def forward(self, x: Tensor) -> Tensor:
        return x + self.fc2(self.extra(self.act(self.fc1(self.norm(x)))))


class Copies(nn.Module):
    def forward(self, x: Tensor) -> Tensor:
        for _ in range(12):
            x = x.transpose(1, 2).contiguous()
        return x


class SlowActivation(nn.Module):
    def forward(self, x: Tensor) -> Tensor:
        for _ in range(6):
            x = nn.functional.mish(x)
        return x


class Python(nn.Module):
    def forward(self, x: Tensor) -> Tensor:
        until = time.perf_counter() + 0.005
        while time.perf_counter() < until:
            pass
        return x


class Net(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.stem = nn.Conv2d(3, 128, 8, 8)
        self.blocks = nn.Sequential(*(Block() for _ in range(4)))

    def forward(self, x: Tensor) -> Tensor:
        return self.blocks(self.stem(x).flatten(2).transpose(1, 2).contiguous()).mean(1)


def _with(name: str, module: nn.Module) -> Net:
    net = Net()
    setattr(net.blocks[2], name, module)
    return net


def twin() -> Net:
    return Net()


def copies() -> Net:
    return _with("extra", Copies())


def slow_activation() -> Net:
    return _with("act", SlowActivation())


def python() -> Net:
    return _with("extra", Python())
