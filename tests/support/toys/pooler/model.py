from torch import nn


class Pooler(nn.Sequential):
    def __init__(self, resolution, width, patch):
        super().__init__(nn.Conv2d(3, width, patch, patch), nn.AdaptiveAvgPool2d(1), nn.Flatten())
