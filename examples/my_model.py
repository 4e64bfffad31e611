"""A model of your own is a function that returns an nn.Module."""

from torch import nn


def build(width: int = 48) -> nn.Module:
    layers: list[nn.Module] = [nn.Conv2d(3, width, 4, stride=4)]
    for channels in (width, 2 * width, 4 * width):
        for _ in range(3):
            layers += [nn.Conv2d(channels, channels, 3, padding=1), nn.GELU()]
        layers.append(nn.Conv2d(channels, 2 * channels, 2, stride=2))
    head = [nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(8 * width, 1000)]
    return nn.Sequential(*layers, *head)
