import copy
import subprocess
import sys

import pytest
import torch
from torch.nn import functional

import vitbench_models
from vitbench_models import UnsupportedError, create, distillation
from vitbench_models.attention import Attention, set_backend

SMALL = {
    "vit_tiny_patch16": {"depth": 2},
    "deit_tiny_distilled": {"depth": 2},
    "mixer_s16": {"depth": 2, "width": 64},
    "swin_tiny": {"depths": (2, 2), "heads": (1, 2), "width": 32},
    "t2t_vit_7": {"depth": 1},
    "t2t_vit_t_14": {"depth": 1},
    "convit_tiny": {"depth": 3, "plain_depth": 1},
    "convmixer_1024_20": {"depth": 2, "width": 32},
    "maxvit_tiny": {"depths": (1, 1), "widths": (32, 64), "stem_width": 16, "partition": 4},
}
SIZE = (64, 96)
every_family = pytest.mark.parametrize("name", SMALL)


def small(name, **overrides):
    torch.manual_seed(0)
    return create(name, SIZE, **SMALL[name] | {"num_classes": 10} | overrides)


def batch(count=2):
    return torch.randn(count, 3, *SIZE, generator=torch.Generator().manual_seed(1))


def logits_of(output):
    return sum(output) if isinstance(output, tuple) else output


def test_names_need_no_torch():
    program = (
        "import sys, vitbench_models as m; print('swin_tiny' in m.names(), 'torch' in sys.modules)"
    )
    assert subprocess.check_output([sys.executable, "-c", program], text=True) == "True False\n"


@pytest.mark.parametrize(
    ("name", "size", "overrides", "advice"),
    [
        ("vit_tiny_patch16", 230, {}, "Use 224x224 or 240x240"),
        ("mixer_s32", (224, 240), {}, "Use 224x224 or 224x256"),
        ("maxvit_tiny", 256, {"partition": 7}, "Use 224x224 or 448x448"),
        ("swin_tiny", 8, {}, "Use 32x32"),
    ],
)
def test_an_impossible_size_names_the_nearest(name, size, overrides, advice):
    with pytest.raises(UnsupportedError, match=advice):
        create(name, size, **overrides)


def test_a_transposed_image_is_refused_though_its_token_count_fits():
    with pytest.raises(UnsupportedError, match="built for 64x96"):
        small("convit_tiny")(batch().mT)


def test_a_misspelt_name_suggests_the_nearest():
    with pytest.raises(ValueError, match="swin_tiny"):
        create("swin_tny")


@every_family
def test_backends_give_the_same_logits_and_gradients(name):
    model = small(name).double().eval()
    results = []
    for backend in ("math", "sdpa"):
        set_backend(model, backend)
        logits = model(batch().double())
        trained = [p for p in model.parameters() if p.requires_grad]
        results.append((logits, torch.autograd.grad(logits.square().sum(), trained)))
    torch.testing.assert_close(results[0], results[1])
    with torch.no_grad():
        torch.testing.assert_close(model(batch().double()), results[0][0])


@pytest.mark.parametrize("name", ["swin_tiny", "convit_tiny"])
@pytest.mark.filterwarnings("ignore:flex_attention called without")
def test_flex_gives_the_same_logits(name):
    with torch.no_grad():
        expected = small(name).eval()(batch())
        torch.testing.assert_close(small(name, attention="flex").eval()(batch()), expected)


@pytest.mark.slow
@every_family
def test_overfits_a_tiny_batch(name):
    model, images, labels = small(name, drop_path=0.05, dropout=0.02), batch(4), torch.arange(4)
    optimiser = torch.optim.Adam(model.parameters(), lr=3e-3 if "convm" not in name else 2e-2)
    for _ in range(60):
        optimiser.zero_grad()
        loss = functional.cross_entropy(logits_of(model(images)), labels)
        loss.backward()
        optimiser.step()
        if loss < 0.05:
            break
    assert loss < 0.05


@every_family
@pytest.mark.parametrize("how", ["weights", "autocast"])
def test_runs_in_bf16(name, how):
    model = small(name).eval()
    with torch.no_grad():
        expected = model(batch())
        if how == "weights":
            logits = model.bfloat16()(batch().bfloat16())
        else:
            with torch.autocast("cpu", torch.bfloat16):
                logits = model(batch())
    assert logits.dtype == torch.bfloat16
    assert (logits - expected).abs().max() < 0.05 * expected.abs().max()


