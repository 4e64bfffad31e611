import contextlib
import gc
import os
from pathlib import Path

import pytest

with contextlib.suppress(ImportError):  # `make gpu-check` does not need it
    from hypothesis import settings

    settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
    settings.load_profile("seeded")

os.environ["ORT_DISABLE_TELEMETRY"] = "1"  # some tests import onnxruntime themselves

# Two test processes that each spin up a thread per core slow each other many times over.
if "PYTEST_XDIST_WORKER" in os.environ:
    os.environ["OMP_NUM_THREADS"] = "1"


@pytest.fixture(scope="session")
def data():
    return Path(__file__).parent / "data"


@pytest.fixture(scope="module")
def shared_server(tmp_path_factory):
    from repositories import one_server

    with pytest.MonkeyPatch.context() as patch, one_server(patch, tmp_path_factory.mktemp("site")):
        yield


@pytest.fixture(scope="module", autouse=True)
def _earlier_objects_frozen():
    """Measuring collects garbage often, and each time would walk all that earlier tests imported."""
    gc.collect()
    gc.freeze()


def pytest_runtest_setup(item):
    if item.get_closest_marker("gpu"):
        import torch

        if not torch.cuda.is_available():
            pytest.skip("no CUDA device")
