"""A device of the tests' own: tensors stay on the CPU, and every reading is made up."""

from contextlib import nullcontext

from vitbench.worker.devices import FirstCalls, Peak, Watched


class Fake:
    name, hardware, uuid, is_host = "cpu", "Fake accelerator", None, False
    clock = "its own counter"

    def __init__(self, name):
        pass

    def configured(self, case, memory_limit):
        return nullcontext()

    def synchronize(self):
        pass

    def capture(self, step):
        return step

    def peak_memory(self, step, eager, resident_bytes):
        return FirstCalls(Peak(resident_bytes + 4096, "made up"), set(), step(), 1e-3)

    def largest_batch(self, run, predict):
        return 7

    def device_seconds(self, step):
        return 0.0025

    def watch(self):
        return nullcontext(Watched())

    def measure_energy(self, step, batch):
        pass


open_device = Fake


def present():
    return (Fake.hardware,)
