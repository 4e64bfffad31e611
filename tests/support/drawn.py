"""Labelled images that the tests draw, and models that classify them by their colour."""

import io

import numpy as np
import torch
from PIL import Image
from torch import nn

#: In sorted order, which is that of their channels too.
NAMES = ("a_red", "b_green", "c_blue")
PLAIN = {"mean": 0.5, "std": 0.5}


def picture(channel, seed, size=(24, 20), kind="PNG"):
    pixels = np.random.default_rng(seed).integers(0, 120, (*size, 3), np.uint8)
    pixels[..., channel] += 100
    Image.fromarray(pixels).save(saved := io.BytesIO(), kind)
    return saved.getvalue()


def samples(count=30):
    """Names, labels and files. Every fifth has the next class's colour, so 80% can be right."""
    return [(f"im{n:03}.png", n % 3, picture((n + (n % 5 == 0)) % 3, n)) for n in range(count)]


def write(root, files):
    for name, content in dict(files).items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_bytes(content.encode() if isinstance(content, str) else content)
    return root


def class_folders(root, names=NAMES, count=30):
    return write(root, ((f"{names[label]}/{name}", file) for name, label, file in samples(count)))


def colours(outputs=3, places=(0, 1, 2)):
    """The mean of each channel is the score of the output at its place."""
    convolution = nn.Conv2d(3, outputs, 1)
    with torch.no_grad():
        convolution.weight.zero_()[list(places), range(3)] = 1
        convolution.bias.fill_(-9)[list(places)] = 0
    return nn.Sequential(convolution, nn.AdaptiveAvgPool2d(1), nn.Flatten())


def in_place():
    return nn.Sequential(nn.ReLU(inplace=True), colours())


def two_exits():
    """The first has its classes in another order."""
    model = colours()
    model.register_forward_hook(lambda _, args, out: [out.roll(1, 1), out])
    return model


def green_over_red():
    model = colours()
    model.register_forward_hook(lambda _, args, out: out[:, 1:2] - out[:, :1])
    return model
