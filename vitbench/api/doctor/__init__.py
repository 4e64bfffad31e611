"""Whether this machine can give figures that are worth trusting."""

from vitbench.api.doctor.findings import Diagnosis
from vitbench.api.doctor.gpus import of_gpus
from vitbench.api.doctor.host import of_host


def examine() -> list[Diagnosis]:
    return [*of_host(), *of_gpus()]
