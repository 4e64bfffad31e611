"""The winner's file and lines, in ship/. The lines are run once, to see that they are right."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import yaml

from vitbench.host import paths
from vitbench.launch import jobs
from vitbench.launch.workers import Launcher
from vitbench.runs import files
from vitbench.schema import names
from vitbench.schema.axes import SUITE_KEYS
from vitbench.schema.case import Case
from vitbench.schema.errors import Failure
from vitbench.schema.tuning import Shipment
from vitbench.worker.requests import EXAMPLE_FILE, Job, Ship

FOLDER, CODE_FILE, SUITE_FILE = "ship", "run.py", "suite.yaml"
_CHECK = """
import runpy, sys
import numpy as np
sys.modules["vitbench"] = sys.modules["openvino_telemetry"] = None
example = np.load(sys.argv[2])
outputs = runpy.run_path(sys.argv[1])["run"](*(example[k] for k in example if k.startswith("input")))
while not hasattr(outputs, "shape"):
    outputs = next(iter(outputs.values() if hasattr(outputs, "values") else outputs))
found, expected = np.array(outputs.tolist()), example["output_0"]
gap = np.linalg.norm(found - expected) / (np.linalg.norm(expected) or 1)
sys.exit(None if gap <= float(sys.argv[3]) else f"Its first output is {gap:.1e} from the winner's.")
"""
_MOST_GAP = {"fp32": 1e-4, "int8": 1e-4}
# A fresh process chooses its kernels anew, and in half precision they differ by this much.
_MOST_GAP_IN_HALF = 0.03


def _doubt(folder: Path, job: Job) -> str | None:
    gap = _MOST_GAP.get(job.case.precision, _MOST_GAP_IN_HALF)
    command = [
        sys.executable,
        "-B",
        "-c",
        _CHECK,
        folder / CODE_FILE,
        folder / EXAMPLE_FILE,
        str(gap),
    ]
    try:
        done = subprocess.run(
            list(map(str, command)),
            capture_output=True,
            encoding="utf-8",
            errors="replace",
            timeout=job.timing.timeout_seconds,
            env=os.environ | {"ORT_DISABLE_TELEMETRY": "1", "PYTHONIOENCODING": "utf-8"},
        )
    except subprocess.TimeoutExpired:
        return "They did not end in time."
    return (done.stderr.strip().splitlines() or ["They failed."])[-1] if done.returncode else None


def ship(job: Job, run_folder: Path) -> Shipment:
    folder = run_folder.resolve() / FOLDER
    shutil.rmtree(folder, ignore_errors=True)  # an earlier attempt's winner
    try:
        with Launcher(jobs.modules_to_preload([job.case])) as server, server.start() as worker:
            shipment = worker.ask(Ship(job, folder), job.timing.timeout_seconds)
    except Failure as failure:
        return Shipment(doubt=f"They could not be written. {failure.reason}")
    files.write(folder / CODE_FILE, shipment.code)
    if shipment.preprocessing:
        files.write(
            folder / "preprocessing.json", shipment.preprocessing.model_dump_json(indent=1) + "\n"
        )
    if shipment.sha256:
        files.write(
            folder / "SHA256SUMS", "".join(f"{h}  {name}\n" for name, h in shipment.sha256.items())
        )
    return shipment.model_copy(update={"doubt": _doubt(folder, job)})


def write_suite(case: Case, metrics: list[str], base: Path, folder: Path) -> None:
    """One that measures the winner again, for `run` or `check`. `case`'s paths are from `base`."""

    def moved(text: str) -> str:
        path = names.file_of(text, base)
        is_a_path = path.exists() or "*" in text
        return paths.relative(path, folder) if is_a_path and not Path(text).is_absolute() else text

    place, colon, function = case.model.rpartition(":")
    name = moved(place) + colon + function if place.endswith(".py") else moved(case.model)
    model = {"name": name if ":" in name or "." in name else case.model, "label": case.label}
    model |= case.model_dump(
        include={"args", "inputs", "preprocess", "head"}, exclude_defaults=True
    )
    keys = {
        "models": [model | ({"weights": moved(case.weights)} if case.weights else {})],
        "resolutions": case.size_text,
        **{SUITE_KEYS[axis]: getattr(case, axis) for axis in case.changed_axes},
        "device": case.device,
        "metrics": metrics,
    }
    if case.images:
        keys["images"] = moved(case.images)
    if case.dataset:
        stated = case.dataset.model_dump(mode="json", exclude_none=True)
        keys["dataset"] = {k: moved(v) if isinstance(v, str) else v for k, v in stated.items()}
    files.write(folder / SUITE_FILE, yaml.safe_dump(keys, sort_keys=False, allow_unicode=True))
