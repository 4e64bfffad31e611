"""Python's, NumPy's and torch's generators, so that a model is the same in every process."""

import pickle
import random
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
import torch


def seed() -> None:
    random.seed(0)
    np.random.seed(0)
    torch.default_generator.manual_seed(0)


def state() -> tuple[object, ...]:
    """Return a value that changes whenever any generator is drawn from."""
    of_torch = [torch.get_rng_state()]
    if torch.cuda.is_initialized():
        of_torch.append(torch.cuda.get_rng_state())
    of_numpy = pickle.dumps(np.random.get_state())
    return random.getstate(), of_numpy, *(tensor.numpy().tobytes() for tensor in of_torch)


@contextmanager
def restored() -> Iterator[None]:
    """Restore every random generator after the block, for work in a caller's own process."""
    python, numpy = random.getstate(), np.random.get_state()
    try:
        with torch.random.fork_rng(devices=[]):
            yield
    finally:
        random.setstate(python)
        np.random.set_state(numpy)


@contextmanager
def afresh() -> Iterator[None]:
    """Seed the generators for the block, since a model's file is free to draw as it is imported."""
    with restored():
        seed()
        yield
