"""A resumed run is one experiment."""

import json
import shutil
from dataclasses import replace

import pytest
from drawn import picture, write
from helpers import HERE, in_this_process, jobs_of, suite_of

from vitbench import InputError, store
from vitbench.launch import recording, sweeps
from vitbench.suite import loading, planning

NET = """
import pathlib, time, numpy, torch
class Net(torch.nn.Conv2d):
    def __init__(self):
        width, bias = pathlib.Path(__file__).with_name("settings.txt").read_text().split()
        super().__init__(3, int(width), 1)
        self.bias.data += float(bias)
    def forward(self, x):
        return super().forward(x).mean((2, 3))
"""


@pytest.fixture(scope="module")
def shared():
    with sweeps.opened(suite_of(models=f"{HERE}/turn_nets.py:Plain", resolutions=8)) as sweep:
        yield sweep


@pytest.fixture
def stopped(shared, tmp_path):
    """Stops a run of this model after its first case, and gives a function that resumes it."""

    def stop(done, total, record):
        if record:
            raise KeyboardInterrupt

    def begun(net=NET):
        write(tmp_path, {"net.py": net.encode(), "settings.txt": b"4 0"})
        loaded = suite_of(models=f"{tmp_path}/net.py:Net", resolutions=[8, 16], metrics="memory")
        plan = planning.placed(loaded.plan, lambda _: "cpu")
        sweep = replace(shared, suite=loaded.suite, plan=plan, folder=tmp_path)
        with pytest.raises(KeyboardInterrupt):
            recording.run(sweep, tmp_path / "out", progress=stop)

        def resume():
            recording.run(sweep, tmp_path / "out", resume=True)
            return [record.status for record in store.read(tmp_path / "out").records]

        return resume

    return begun


def test_a_file_that_the_model_reads_may_not_change_what_is_built(stopped, tmp_path):
    resume = stopped()
    for settings, parts in [("8 0", "graph and weights"), ("4 1", "weights")]:
        (tmp_path / "settings.txt").write_text(settings)
        with pytest.raises(InputError, match=f"the {parts} of .*Net changed"):
            resume()
    (tmp_path / "settings.txt").unlink()
    with pytest.raises(InputError, match=r"now fails .*settings.txt"):
        resume()
    write(tmp_path, {"settings.txt": b"4  0.0\n", "net.py": f"# Tidied.\n{NET}".encode()})
    assert resume() == ["ok", "ok"]


def test_weights_that_differ_on_every_build_do_not_stop_a_run(stopped):
    unseeded = NET.replace("float(bias)", "numpy.random.default_rng().normal()")
    assert stopped(unseeded)() == ["ok", "ok"]


def test_files_decide_for_work_that_a_graph_does_not_show(stopped, tmp_path):
    net = NET.replace("forward(x)", "forward(torch.tensor(numpy.sin(x.numpy())))")
    resume = stopped(net)
    (tmp_path / "net.py").write_text(net.replace("numpy.sin", "numpy.sort"))
    with pytest.raises(InputError, match=r"net\.py changed"):
        resume()


@pytest.mark.parametrize("settings", ["4 1", pytest.param("8 0", marks=pytest.mark.slow)])
def test_an_export_of_another_model_is_not_reused(tmp_path, settings):
    write(tmp_path, {"net.py": NET.encode(), "settings.txt": b"4 0"})
    keys = {"resolutions": 8, "runtime": "onnxruntime", "metrics": "memory"}
    (job,) = jobs_of(suite_of(models=f"{tmp_path}/net.py:Net", **keys))
    job = replace(job, exports=tmp_path / "exports")
    first, again = in_this_process(job), in_this_process(job)
    (tmp_path / "settings.txt").write_text(settings)
    edited = in_this_process(job)
    assert first.deployment.file == again.deployment.file != edited.deployment.file
    assert edited.fidelity.error < 1e-5


def test_predictions_of_another_model_are_not_kept(tmp_path):
    pictures = {f"val/{n % 2}/{n}.png": picture(n % 2, n) for n in range(6)}
    write(tmp_path, {"net.py": NET.encode(), "settings.txt": b"2 0", **pictures})
    keys = {"resolutions": 8, "dataset": str(tmp_path / "val"), "metrics": "accuracy"}
    (job,) = jobs_of(suite_of(models=f"{tmp_path}/net.py:Net", **keys))
    job = replace(job, exports=tmp_path / "exports", predictions=tmp_path / "predictions")
    before = in_this_process(job).accuracy.ranks
    (tmp_path / "net.py").write_text(NET.replace("return super", "return -super"))
    assert in_this_process(job).accuracy.ranks == before.translate(str.maketrans("12", "21"))


@pytest.mark.slow
def test_a_run_that_a_release_left_unfinished_keeps_its_counts_and_is_timed_again(data, tmp_path):
    out = shutil.copytree(data / "unfinished_v2", tmp_path / "out")
    with sweeps.opened(loading.load(out / "suite.yaml")) as sweep:
        info = json.loads((out / store.INFO_FILE).read_text())
        info["suite"]["name"] = sweep.suite.name
        info["machine"] = sweep.findings.machine.model_dump()
        info["versions"] = sweep.findings.versions | {"vitbench": "0.1.0"}
        (out / store.INFO_FILE).write_text(json.dumps(info))
        recording.run(sweep, out, resume=True)
    run = store.read(out)
    assert [record.identity is None for record in run.records] == [True] * 3 + [False] * 2
    assert run.info.finished and run.info.versions["vitbench at the start"] == "0.1.0"
    assert all(record.latency for record in run.records[3:])
