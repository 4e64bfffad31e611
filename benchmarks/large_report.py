"""The size of a report of 1,000 timm models, and how long Chromium takes to open it.

The names and counts are those of the shipped catalogue. Times and memory are made from the counts,
so that the page has every chart that a measured run gives it. Give a run folder to use that instead.
"""

import argparse
import random
import shutil
import statistics
import tempfile
import time
from pathlib import Path

from made_up_times import made_up_series
from playwright.sync_api import Page, sync_playwright

from vitbench import store
from vitbench.estimate import catalogue
from vitbench.report import pages
from vitbench.schema.case import Case
from vitbench.schema.costs import KINDS, Counts, Memory, ModuleCounts
from vitbench.schema.record import Conditions, Record
from vitbench.suite import loading

MODELS, OPENINGS, SOUGHT = 1000, 5, 10
DRAWN = "body[aria-busy=false]"


def made_up(case: Case, params: int, macs: int) -> Record:
    draw = random.Random(case.model)
    shares = [draw.random() for _ in KINDS]
    counts = Counts(
        params=params,
        trainable_params=params,
        macs=macs,
        executed_macs=macs,
        activations=macs // 300,
        by_kind={kind: int(macs * s / sum(shares)) for kind, s in zip(KINDS, shares, strict=True)},
        by_module={"": ModuleCounts(params=params, macs=macs)},
        other_elements={},
        uncounted=(),
        method="made up",
    )
    seconds = macs / 4e10 * draw.uniform(0.7, 2)
    series = made_up_series([seconds * draw.gauss(1, 0.03) for _ in range(9)])
    peak = 4 * params + macs // 200
    return Record(
        case=case,
        batch_size=1,
        counts=counts,
        latency=series,
        throughput=series,
        memory=Memory(peak_bytes=peak, weight_bytes=4 * params, input_bytes=0, method="made up"),
        conditions=Conditions(node="none", hardware="Made up", threads=1, torch="none"),
    )


def write_run(folder: Path, count: int) -> None:
    """Each model is taken to have its counts at 224 px, so that all are in every chart."""
    traced = {f"timm:{model.name}": model for model in catalogue.models().values() if model.macs}
    names = sorted(random.Random(0).sample(sorted(traced), count))
    loaded = loading.of_keys({"device": "cpu", "models": names, "resolutions": 224})
    info = store.RunInfo(
        suite=loaded.suite.stored(),
        plan=loaded.plan,
        machine=store.Machine(cpu="Made up", cores=1, memory_gib=1, system="none"),
        versions={},
        started="2000-01-01T00:00:00+00:00",
        planned_records=count,
        finished=True,
    )
    with store.writing(folder) as writer:
        writer.describe(info)
        for case in loaded.plan.cases:
            writer.append(made_up(case, traced[case.model].params, traced[case.model].macs))


def is_found(page: Page, name: str) -> bool:
    """In the table, and as a mark in each chart that has a row for every case."""
    page.fill("#filter", name)
    page.wait_for_selector(DRAWN)
    places = [page.locator("#results tr:visible").get_by_text(name, exact=True)]
    for chart in page.locator("[data-chart=macs], [data-chart=latency], [data-chart=memory]").all():
        places.append(chart.get_by_label(f"{name}, at "))
    return all(place.count() for place in places)


def measure(folder: Path) -> None:
    start = time.perf_counter()
    report = pages.write(store.read(folder))
    file = folder / "report.html"
    print(f"{len(report.rows):,} cases: {file.stat().st_size / 1e6:.2f} MB")
    print(f"Written in {time.perf_counter() - start:.1f} s")
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        times: dict[str, list[float]] = {"#answer .alive": [], DRAWN: []}
        for _ in range(OPENINGS):
            page, start = browser.new_page(), time.perf_counter()
            page.goto(file.resolve().as_uri(), wait_until="commit")
            for selector, own in times.items():
                page.wait_for_function("sought => document.querySelector(sought)", arg=selector)
                own.append(time.perf_counter() - start)
            page.close()
        for what, own in zip(("its first chart", "every chart"), times.values(), strict=True):
            print(f"Open with {what}: {statistics.median(own):.2f} s (slowest {max(own):.2f})")
        page = browser.new_page()
        page.goto(file.resolve().as_uri())
        sought = random.Random(1).sample([entry.name for entry in report.rows], SOUGHT)
        print(f"Found by the filter: {sum(is_found(page, name) for name in sought)} of {SOUGHT}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("run", nargs="?", type=Path)
    if given := parser.parse_args().run:
        measure(given)
        return
    with tempfile.TemporaryDirectory() as scratch:
        write_run(Path(scratch), MODELS)
        measure(Path(scratch))


if __name__ == "__main__":
    main()
