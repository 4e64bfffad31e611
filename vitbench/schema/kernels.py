"""The kernels of one inference step, by their shapes alone: what an estimate of speed starts from."""

from typing import NamedTuple


class Kernel(NamedTuple):
    """Amounts are for one image if it is `per_image`, and else for one call."""

    #: linear, bmm, attention, convolution, one of the kinds without MACs, or unknown.
    kind: str
    operator: str
    per_image: bool
    macs: int
    #: Elements read and written, and how many of those CUDA's autocast would keep in fp32.
    elements: int
    wide_elements: int
    #: Elements that autocast converts first, in kernels of their own: of the input, and of weights.
    cast_elements: int
    cast_weights: int
    #: contiguous, permuted (all alike, as in channels-last), broadcast or strided.
    layout: str
    #: The kind of the kernel that made its first operand, which a compiler may fuse it with.
    after: str
    #: Its lengths, in an order that depends on the kind. `kernel_shapes.py` has them.
    lengths: tuple[int, ...]


#: How many times each kernel runs.
Kernels = tuple[tuple[Kernel, int], ...]


def total_macs(kernels: Kernels) -> int:
    return sum(kernel.macs * count for kernel, count in kernels)