@every_family
@pytest.mark.slow
@pytest.mark.parametrize("compiler", ["aot_eager", "inductor"])
def test_compiles_to_one_graph(name, compiler):
    torch.compiler.reset()
    model = small(name).eval()
    with torch.no_grad():
        compiled = torch.compile(model, fullgraph=True, backend=compiler)(batch())
        torch.testing.assert_close(compiled, model(batch()), atol=1e-4, rtol=1e-4)


@every_family
def test_stochastic_depth_acts_in_training_only(name):
    model = small(name, drop_path=0.5, **({"depth": 2} if "t2t" in name else {}))
    assert not torch.equal(logits_of(model(batch(8))), logits_of(model(batch(8))))
    model.eval()
    assert torch.equal(model(batch()), model(batch()))


@every_family
def test_all_attention_goes_through_the_shared_layer(name):
    backends = {m.backend for m in small(name).modules() if isinstance(m, Attention)}
    assert backends == (set() if "mixer" in name else {"sdpa"})


CHANGES = {
    "in place": lambda table: table.normal_(),
    "through data": lambda table: table.data.normal_(),
    "new storage": lambda table: setattr(table, "data", torch.randn_like(table)),
}


@pytest.mark.parametrize("name", ["swin_tiny", "maxvit_tiny"])
@pytest.mark.parametrize("change", CHANGES)
@torch.no_grad()
def test_biases_follow_the_weights(name, change):
    model = small(name).eval()
    before = model(batch())
    for key, table in model.named_parameters():
        if key.endswith("table"):
            CHANGES[change](table)
    after = model(batch())
    assert not torch.equal(before, after)
    assert torch.equal(after, copy.deepcopy(model)(batch()))
    assert model.double()(batch().double()).dtype == torch.float64


@pytest.mark.parametrize(("name", "width"), [("swin_tiny", 96), ("maxvit_tiny", 64)])
def test_feature_maps(name, width):
    maps = create(name, SIZE).feature_maps(batch())
    assert [m.shape for m in maps] == [(2, width << s, 16 >> s, 24 >> s) for s in range(4)]


def test_convmixer_takes_an_even_kernel():
    model = small("convmixer_1024_20", kernel=8)
    x = torch.randn(2, 32, 5, 6)
    assert model.blocks(x).shape == x.shape


def test_convit_shows_its_gates_and_maps():
    model = small("convit_tiny").eval()
    torch.testing.assert_close(model.gates(), torch.ones(2, 4).sigmoid())
    maps = model.attention_maps(batch())
    assert [m.shape for m in maps] == [(2, 4, 24, 24), (2, 4, 24, 24), (2, 4, 25, 25)]
    assert all(torch.allclose(m.sum(-1), torch.ones(())) for m in maps)
    assert not torch.allclose(small("convit_tiny", gated=False).attention_maps(batch())[0], maps[0])


def test_distillation_trains_each_head_on_its_own_target():
    model = small("deit_tiny_distilled")
    student, teacher, labels = model(batch()), torch.randn(2, 10), torch.tensor([1, 2])
    by_label, by_teacher = (logits.log_softmax(-1) for logits in student)
    supervised = -by_label[[0, 1], labels].mean()
    hard = (supervised - by_teacher[[0, 1], teacher.argmax(-1)].mean()) / 2
    torch.testing.assert_close(distillation.hard_loss(student, teacher, labels), hard)
    p, q = (teacher / 2).softmax(-1), (student[1] / 2).softmax(-1)
    divergence = (p * (p / q).log()).sum(-1).mean()
    for per_class, divisor in [(False, 1), (True, 10)]:
        soft = distillation.soft_loss(
            student, teacher, labels, weight=0.3, temperature=2, mean_over_classes=per_class
        )
        torch.testing.assert_close(soft, 0.7 * supervised + 0.3 * 4 * divergence / divisor)


@every_family
def test_our_own_weights_round_trip(name, tmp_path):
    from safetensors.torch import save_file

    source = small(name).eval()
    state = {key: value.contiguous() for key, value in source.state_dict().items()}
    save_file(state, tmp_path / "w.safetensors")
    torch.save({"model": {f"module.{k}": v for k, v in state.items()}}, tmp_path / "w.pth")
    for file in ("w.safetensors", "w.pth"):
        target = create(name, SIZE, num_classes=10, **SMALL[name]).eval()
        vitbench_models.load_weights(target, tmp_path / file)
        assert torch.equal(target(batch()), source(batch()))
