"""Whether this machine can give figures that are worth trusting."""

from vitbench.api.doctor.findings import Finding
from vitbench.api.doctor.gpus import of_gpus
from vitbench.api.doctor.host import of_host


def examine() -> list[Finding]:
    return [*of_host(), *of_gpus()]
