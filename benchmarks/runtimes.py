"""The runtimes other than torch: which models they run, and whether we time them truly.

python benchmarks/runtimes.py zoo        # 18 models: output error, and the MACs of their files
python benchmarks/runtimes.py overhead   # our timed call against a bare loop, taking turns
"""

import gc
import logging
import random
import statistics
import sys
import tempfile
import time
import warnings
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import torch

import vitbench
from vitbench.host import extras
from vitbench.schema.record import Record
from vitbench.suite import loading
from vitbench.worker.devices import wall_seconds
from vitbench.worker.requests import Job
from vitbench.worker.session import Session

# Exporting takes seconds for each block, so each family has one block of each kind.
OURS: dict[str, dict[str, Any]] = {
    "vit_tiny_patch16": {"depth": 1},
    "deit_tiny_distilled": {"depth": 1},
    "mixer_s32": {"depth": 1},
    "swin_tiny": {"depths": [2, 2], "heads": [3, 6]},
    "t2t_vit_7": {"depth": 1},
    "convit_tiny": {"depth": 2, "plain_depth": 1},
    "convmixer_1024_20": {"depth": 1},
    "maxvit_tiny": {"depths": [1, 1], "widths": [64, 128], "partition": 7},
}
TIMM = (
    "resnet18 mobilenetv3_small_100 tinynet_e regnety_002 convnext_atto poolformer_s12 "
    "pvt_v2_b0 edgenext_xx_small mobilevitv2_050 efficientvit_b0"
)
RUNTIMES = ["onnxruntime", "openvino"]
MOST_ERROR = 1e-4
_TURNS, _CALLS = 40, 4


def sessions(exports: Path, **keys: Any) -> list[Session]:
    loaded = loading.of_keys({"device": "cpu", "runtime": RUNTIMES, "metrics": "memory", **keys})
    timing = loaded.suite.timing
    return [
        Session(Job(case, timing, loaded.folder, exports=exports)) for case in loaded.plan.cases
    ]


def error_of(record: Record) -> float:
    if record.status != "ok" or record.fidelity is None or record.warnings():
        print(f"{record.case.describe()}: {record.reason or record.warnings() or record.missing}")
    return record.fidelity.error if record.fidelity else float("inf")


def zoo(names: list[str]) -> bool:
    """At 224 px with batches of 1 and 8, and at 224x448."""
    worst = 0.0
    for name in names or [*OURS, *(f"timm:{name}" for name in TIMM.split())]:
        with tempfile.TemporaryDirectory() as folder:
            model = {"name": name, "args": OURS.get(name, {})}
            square = sessions(Path(folder, "square"), models=model, batch_sizes=[1, 8])
            oblong = sessions(Path(folder, "oblong"), models=model, resolutions="224x448")
            records = [session.run() for session in square + oblong]
            file = vitbench.count(str(next(Path(folder).glob("square/*/*/*.onnx"))))
        errors, counts = list(map(error_of, records)), records[0].counts
        assert counts
        print(
            f"{name}: error {max(errors):.1e}; its file has {file.macs - counts.macs:+,} MACs over the "
            f"count, and {file.macs - counts.executed_macs:+,} over those executed {file.uncounted or ''}",
            flush=True,
        )
        worst = max(worst, *errors)
    return worst < MOST_ERROR


def bare(runtime: str, file: Path, image: torch.Tensor) -> Callable[[], object]:
    """As each library's own guide has it, in fp32 and on as many threads."""
    threads, array = torch.get_num_threads(), image.numpy()
    if runtime == "onnxruntime":
        ort = extras.load("onnxruntime")
        options = ort.SessionOptions()
        options.intra_op_num_threads = threads
        session = ort.InferenceSession(file, options)
        return partial(session.run, None, {session.get_inputs()[0].name: array})
    core = extras.load("openvino").Core()
    model = core.read_model(file)
    model.reshape(array.shape)
    settings = {"INFERENCE_PRECISION_HINT": "f32", "INFERENCE_NUM_THREADS": threads}
    return partial(core.compile_model(model, "CPU", settings), array)


def seconds(call: Callable[[], object]) -> float:
    start = time.perf_counter()
    call()
    return time.perf_counter() - start


def turn(measure: Callable[[], float]) -> float:
    time.sleep(0.06)  # the other side's threads spin for a while
    return statistics.median([measure() for _ in range(_CALLS)][1:])


def overhead(names: list[str]) -> bool:
    ratios = []
    for name in names or ["deit_tiny", "timm:mobilenetv3_small_100"]:
        with tempfile.TemporaryDirectory() as folder:
            for session in sessions(Path(folder), models=name):
                workload, runtime = session.workload, session.case.runtime
                theirs = bare(
                    runtime, next(Path(folder).glob("*/*/*.onnx")), workload.inputs.args[0]
                )
                sides = (
                    partial(wall_seconds, session.device, workload.step),
                    partial(seconds, theirs),
                )
                laps = [
                    {n: turn(sides[n]) for n in random.sample([0, 1], 2)} for _ in range(_TURNS)
                ]
                ratios.append(statistics.median(lap[0] / lap[1] for lap in laps))
                print(f"{name} on {runtime}: {ratios[-1]:.3f}× a bare loop", flush=True)
    return all(abs(ratio - 1) <= 0.05 for ratio in ratios)


if __name__ == "__main__":
    gc.freeze()  # each case collects garbage, which would take a second
    warnings.simplefilter("ignore")
    logging.disable(logging.WARNING)
    if sys.argv[1:2] not in (["zoo"], ["overhead"]):
        sys.exit(__doc__)
    sys.exit(not {"zoo": zoo, "overhead": overhead}[sys.argv[1]](sys.argv[2:]))
