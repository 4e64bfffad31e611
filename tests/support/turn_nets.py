"""Models that show how they were run."""

import os
import time
from pathlib import Path

import filelock
from torch import nn

_HELD = []


class Plain(nn.Conv2d):
    def __init__(self):
        super().__init__(3, 4, 1)
        self.calls = 0

    def forward(self, x):
        if x.device.type == "cpu" and type(x).__name__ == "Tensor":
            self.calls += 1
            self.called()
        return super().forward(x)

    def called(self):
        pass


class Logs(Plain):
    def __init__(self, file):
        super().__init__()
        self.file = file

    def called(self):
        with Path(self.file).open("a") as log:
            print(os.getpid(), file=log)


class FailsLater(Plain):
    def __init__(self, calls):
        super().__init__()
        self.most = calls

    def called(self):
        if self.calls > self.most:
            raise ValueError("worn out")


class NeedsTheDevice(Plain):
    """Like a GPU that one process fills, or that allows only one."""

    def __init__(self, lock, message):
        super().__init__()
        self.lock, self.message = lock, message

    def called(self):
        if not _HELD:
            try:
                _HELD.append(filelock.FileLock(self.lock, timeout=0).acquire())
            except filelock.Timeout:
                raise RuntimeError(self.message) from None


class FailsInALaterProcess(Logs):
    def called(self):
        super().called()
        if len(set(Path(self.file).read_text().split())) > 2:
            os.abort()


class Sleeps(Plain):
    def called(self):
        time.sleep(0.02)


class TakesItsTime(Logs):
    def called(self):
        time.sleep(0.11)


class Faults(Plain):
    """Frees more than glibc ever keeps by itself, and logs the page faults of getting it again."""

    def __init__(self, file):
        super().__init__()
        self.file = file

    def called(self):
        import resource

        before = resource.getrusage(resource.RUSAGE_SELF).ru_minflt
        blocks = [b"x" * 2**24 for _ in range(8)]
        del blocks
        Path(self.file).write_text(str(resource.getrusage(resource.RUSAGE_SELF).ru_minflt - before))
