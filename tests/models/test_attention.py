import pickle

import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from vitbench_models import UnsupportedError
from vitbench_models.attention import (
    ALiBi,
    Attention,
    DotProduct,
    Extent,
    Grid,
    Linear,
    RandomFeatures,
    RelativeBias2D,
    Rotary,
    Softmax,
    T5Bias,
    Windows,
    attend,
    backends,
    masks,
    sinusoid_table,
)

pytestmark = pytest.mark.filterwarnings("ignore:flex_attention called without")
TWO_ONE = torch.tensor([2, 1])


def picture(mask, sample=0):
    rows = mask.dense(3, 4, batch=2)[sample, 0]
    return " ".join("".join(".#"[int(cell)] for cell in row) for row in rows)


@pytest.mark.parametrize(
    ("mask", "expected"),
    [
        (masks.Everything(), "#### #### ####"),
        (masks.Causal(), "#... ##.. ###."),
        (masks.Local(1), "#... .#.. ..#."),
        (masks.Band(before=0, after=1), "##.. .##. ..##"),
        (masks.Band(before=1), "#### #### .###"),
        (masks.Length(TWO_ONE), "##.. ##.. ...."),
        (masks.Length(TWO_ONE, from_end=True), ".... ..## ..##"),
        (masks.Length(TWO_ONE) * 2 - 1, "###. ###. ###."),
        (masks.Pair(masks.Length(TWO_ONE), masks.Length(TWO_ONE + 1)), "###. ###. ...."),
        (masks.Pair(keys=masks.Tokens(torch.tensor([[1, 0, 1, 0]]))), "#.#. #.#. #.#."),
        (masks.Array(torch.eye(3, 4)), "#... .#.. ..#."),
        (~masks.Causal() | masks.Local(1), "#### .### ..##"),
        (None & masks.Causal() & masks.Local(2), "#... ##.. .##."),
        (masks.Where(lambda b, h, q, k: (q + k) % 2 == 0), "#.#. .#.# #.#."),
    ],
)
def test_masks(mask, expected):
    assert picture(mask) == expected


def test_masks_per_sample():
    assert picture(masks.Length(TWO_ONE), sample=1) == "#... .... ...."
    assert masks.Length(TWO_ONE).lengths(4).tolist() == [2, 1]
    kept = masks.Repeated(masks.Length(TWO_ONE), 2).dense(3, 3, batch=4).sum((1, 2, 3))
    assert kept.tolist() == [4, 4, 1, 1]
    assert masks.random(0.25, 100, 100).dense(100, 100).float().mean() == pytest.approx(0.75, 0.03)
    with pytest.raises(ValueError, match=r"\(5, 5\) does not fit"):
        masks.Array(torch.ones(5, 5)).dense(3, 4)


@st.composite
def problems(draw):
    torch.manual_seed(draw(st.integers(0, 999)))
    batch, kv_heads, repeats = (draw(st.integers(1, most)) for most in (3, 2, 2))
    heads, queries, keys = kv_heads * repeats, draw(st.integers(1, 9)), draw(st.integers(1, 9))
    leaves = st.sampled_from(
        [
            masks.Causal(),
            masks.Local(2),
            masks.Band(before=1, after=0),
            masks.random(0.7, queries, keys),
            masks.Array(torch.rand(batch, heads, queries, keys) > 0.5),
            masks.Length(torch.randint(0, 9, (batch,))),
            masks.Length(torch.randint(0, 9, (batch,)), from_end=True),
        ]
    )
    composed = st.recursive(
        leaves,
        lambda inner: (
            inner.map(lambda a: ~a)
            | st.builds(lambda a, b: a & b, inner, inner)
            | st.builds(lambda a, b: a | b, inner, inner)
        ),
        max_leaves=3,
    )
    t5 = T5Bias(heads, 8, 6)
    torch.nn.init.normal_(t5.table)
    score = Softmax(
        scale=draw(st.sampled_from([None, 0.7])),
        transform=draw(st.sampled_from([None, Rotary(4)])),
        bias=draw(st.sampled_from([None, t5, ALiBi(heads), t5 + ALiBi(heads)])),
        mask=draw(st.none() | composed),
    )
    shapes = [(heads, queries), (kv_heads, keys), (kv_heads, keys)]
    return score, [torch.randn(batch, *shape, 8, requires_grad=True) for shape in shapes]


