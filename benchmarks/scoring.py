"""Our scoring against a plain timm validation loop, and its memory on ten times the images.

    python benchmarks/scoring.py FOLDER [--model NAME] [--limit 256] [--batch 32] [--pairs 5]

FOLDER has ImageNet class folders. Each side scores the same images in a fresh process, in turns.
"""

import argparse
import multiprocessing
import os
import random
import statistics
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any

import timm
import torch
from torchvision.datasets import ImageFolder

from vitbench.host import resources
from vitbench.subject.datasets import folders
from vitbench.suite import loading
from vitbench.worker.requests import Job
from vitbench.worker.session import Session


def in_a_fresh_process(function: Callable[..., Any], *args: Any) -> Any:
    with ProcessPoolExecutor(1, multiprocessing.get_context("fork")) as pool:
        return pool.submit(function, *args).result()


def linked(source: Path, target: Path, count: int) -> Path:
    """That many links to its images, which repeat if it has fewer."""
    names = list(filter(folders.is_image, folders.walk(source)))
    random.Random(0).shuffle(names)
    for number in range(count):
        name = Path(names[number % len(names)])
        (target / name.parent).mkdir(parents=True, exist_ok=True)
        (target / name.with_stem(f"{number}")).symlink_to((source / name).resolve())
    return target


def ours(model: str, folder: Path, batch: int, side: int = 224) -> tuple[float, int, int]:
    """Seconds, right answers, and the process's peak bytes."""
    entry = {"name": f"timm:{model}", "weights": "pretrained"}
    keys = {"models": entry, "dataset": str(folder), "metrics": "accuracy", "device": "cpu"}
    loaded = loading.of_keys(keys | {"batch_sizes": batch, "resolutions": side})
    with tempfile.TemporaryDirectory() as scratch:
        job = Job(
            loaded.plan.cases[0], loaded.suite.timing, loaded.folder, predictions=Path(scratch)
        )
        session = Session(job)
        session.workload.step()
        start = time.perf_counter()
        session.track("device")
        seconds = time.perf_counter() - start
    assert session.record.accuracy
    return seconds, session.record.accuracy.ranks.count("1"), resources.lifetime_peak_bytes()


@torch.inference_mode()
def plain(model: str, folder: Path, batch: int, workers: int) -> tuple[float, int]:
    net = timm.create_model(model, pretrained=True).eval()
    net(torch.zeros(batch, 3, 224, 224))
    ids = timm.data.ImageNetInfo().label_names()
    start, right = time.perf_counter(), 0
    images = ImageFolder(
        folder, timm.data.create_transform(**timm.data.resolve_data_config(model=net))
    )
    outputs = torch.tensor([ids.index(name) for name in images.classes])
    for x, y in torch.utils.data.DataLoader(images, batch, num_workers=workers):
        right += int((net(x).topk(5).indices[:, 0] == outputs[y]).sum())
    return time.perf_counter() - start, right


def speed(given: argparse.Namespace, folder: Path) -> None:
    sides: dict[str, tuple[Any, ...]] = {"ours": (ours, given.model, folder, given.batch)}
    for workers in (0, os.cpu_count()):
        sides[f"{workers} loader processes"] = (plain, given.model, folder, given.batch, workers)
    laps = [
        {name: in_a_fresh_process(*sides[name]) for name in random.sample(list(sides), len(sides))}
        for _ in range(given.pairs)
    ]
    for name in list(sides)[1:]:
        ratios = sorted(lap[name][0] / lap["ours"][0] for lap in laps)
        print(
            f"Against timm with {name}: {statistics.median(ratios):.2f}× as fast ({ratios[0]:.2f} to "
            f"{ratios[-1]:.2f}), with {laps[0]['ours'][1]} right against {laps[0][name][1]}."
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--model", default="resnet18.a1_in1k")
    for flag, default in (("--limit", 256), ("--batch", 32), ("--pairs", 5)):
        parser.add_argument(flag, type=int, default=default)
    given = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        some, few, many = (
            linked(given.folder, Path(scratch, f"{place}"), count)
            for place, count in enumerate((given.limit, 1000, 10_000))
        )
        speed(given, some)
        # At 64 px the model needs least, so growth would show most.
        small, large = (
            in_a_fresh_process(ours, given.model, f, given.batch, 64)[2] for f in (few, many)
        )
    print(
        f"Peak memory: {small / 2**20:,.0f} MiB at 1,000 images, and {large / small:.3f}× that at 10,000."
    )


if __name__ == "__main__":
    main()
