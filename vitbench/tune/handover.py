"""The winner's file and lines, in ship/. The lines are run once, to see that they are right."""

import os
import subprocess
import sys
from functools import partial
from pathlib import Path

import yaml

from vitbench.launch import jobs
from vitbench.launch.workers import Launcher
from vitbench.schema import words
from vitbench.schema.accuracy import OUTPUT_KEYS
from vitbench.schema.axes import SUITE_KEYS
from vitbench.schema.case import Case
from vitbench.schema.errors import Failure
from vitbench.schema.tuning import SHIP, Shipment
from vitbench.store import files, privacy
from vitbench.worker.requests import EXAMPLE_FILE, Job, Ship

CODE_FILE, SUITE_FILE = "run.py", "suite.yaml"
_CHECK = """
import runpy, sys
import numpy as np
sys.modules["vitbench"] = None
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
        "-BP",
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
            cwd=folder,  # so that they cannot lean on the user's project
            env=os.environ | {"PYTHONIOENCODING": "utf-8"},
        )
    except subprocess.TimeoutExpired:
        return "They did not end in time."
    return (done.stderr.strip().splitlines() or ["They failed."])[-1] if done.returncode else None


def ship(job: Job, run_folder: Path) -> Shipment:
    folder = run_folder.resolve() / SHIP
    try:
        with Launcher(jobs.modules_to_preload([job.case])) as launcher, launcher.start() as worker:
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


def suite_for(case: Case, metrics: list[str], base: Path, folder: Path) -> str:
    """Return a suite for `folder` that measures the winner again. `case`'s paths are from `base`."""
    moved = partial(privacy.moved, base=base, folder=folder)
    name = privacy.moved_model(case.model, base, folder)
    model = {"name": name, "label": privacy.Privacy(base, case.model_dump()).text(case.label)}
    given = {"args", "inputs", "preprocess", "head", *OUTPUT_KEYS}
    model |= words.in_every_text(
        case.model_dump(mode="json", include=given, exclude_defaults=True), privacy.hidden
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
    return yaml.safe_dump(keys, sort_keys=False, allow_unicode=True)