@settings(max_examples=150)
@given(problems())
def test_sdpa_agrees_with_math_in_values_and_gradients(problem):
    score, qkv = problem
    results = []
    for backend in ("math", "sdpa"):
        out = attend(*qkv, score, backend=backend)
        results.append((out, torch.autograd.grad(out.square().sum(), [*qkv, *score.parameters()])))
    torch.testing.assert_close(*results, atol=1e-4, rtol=1e-4)


@settings(max_examples=15)
@given(problems())
def test_flex_agrees_with_math(problem):
    score, qkv = problem
    torch.compiler.reset()
    with torch.no_grad():
        qkv = [x.detach() for x in qkv]
        expected = attend(*qkv, score, backend="math")
        torch.testing.assert_close(attend(*qkv, score, backend="flex"), expected)


@pytest.mark.slow
def test_compiled_flex_agrees_with_math():
    score = Softmax(mask=masks.Local(20), bias=ALiBi(2))
    qkv = torch.randn(3, 1, 2, 256, 16).unbind()
    with torch.no_grad():
        fused = torch.compile(lambda *x: attend(*x, score, backend="flex"))(*qkv)
        torch.testing.assert_close(fused, attend(*qkv, score, backend="math"))


@pytest.mark.parametrize("backend", ["math", "sdpa", "flex"])
def test_a_wholly_blocked_row_gives_zeros(backend):
    score = Softmax(mask=masks.Length(torch.tensor([2])))
    out = attend(*torch.randn(3, 1, 2, 4, 8), score, backend=backend)
    assert out[:, :, :2].abs().min() > 0
    assert out[:, :, 2:].abs().max() == 0


def test_other_normalisers():
    q, k, v = torch.randn(3, 1, 1, 4, 9)
    raw = (q @ k.mT / 3).tril()
    for normalise, expected in [("none", raw), ("l2", raw / raw.norm(dim=-1, keepdim=True))]:
        score = DotProduct(mask=masks.Causal(), normalise=normalise)
        out, weights = attend(q, k, v, score, backend="math", return_scores=True)
        torch.testing.assert_close((out, weights), (expected @ v, expected))


class Sharpened(Softmax):
    def forward(self, q, k):
        return super().forward(q, k).square()


@pytest.mark.parametrize(
    ("arguments", "part"),
    [
        ({"score": DotProduct(normalise="l2")}, "sdpa backend cannot express the normaliser 'l2'"),
        ({"return_scores": True}, "returning the scores"),
        ({"score": Sharpened()}, "the score Sharpened"),
        ({"mixing": torch.nn.Identity()}, "the mixing Identity"),
        ({"score": Softmax(dropout=0.1), "backend": "flex"}, "dropout"),
        ({"backend": "flex"}, "gradients on the CPU"),
    ],
)
def test_a_backend_names_what_it_cannot_express(arguments, part):
    with pytest.raises(UnsupportedError, match=part):
        attend(*torch.randn(3, 1, 1, 4, 8, requires_grad=True), **arguments)


def test_self_and_cross_attention_match_torchs_layer():
    ours, theirs = Attention(16, 4), torch.nn.MultiheadAttention(16, 4, batch_first=True)
    theirs.in_proj_weight, theirs.in_proj_bias = ours.qkv.weight, ours.qkv.bias
    theirs.out_proj.load_state_dict(ours.proj.state_dict())
    x, context = torch.randn(2, 5, 16), torch.randn(2, 7, 16)
    torch.testing.assert_close(ours(x), theirs(x, x, x)[0])
    torch.testing.assert_close(ours(x, context), theirs(x, context, context)[0])
    assert Attention(16, 4, kv_heads=2)(x, context).shape == x.shape


