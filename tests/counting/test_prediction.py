"""Predicted memory: what the peak is made of, ways of training, and what fits a card."""

import json

import pytest
import torch
from helpers import cli, jobs_of, suite_of
from torch.utils.flop_counter import FlopCounterMode

import vitbench
import vitbench_models
from vitbench.counting import prediction
from vitbench.schema import peak
from vitbench.schema.errors import InputError
from vitbench.subject.source import Source
from vitbench.worker import savings
from vitbench.worker.session import Session

SMALL = {"name": "deit_tiny", "args": {"depth": 2}}
MIB = 2**20


def explained(batch=4, **keys):
    usual = {"models": SMALL, "resolutions": 64, "mode": "train"}
    return prediction.explained(Source(suite_of(**usual | keys).plan.cases[0]), batch)


def test_the_parts_add_up_to_the_peak_and_have_their_roles():
    memory, parts = explained(batch=64)
    for depth in (0, 1, 9):
        assert (
            sum(sum(held.values()) for held in parts.down_to(depth).values()) == memory.peak_bytes
        )
    assert max(map(sum, zip(*parts.timeline.values(), strict=True))) == memory.peak_bytes
    assert parts.by_role[peak.INPUT] == 4 * 64 * 3 * 64 * 64
    # The GELU keeps its input: 17 tokens of width 768 for each image.
    weights = 4 * (192 + 1) * 768
    held = {peak.WEIGHTS: weights, peak.OPTIMISER: 2 * weights + 8, peak.SAVED: 4 * 64 * 17 * 768}
    assert parts.by_module["blocks.0.mlp.fc1"] == held
    assert parts.phase == "the backward pass" and parts.module.startswith("blocks.1.")
    assert parts.timeline[peak.GRADIENTS][-1] == memory.gradient_bytes
    assert parts.timeline[peak.SAVED][-1] < 100


def test_inference_saves_nothing():
    _, parts = explained(mode="inference")
    assert {role for role, size in parts.by_role.items() if size} == {
        "weights",
        "input",
        "temporary",
    }


@pytest.mark.parametrize(
    "keys",
    [
        {"optimizer": "adamw", "accumulate": 3},
        {"optimizer": "sgd"},
        {"optimizer": "none", "accumulate": 2},
        {"train_only": "head.*"},
        {"train_only": "blocks.1 + *norm*", "checkpointing": True, "optimizer": "sgd"},
    ],
    ids=str,
)
def test_each_way_of_training_is_predicted_as_it_is_measured(keys):
    usual = {"resolutions": 96, "batch_sizes": 8, "metrics": ["memory", "predicted_memory"]}
    record = Session(jobs_of(suite_of(models=SMALL, mode="train", **usual, **keys))[0]).run()
    predicted, measured = record.predicted_memory, record.memory
    assert (record.reason, record.warnings()) == (None, [])
    assert predicted.peak_bytes == pytest.approx(measured.peak_bytes, rel=0.05)
    assert predicted.optimizer_bytes == measured.optimizer_bytes
    assert predicted.gradient_bytes == measured.gradient_bytes
    states = {"adamw": 2, "sgd": 1, "none": 0}[record.case.optimizer]
    assert measured.optimizer_bytes == pytest.approx(states * measured.gradient_bytes, rel=1e-3)
    assert record.images_a_call == 8 * keys.get("accumulate", 1)


def test_a_frozen_part_costs_only_the_gradients_that_pass_through_it():
    model = vitbench_models.create("mixer_s32", 64, depth=3)
    counted = vitbench.count(model, 64, mode="train", train_only="blocks.1.*")
    assert all(parameter.requires_grad for parameter in model.parameters())
    model.requires_grad_(False).blocks[1].requires_grad_(True)
    with FlopCounterMode(display=False) as counter:
        model(torch.randn(1, 3, 64, 64)).sum().backward()
    assert 2 * counted.macs == counter.get_total_flops()
    assert counted.trainable_params == sum(p.numel() for p in model.blocks[1].parameters())


def test_a_pattern_that_matches_nothing_is_refused_with_the_names():
    with pytest.raises(Exception, match=r"matches 'haed\.\*'.*head"):
        explained(train_only="haed.*")


@pytest.mark.parametrize("keys", [{"optimizer": "sgd"}, {"accumulate": 2}, {"train_only": "head"}])
def test_these_keys_need_training(keys):
    with pytest.raises(InputError, match="this is for training"):
        suite_of(models=SMALL, **keys)
    assert len(suite_of(models=SMALL, mode=["inference", "train"], **keys).plan.cases) == 2


@pytest.mark.parametrize(
    ("name", "args"),
    [
        ("swin_tiny", {"depths": [2], "heads": [3]}),
        ("maxvit_tiny", {"depths": [1], "widths": [32]}),
        *((name, {"depth": 1}) for name in ("deit_tiny", "mixer_s32", "t2t_vit_7")),
        ("convit_tiny", {"depth": 3}),
        ("convmixer_1024_20", {"depth": 2}),
    ],
)
def test_checkpointing_is_predicted_for_cuda(name, args):
    keys = {"device": "cuda", "precision": "bf16", "checkpointing": True}
    _, parts = explained(models={"name": name, "args": args}, **keys)
    assert parts.by_role[peak.SAVED] > 0 or parts.by_role[peak.GRADIENTS] > 0


