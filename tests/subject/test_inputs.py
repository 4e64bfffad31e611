"""Inputs, sizes, weights, images and ablations."""

import argparse
import json

import numpy as np
import pytest
import research_nets
import torch
from helpers import HERE, cli, jobs_of, measure, only, suite_of, verdict_on
from PIL import Image

import vitbench
from vitbench import InputError
from vitbench.cli import options
from vitbench.results import flat
from vitbench.subject import completion
from vitbench.subject.source import Source
from vitbench.worker.session import Session

pytestmark = pytest.mark.filterwarnings("ignore")
FUSION = "research_nets.py:Fusion"
PAIR = 64 * 8 * 48 + 64 * 8 * 16


def counted(name, **keys):
    entry = {"name": name} | {
        key: keys.pop(key) for key in ("args", "inputs", "weights") if key in keys
    }
    record = only(**{"models": entry, "metrics": "macs"} | keys)
    assert record.status == "ok", record.reason
    return record


@pytest.mark.parametrize(
    ("inputs", "stated", "macs"),
    [
        ([[3, "H", "W"], [1, "H", "W"]], "3x32x32, 1x32x32", PAIR),
        ({"depth": "1,h,w", "colour": "3xHxW"}, "depth 1x32x32, colour 3x32x32", PAIR),
        ([[3, "H/2", "W"], [1, "H//2", "W"]], "3x16x32, 1x16x32", PAIR // 2),
        (
            {
                "colour": [3, "H", "W"],
                "depth": [1, "H", "W"],
                "ids": {"shape": [7], "dtype": "long"},
            },
            "colour 3x32x32, depth 1x32x32, ids 7 int64",
            PAIR + 7 * 32,
        ),
    ],
)
def test_several_inputs_are_counted_run_and_stated(inputs, stated, macs):
    metrics = ["fvcore", "predicted_memory", "memory", "latency"]
    record = counted(FUSION, inputs=inputs, metrics=metrics, batch_sizes=2)
    assert (record.counts.macs, record.fvcore.total, record.counts.inputs) == (macs, macs, stated)
    assert record.memory.input_bytes == record.predicted_memory.input_bytes
    assert (record.marks, record.missing) == ((), {})


@pytest.mark.parametrize(
    ("inputs", "message"),
    [
        (["B", 3, "H", "W"], "leave the batch axis out"),
        ([3, "Q", "W"], "no variable 'Q'"),
        ([3, 0, 8], "must be from 1"),
        ({"x": {"shape": [3], "dtype": "int46"}}, "mean int64"),
        ({"x": {"size": [3]}}, "an input is a shape"),
        ([], "from 1 to 64 inputs"),
    ],
)
def test_a_wrong_input_is_explained(inputs, message):
    with pytest.raises(InputError, match=message):
        suite_of(models={"name": FUSION, "inputs": inputs})


def test_flags_name_inputs_and_sweep_arguments():
    inputs = ("--input", "3,H,W", "--input", "depth=1,H,W", "--input", "ids=7:int64")
    (row,) = json.loads(cli("count", HERE / FUSION, "-r", "32px", *inputs, "--json").stdout)
    assert row["macs"] == PAIR + 7 * 32
    loaded = options.suite_of_flags("", ["deit_tiny"], ["depth=1", "heads=3", "depth=2"])
    assert [case.args for case in loaded.plan.cases] == [{"depth": n, "heads": 3} for n in (1, 2)]


def test_example_tensors():
    model, colour, depth = (
        research_nets.Fusion(),
        torch.ones(1, 3, 32, 32),
        torch.ones(1, 1, 32, 32),
    )
    assert vitbench.count(model, inputs=(colour, depth)).macs == PAIR
    keywords = {"colour": colour, "depth": depth, "ids": torch.tensor([[4, 0]])}
    assert vitbench.count(model, inputs=keywords, mode="train").macs == 2 * PAIR + 3 * 64
    assert vitbench.count("mixer_s32", inputs=colour).macs == vitbench.count("mixer_s32", 32).macs
    with pytest.raises(InputError, match="batch of one sample"):
        vitbench.count(model, inputs=(colour.expand(4, -1, -1, -1), depth.expand(4, -1, -1, -1)))
    with pytest.raises(InputError, match="are not 64x64"):
        vitbench.count(model, 64, inputs=(colour, depth))


def test_a_video_is_laid_out_and_takes_no_gradient():
    model = {"name": "research_nets.py:Video", "inputs": [3, 4, "H", "W"]}
    session = Session(
        jobs_of(suite_of(models=model, resolutions=8, mode="train", channels_last=True))[0]
    )
    (video,) = session.workload.inputs.tensors()
    assert video.is_contiguous(memory_format=torch.channels_last_3d) and not video.requires_grad
    assert session.counted.counts.macs == 256 * 4 * 81 + 2 * 40


def test_a_fixed_input_is_stated_and_proves_nothing_about_other_sizes():
    name = "research_nets.py:grey_at_32"
    record = counted(name, resolutions=640)
    row = flat.row(record)
    assert (row["height"], row["width"], row["macs"], row["case_id"]) == (
        32,
        32,
        8192,
        record.case.id,
    )
    claim = {"kind": "scaling", "model": name, "degree": 0, "resolutions": [32, 64, 96]}
    assert "fixed input" in verdict_on(claim).evidence["summary"]
    assert verdict_on({"kind": "value", "model": name, "equals": 8192}).verdict == "holds"


def test_native_is_the_size_in_the_config_and_224_says_when_it_is_not():
    name = "timm:vit_base_patch16_384"
    assert vitbench.count(name, "native").macs == 55_484_350_464
    assert "its own size is 384x384" in vitbench.count(name).notes[0]
    assert vitbench.count("timm:resnet18").notes == ()
    claim = {"id": "a", "kind": "formula", "model": name, "equals": "1/(H-224)"}
    models = [
        name,
        "swin_base_window12",
        "torchvision:inception_v3",
        str(HERE / "research_nets.py:grey_at_32"),
    ]
    plan = completion.complete(suite_of(models=models, resolutions="Native", claims=claim)).plan
    assert [case.height for case in plan.cases] == [384, 384, 299, 32]
    assert plan.points["a"][0].variables == {"H": "384", "W": "384"}
    with pytest.raises(InputError, match="no size of its own"):
        vitbench.count(research_nets.small(), "native")


def test_wildcards_and_over(tmp_path):
    (tmp_path / "s.yaml").write_text(
        "models:\n- deit_*_distilled\n- deit_tiny_distilled\n- timm:test_convnext?\n"
        "- {name: swin_tiny, label: S, over: {window: [7, 14], depths: [[2, 2, 2, 2]]}}\n"
        "resolutions: native\nmetrics: macs\n"
    )
    found = vitbench.load(vitbench.run(tmp_path / "s.yaml", tmp_path / "out")).set_index("label")
    assert set(found.index) == {
        *(f"deit_{size}_distilled" for size in ("tiny", "small", "base")),
        *("timm:test_convnext2", "timm:test_convnext3"),
        *(f"S (window={window}, depths=[2, 2, 2, 2])" for window in (7, 14)),
    }
    assert found.height["timm:test_convnext2"] == 160 and found.macs.nunique() == 7
    for wrong, message in (("swim_*", "no model matches"), ("timm:resnat*", "no model matches")):
        with pytest.raises(InputError, match=message):
            completion.complete(suite_of(models=wrong))


@pytest.fixture
def photos(tmp_path):
    """Of 64 pixels, 8, 16 and 40 are white."""
    (tmp_path / "class").mkdir()
    for name, rows_lit in (("a.PNG", 5), ("class/b.png", 1), ("c.bmp", 2)):
        pixels = np.zeros((8, 8), np.uint8)
        pixels[:rows_lit] = 255
        Image.fromarray(pixels).save(tmp_path / name)
    (tmp_path / "._a.png").write_text("what a Mac leaves behind")
    return tmp_path


def test_images_give_the_mean_and_the_spread(photos):
    model = {"name": "research_nets.py:Pruning", "preprocess": {"crop_fraction": 1}}
    record = only(models=model, resolutions=8, images=str(photos), metrics="memory")
    assert (record.counts.macs, record.counts.macs_range) == (64 * 10, (8 * 30, 40 * 30))
    assert record.warnings() == []
    (photos / "d.jpg").write_text("not an image")
    with pytest.raises(InputError, match=r"cannot read .*d\.jpg"):
        Source(record.case, HERE).check()


@pytest.mark.parametrize(
    ("name", "args", "marked"),
    [
        ("Pruning", {}, True),
        ("EarlyExit", {"threshold": -99}, True),
        ("EarlyExit", {"threshold": 99}, True),
        ("ChecksItsInput", {}, False),
    ],
)
def test_a_cost_that_depends_on_noise_is_marked_and_decides_nothing(name, args, marked):
    model = {"name": f"research_nets.py:{name}", "args": args}
    record = counted(model["name"], args=args)
    assert [bool(record.doubts(m)) for m in ("params", "macs", "latency")] == [
        False,
        marked,
        marked,
    ]
    claim = {"kind": "value", "model": model, "resolution": 32, "equals": record.counts.macs}
    assert verdict_on(claim).verdict == ("inconclusive" if marked else "holds")


CHECKPOINTS = {
    "plain": lambda state: state,
    "torch's tutorial": lambda state: {
        "model_state_dict": state,
        "loss": np.float64(1),
        "epoch": 3,
    },
    "timm": lambda state: {"state_dict": state, "args": argparse.Namespace(lr=1.0)},
    "lightning": lambda state: {"state_dict": {f"model.{k}": v for k, v in state.items()}},
    "compiled DDP": lambda state: {
        "student": {f"module._orig_mod.{k}": v for k, v in state.items()}
    },
}


@pytest.mark.parametrize("form", CHECKPOINTS)
def test_checkpoints_load_as_training_scripts_save_them(form, tmp_path):
    state = research_nets.Fusion().state_dict()
    torch.save(CHECKPOINTS[form](state), tmp_path / "w.pth")
    (case,) = suite_of(models={"name": FUSION, "weights": str(tmp_path / "w.pth")}).plan.cases
    torch.testing.assert_close(Source(case, HERE).build().model.state_dict(), state)


@pytest.mark.parametrize(
    ("weights", "message"),
    [
        ("none.pth", "cannot read"),
        ("pretrained", "no pretrained"),
        ("w.pth", "Missing"),
        ("t.pth", "damaged"),
    ],
)
def test_wrong_weights_are_bad_input(weights, message, tmp_path):
    torch.save({"stray": torch.ones(1)}, tmp_path / "w.pth")
    (tmp_path / "t.pth").write_text("version https://git-lfs")
    (case,) = suite_of(models={"name": str(HERE / FUSION), "weights": weights}).plan.cases
    with pytest.raises(InputError, match=message):
        Source(case, tmp_path).check()


@pytest.mark.slow
@pytest.mark.parametrize(
    "name", ["timm:resnet18.a1_in1k", "hf-hub:timm/resnet18.a1_in1k", "hf:microsoft/resnet-50"]
)
def test_pretrained_weights_and_hub_names(name):
    (case,) = suite_of(models={"name": name, "weights": "pretrained"}).plan.cases
    norm = next(m for m in Source(case).build().model.modules() if hasattr(m, "running_mean"))
    assert norm.running_mean.abs().sum() > 0
    assert vitbench.count(name).macs == (4_089_184_256 if "50" in name else 1_814_073_344)


def test_a_model_file(tmp_path):
    sides = {0: torch.export.Dim.DYNAMIC, 2: torch.export.Dim.DYNAMIC, 3: torch.export.Dim.DYNAMIC}
    model, image = research_nets.small(), torch.randn(2, 3, 32, 32)
    torch.export.save(
        torch.export.export(model, (image,), dynamic_shapes=(sides,)), tmp_path / "Free.pt2"
    )
    torch.export.save(torch.export.export(model, (image[:1],)), tmp_path / "fixed.pt2")
    torch.jit.script(model).save(tmp_path / "script.pt")
    names = [str(tmp_path / name) for name in ("Free.pt2", "script.pt", "fixed.pt2")]
    found = map(
        flat.row, measure(suite_of(models=names, resolutions=64, metrics="memory")).values()
    )
    assert [(row["height"], row["params"], row["macs"], row["warnings"]) for row in found] == [
        *[(64, 954, 4 * 49_152 + 160, None)] * 2,
        (32, 954, 49_312, None),
    ]
    torch.save(model.state_dict(), tmp_path / "weights.pt")
    with pytest.raises(InputError, match="give the file as its `weights`"):
        vitbench.count(str(tmp_path / "weights.pt"))


def test_a_models_arguments_may_have_the_names_of_ours(tmp_path):
    (tmp_path / "named.py").write_text(
        "from torch import nn\nbuild = lambda size, function: nn.Conv2d(3, size, function)"
    )
    assert vitbench.count(f"{tmp_path}/named.py:build", 8, size=5, function=1).params == 20
