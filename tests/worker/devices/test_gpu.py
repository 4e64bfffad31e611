"""Each CUDA and NVML path on a real GPU: `make gpu-check`."""

import pytest
import torch
from drawn import class_folders
from helpers import jobs_of, suite_of

import vitbench_models
from vitbench.launch import in_turns, jobs, profiling
from vitbench.launch.workers import Launcher
from vitbench.schema.errors import kernel_limit
from vitbench.tune import handover
from vitbench_models.attention import Softmax, attend, masks

pytestmark = pytest.mark.gpu
SHALLOW = {"name": "deit_small", "args": {"depth": 2}}


@pytest.fixture(scope="module")
def server():
    with Launcher(["torch._dynamo"]) as started:
        yield started


def job_of(**keys):
    keys = {"models": SHALLOW, "device": "cuda", "timing": {"seconds": 0.3}} | keys
    return jobs_of(suite_of(**keys))[0]


@pytest.mark.parametrize(
    "name",
    [
        "deit_tiny_distilled",
        "mixer_s32",
        "swin_tiny",
        "t2t_vit_7",
        "convit_tiny",
        "convmixer_1024_20",
        "maxvit_tiny",
    ],
)
@torch.no_grad()
def test_logits_match_the_cpus(name, monkeypatch):
    monkeypatch.setattr(torch.backends.cudnn, "allow_tf32", False)
    model, images = vitbench_models.create(name, 256).eval(), torch.randn(2, 3, 256, 256)
    expected = model(images)
    torch.testing.assert_close(model.cuda()(images.cuda()).cpu(), expected, atol=1e-3, rtol=1e-3)


@pytest.mark.parametrize("backend", ["sdpa", "flex"])
def test_fused_kernels_agree_with_math_on_blocked_rows(backend):
    qkv = torch.randn(3, 2, 4, 49, 32, device="cuda", requires_grad=True)
    score = Softmax(mask=masks.Length(torch.tensor([30, 49])))
    outs = [attend(*qkv, score, backend=each) for each in ("math", backend)]
    results = [(out, torch.autograd.grad(out.square().sum(), qkv)) for out in outs]
    torch.testing.assert_close(*results, atol=1e-3, rtol=1e-3)


def test_timings_kernel_and_telemetry(server):
    record = in_turns.run_alone(
        job_of(precision="bf16", batch_sizes=64, metrics=["latency", "throughput", "energy"]),
        server,
    )
    assert record.status == "ok", record.reason
    assert min(record.device_time.samples_s) <= record.latency.high_s
    assert 0 < record.busy_s < 1.2 * record.latency.high_s
    assert set(record.attention_kernels) <= {"flash", "cuDNN", "efficient"}
    for figure, reason in (("sm_clock_mhz", "sm_clock_mhz"), ("power_w", "energy")):
        assert getattr(record.telemetry, figure) or record.missing.keys() & {reason, "telemetry"}


def test_memory_on_known_allocations(server):
    memory = jobs.run(
        job_of(models="nets.py:KnownMemory", resolutions=32, metrics="memory"), server
    ).memory
    assert memory.activation_bytes == pytest.approx(20 * 2**20, rel=0.01)
    assert memory.reserved_bytes >= memory.peak_bytes


@pytest.mark.parametrize(
    "settings",
    [
        {"precision": "tf32", "channels_last": True},
        {"precision": "fp16", "mode": "train"},
        {"precision": "bf16", "cast": "weights", "cuda_graphs": True, "models": "swin_tiny"},
        {"precision": "bf16", "mode": "train", "cuda_graphs": True},
        {"batch_sizes": "max", "memory_limit": "1GiB"},
        {"batch_sizes": "max", "memory_limit": "1GiB", "cuda_graphs": True},
    ],
    ids=str,
)
def test_axes(server, settings):
    record = in_turns.run_alone(job_of(**settings), server)
    assert (record.status, record.reason, record.outputs_finite) == ("ok", None, True)


def test_cublas_workspaces_are_not_taken_for_activations(server):
    memory = jobs.run(job_of(resolutions=32, metrics="memory"), server).memory
    assert memory.workspace_bytes > 0 and 0 < memory.activation_bytes < 8 * 2**20


def test_out_of_memory_costs_one_row(server):
    assert jobs.run(job_of(batch_sizes=4096, memory_limit="500MiB"), server).status == "oom"
    assert jobs.run(job_of(), server).status == "ok"


def test_profile(server, tmp_path):
    job = job_of(precision="bf16", batch_sizes=64, metrics=["memory", "latency"])
    (found,) = profiling.profiles([job], server, tmp_path)
    assert (
        0 < 2 * found.by_kind["mlp"].macs / found.by_kind["mlp"].seconds < 1.2 * found.ceiling_flops
    )


def test_a_kernels_limit_on_windows_is_known_by_its_words():
    """Where this GPU's kernel has the limit at all."""
    q = torch.randn(65_536, 1, 49, 32, device="cuda", dtype=torch.bfloat16)
    try:
        out = torch.nn.functional.scaled_dot_product_attention(q, q, q, q.new_zeros(1, 1, 49, 49))
    except RuntimeError as error:
        assert kernel_limit(error), error
        out = torch.nn.functional.scaled_dot_product_attention(q[:2], q[:2], q[:2])
    assert out.isfinite().all()


def test_a_head_that_the_kernel_pads_leaves_the_count_unmarked(server):
    record = jobs.run(job_of(models="nets.py:OddHeads", precision="bf16", metrics="memory"), server)
    assert record.attention_kernels == ("flash",) and record.decides("macs")


def test_a_transformers_model_runs_whatever_its_import_starts(tmp_path):
    transformers = pytest.importorskip("transformers")
    transformers.ViTConfig(num_hidden_layers=1).save_pretrained(tmp_path)
    job = job_of(models=f"hf:{tmp_path}", metrics="memory")
    with Launcher(jobs.modules_to_preload([job.case])) as server:
        record = jobs.run(job, server)
    assert (record.status, record.reason) == ("ok", None)


@pytest.mark.parametrize("settings", [{"precision": "fp16"}, {"cuda_graphs": True}], ids=str)
def test_accuracy(server, settings, tmp_path):
    keys = {
        "models": "drawn.py:colours",
        "resolutions": 16,
        "batch_sizes": 7,
        "metrics": "accuracy",
    }
    record = jobs.run(job_of(dataset=str(class_folders(tmp_path)), **keys, **settings), server)
    assert (record.accuracy.top1.value, record.accuracy.images_scored) == (80, 30), record.reason


def test_the_lines_that_tune_hands_over_replay_a_graph(tmp_path):
    job = job_of(precision="fp16", cast="weights", cuda_graphs=True)
    shipment = handover.ship(job, tmp_path)
    assert shipment.doubt is None and "graph.replay()" in shipment.code


def test_compiled(server):
    """Last, since it is the likeliest to run out of a short loan's time."""
    record = jobs.run(job_of(precision="bf16", compile=True), server)
    assert (record.status, record.reason, record.observed) == ("ok", None, {})