# torch.cuda.max_memory_allocated on an A100, from analyze/tp.log of MzeroMiko/VMamba at 1dcb202 (MIT).
# Their loop has no optimiser, and never clears the gradients.
@pytest.mark.parametrize(
    ("model", "precision", "logged_mib"),
    [
        ("swin_tiny", "fp16", 8969),
        ("swin_tiny", "fp32", 13429),
        ("timm:convnext_tiny", "fp16", 8626),
        ("timm:convnext_tiny", "fp32", 14551),
    ],
)
def test_training_is_within_a_tenth_of_a_real_a100(model, precision, logged_mib):
    keys = {"device": "cuda", "attention": "math", "optimizer": "none", "accumulate": 2}
    memory, _ = explained(128, models=model, resolutions=224, precision=precision, **keys)
    assert memory.peak_bytes / MIB == pytest.approx(logged_mib, rel=0.1)


@pytest.mark.parametrize("limit", [999, 1200, 5000, 123_456, 10**9])
def test_the_largest_batch_is_found_on_a_bent_line_in_few_tries(limit):
    tried = []

    def peak_at(batch):
        tried.append(batch)
        return max(1000 + batch, 400 + 37 * batch)

    found = prediction.largest_batch(peak_at, limit)
    assert len(tried) <= 6
    assert found == max((n for n in range(1, 65537) if peak_at(n) <= limit), default=0)


def test_a_card_keeps_room_for_cuda_itself(tmp_path):
    flags = "deit_tiny", "--arg", "depth=1", "--fit", "16GiB", "--device", "cuda"
    (row,) = json.loads(cli("count", *flags, "--json").stdout)
    assert 16384 - row["predicted_peak_memory_bytes"] / MIB == pytest.approx(
        1024 + 0.15 * 15360, abs=5
    )
    assert sum(row["at_peak"]["by_role"].values()) == row["predicted_peak_memory_bytes"]


@pytest.mark.slow
def test_each_change_is_shown_with_the_batch_that_it_would_give(tmp_path):
    flags = "deit_tiny", "--arg", "depth=2", "--mode", "train", "--fit", "2GiB", "--device", "cuda"
    said = cli("count", *flags, "--attention", "math", "--out", tmp_path / "out").stdout
    lines = {line.split("  ")[0]: line.split() for line in said.splitlines()}
    changes = ["--attention sdpa", "--precision bf16", "--checkpointing", "--optimizer sgd"]
    assert [*changes, "all of these"] == [
        name for name in lines if name.startswith(("--a", "--p", "--c", "--o", "all"))
    ]
    fits, keys = int(lines["--checkpointing"][1]), {"device": "cuda", "attention": "math"}
    peaks = [explained(n, resolutions=224, checkpointing=True, **keys)[0] for n in (fits, fits + 1)]
    assert peaks[0].peak_bytes <= peak.usable_bytes(2**31) < peaks[1].peak_bytes
    assert "CUDA context" in said and (tmp_path / "out" / "memory.png").exists()


class Spectral(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.filter = torch.nn.Parameter(torch.ones(3, 1, 1, dtype=torch.complex64))

    def forward(self, x):
        return torch.fft.ifft2(torch.fft.fft2(x) * self.filter).real


def test_complex_parameters_have_an_optimiser_too():
    case = suite_of(models="net.py:build", resolutions=8, mode="train").plan.cases[0]
    assert prediction.predict(Source(case, given=Spectral()), 1).optimizer_bytes == 2 * 24 + 4


@pytest.mark.filterwarnings("ignore::DeprecationWarning", "ignore::FutureWarning")
def test_a_torchscript_file_is_trained_like_its_code(tmp_path):
    torch.jit.script(torch.nn.Conv2d(3, 64, 5)).save(tmp_path / "net.pt")
    keys = {"resolutions": 8, "mode": "train", "metrics": ["memory", "predicted_memory"]}
    record = Session(jobs_of(suite_of(models=str(tmp_path / "net.pt"), **keys))[0]).run()
    state = 2 * 4 * 64 * (75 + 1) + 8
    assert record.memory.optimizer_bytes == record.predicted_memory.optimizer_bytes == state


def test_a_saving_that_cannot_be_had_is_not_offered():
    keys = {"mode": "train", "train_only": "head", "precision": "bf16", "optimizer": "none"}
    job = jobs_of(suite_of(models=SMALL, resolutions=32, metrics="predicted_memory", **keys))[0]
    offered = savings.alternatives(Source(job.case), Session(job).run(), 2**30)
    assert next(offered) == peak.Alternative("--checkpointing", 0, 0)
