"""`vitbench.bench`, on models that exist only in this process."""

import copy
import threading

import numpy as np
import pytest
import torch
from torch import nn

import vitbench
from vitbench import InputError
from vitbench.subject.sources import in_memory


def net_of_a_cell():
    class Local(nn.Module):
        def __init__(self, k=3):
            super().__init__()
            self.conv, self.norm = nn.Conv2d(3, 4, k, padding="same"), nn.BatchNorm2d(4)

        def forward(self, x):
            return self.norm(self.conv(x))

    return Local


@pytest.fixture(scope="module")
def benched(tmp_path_factory):
    kind, out = net_of_a_cell(), tmp_path_factory.mktemp("bench") / "run"
    module = kind()
    before = copy.deepcopy(module.state_dict())
    models = {
        "Held": module,
        "Swept": {"name": kind, "over": {"k": np.arange(1, 7, 2)}},
        "Scripted": torch.jit.trace(kind().eval(), torch.zeros(1, 3, 8, 8)),
        "Named": {"name": "mixer_s16", "args": {"depth": 1, "width": 8}},
    }
    keys = {"resolutions": 16, "device": "cpu", "metrics": ["memory", "latency"]}
    frame = vitbench.bench(models, out, timing={"seconds": 0.02}, **keys)
    return frame, module, before, out


def test_modules_factories_and_names_are_measured_alike(benched):
    frame = benched[0].set_index("label")
    assert set(frame.status) == {"ok"} and frame.latency_ms.notna().all()
    assert frame.macs["Held"] == frame.macs["Swept (k=3)"] == frame.macs["Scripted"] == 256 * 4 * 27
    assert frame.k["Swept (k=5)"] == 5 and frame.arg_width["Named"] == 8


def test_the_callers_module_is_unchanged(benched):
    _, module, before, _ = benched
    assert module.training and all(
        torch.equal(before[k], v) for k, v in module.state_dict().items()
    )


def points_of(figure):
    return [
        line.get_xydata().tolist() for line in figure.axes[0].lines if len(line.get_xdata()) > 1
    ]


def test_a_frames_rows_are_plotted_against_an_argument(benched):
    frame = benched[0]
    figure = vitbench.plot(frame[frame.k.notna()], "k", "params")
    assert figure.axes[0].get_xlabel() == "k"
    assert [1, 3, 5] in [[x for x, _ in line] for line in points_of(figure)]
    chosen = vitbench.plot(benched[3], "k", "macs", where="k=1,5")
    assert [1, 5] in [[x for x, _ in line] for line in points_of(chosen)]


def test_a_column_that_the_user_adds_is_a_score_and_a_changed_one_is_refused(benched):
    frame = benched[0].assign(mIoU=range(len(benched[0])))
    assert "mIoU" in vitbench.plot(frame, "macs", "mIoU").axes[0].get_ylabel()
    with pytest.raises(InputError, match="`macs` is not what"):
        vitbench.plot(frame.assign(macs=frame.macs * 2), "macs", "mIoU")


def test_running_twice_keeps_both_runs_and_measures_the_new_module(tmp_path):
    for width in (4, 5):
        suite = {"models": nn.Conv2d(3, width, 1), "metrics": "macs", "resolutions": 8}
        assert vitbench.run(suite, tmp_path / "out") == tmp_path / "out"
    assert [vitbench.load(tmp_path / name).params[0] for name in ("out-1", "out")] == [16, 20]


def test_a_module_that_cannot_be_sent_names_its_part(tmp_path):
    model = nn.Sequential(nn.ReLU(), nn.ReLU())
    model[1].guard = threading.Lock()
    with pytest.raises(
        InputError, match=r"Sequential cannot be sent .* `1.guard` cannot be pickled"
    ):
        vitbench.bench(model, tmp_path / "out")
    assert not (tmp_path / "out").exists()


def test_a_suite_file_cannot_load_a_pickle(monkeypatch):
    monkeypatch.delenv(in_memory.FOLDER_VARIABLE, raising=False)
    with pytest.raises(InputError, match="another process's memory"):
        vitbench.count("in-memory:Net")


@pytest.mark.parametrize(
    ("call", "words"),
    [
        (lambda: vitbench.run(nn.ReLU()), r"vitbench.bench\(model\)"),
        (lambda: vitbench.bench(3), "not of type int"),
        (lambda: vitbench.bench("deit_tiny", resolution=32), "resolutions"),
        (lambda: vitbench.bench("deit_tiny", args={"act": nn.ReLU}), "stored with its run"),
    ],
)
def test_mistakes_get_a_message(call, words):
    with pytest.raises(InputError, match=words):
        call()
