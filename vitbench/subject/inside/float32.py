"""What float32 products really run in, whatever other code has told torch."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from typing import Any

import torch


def _newer_settings() -> list[Any]:
    """Return torch's newer settings, parents first. One that is "none" follows its parent."""
    backends: Any = torch.backends
    cudnn, onednn = backends.cudnn, backends.mkldnn
    return [
        backends,
        cudnn,
        backends.cuda.matmul,
        cudnn.conv,
        cudnn.rnn,
        onednn.matmul,
        onednn.conv,
        onednn.rnn,
    ]


@contextmanager
def computed_in(tf32: bool) -> Iterator[None]:
    """Allow or forbid TF32 in the block. By default convolutions use it even in "fp32".

    Only the older switches are set, since torch.compile reads them, and reading them raises while
    the newer `fp32_precision` disagrees.
    """
    switches: list[Any] = [torch.backends.cuda.matmul, torch.backends.cudnn]
    older = []
    for switch in switches:
        with suppress(RuntimeError):
            older.append((switch, switch.allow_tf32))
    with ExitStack() as restore:
        for setting in _newer_settings():
            restore.callback(setattr, setting, "fp32_precision", setting.fp32_precision)
            setting.fp32_precision = "none"
        for switch, allowed in older:
            restore.callback(setattr, switch, "allow_tf32", allowed)
        for switch in switches:
            switch.allow_tf32 = tf32
        yield


def allowed(device_type: str) -> set[str]:
    """Return what products and convolutions may now run in there: "fp32", "tf32" or "bf16"."""
    backends: Any = torch.backends
    settings = {
        "cpu": (backends.mkldnn.matmul, backends.mkldnn.conv),
        "cuda": (backends.cuda.matmul, backends.cudnn.conv),
    }.get(device_type, ())
    words = (setting.fp32_precision for setting in settings)
    return {"fp32" if word in ("none", "ieee") else word for word in words}