@pytest.mark.parametrize(
    ("layout", "group"),
    [
        (Windows((2, 3)), lambda n: (n // 6 // 2) * 10 + n % 6 // 3),
        (Grid((2, 3)), lambda n: (n // 6 % 2) * 10 + n % 6 % 2),
        (Windows((2, 3), shift=1), lambda n: ((n // 6 + 1) // 2) * 10 + (n % 6 + 2) // 3),
    ],
)
@pytest.mark.parametrize("kv_heads", [1, 2])
def test_a_layout_equals_a_mask_on_the_whole_map(layout, group, kv_heads):
    grouped = Attention(8, 2, layout=layout, kv_heads=kv_heads)
    same_group = masks.Where(lambda b, h, q, k: group(q) == group(k))
    masked = Attention(8, 2, Softmax(mask=same_group), kv_heads=kv_heads)
    masked.load_state_dict(grouped.state_dict())
    x = torch.randn(3, 4, 6, 8)
    torch.testing.assert_close(grouped(x), masked(x))


def test_masks_and_biases_combine_with_shifted_windows():
    mask = masks.Length(torch.arange(8) % 4 + 1)
    layer = Attention(8, 2, Softmax(bias=RelativeBias2D(2, 2), mask=mask), layout=Windows(2, 1))
    x = torch.randn(2, 4, 4, 8)
    fused = layer(x)
    layer.backend = "math"
    torch.testing.assert_close(fused, layer(x))


def test_linear_mixing_equals_its_own_scores():
    q, k, v = torch.randn(3, 2, 1, 6, 8, dtype=torch.float64) * 0.3
    out, weights = attend(q, k, v, RandomFeatures(4, 8), Linear(), return_scores=True)
    torch.testing.assert_close(out, weights @ v)


def test_the_relative_bias_is_the_same_by_index_and_whole():
    bias, extent = RelativeBias2D((2, 3), 2), Extent(1, 2, 6, 6, torch.device("cpu"))
    assert torch.equal(bias.dense(extent), extent.evaluate(bias.forward))


@pytest.mark.parametrize("causal", [False, True])
def test_t5_buckets_match_transformers(causal):
    t5 = pytest.importorskip("transformers.models.t5.modeling_t5")
    offsets = torch.arange(-300, 300)
    expected = t5.T5Attention._relative_position_bucket(offsets, not causal, 32, 128)
    assert torch.equal(T5Bias(1, causal=causal).bucket(offsets), expected)


def test_alibi_slopes_and_gaps():
    assert ALiBi(6).slopes.tolist() == [2**-2, 2**-4, 2**-6, 2**-8, 2**-1, 2**-3]
    gapped = ALiBi(1, masks.Tokens(torch.tensor([[1, 0, 0, 1]])))
    assert gapped.dense(Extent(1, 1, 4, 4, torch.device("cpu")))[0, 0, 3, 0] == -(2**-8)


def test_rotary_scores_depend_only_on_the_offset():
    q, k = (Rotary()(torch.randn(8).expand(1, 1, 6, 8))[0, 0] for _ in range(2))
    scores = q @ k.T
    torch.testing.assert_close(scores[1:, 1:], scores[:-1, :-1])
    assert not torch.allclose(scores[0, 0], scores[0, 1])


def test_sinusoids():
    angles = torch.tensor([3.0, 0.03])
    expected = torch.stack([angles.sin(), angles.cos()], -1).flatten()
    torch.testing.assert_close(sinusoid_table(4, 4)[3], expected)
    torch.testing.assert_close(sinusoid_table(4, 4, normalised=True)[3], expected / 2**0.5)


def test_fused_shifted_windows_agree_with_math():
    torch.manual_seed(0)
    bias = RelativeBias2D(4, 3)
    layer = Attention(24, 3, Softmax(bias=bias), layout=Windows(4, shift=2))
    x = torch.randn(3, 8, 12, 24, requires_grad=True)
    results = {}
    for layer.backend in ("math", "sdpa"):
        out = layer(x)
        gradients = torch.autograd.grad(out.square().sum(), [x, bias.table])
        with torch.no_grad():
            results[layer.backend] = out, gradients, layer(x)
    torch.testing.assert_close(results["sdpa"], results["math"])


@pytest.mark.parametrize("layout", [Windows(2), Windows(2, shift=1), Windows(3), Grid(2)])
def test_an_empty_batch_keeps_its_shape(layout):
    assert Attention(8, 2, layout=layout)(torch.randn(0, 4, 4, 8)).shape == (0, 4, 4, 8)


@torch.no_grad()
def test_flex_keeps_the_blocks_of_a_dataless_mask_but_not_in_a_pickle(monkeypatch):
    built, build = [], backends.flex_blocks
    monkeypatch.setattr(backends, "flex_blocks", lambda *args: built.append(1) or build(*args))
    score, qkv = Softmax(mask=masks.Local(2)), torch.randn(3, 1, 2, 4, 8)
    first, second = (attend(*qkv, score, backend="flex") for _ in range(2))
    assert len(built) == 1
    copied = attend(*qkv, pickle.loads(pickle.dumps(score)), backend="flex")
    assert torch.equal(first, second) and torch.equal(first, copied)
    score.mask = masks.Local(1)
    torch.testing.assert_close(attend(*qkv, score, backend="flex"), qkv[2])
