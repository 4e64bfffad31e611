import copy

import pytest
import torch
from helpers import suite_of
from torch import nn
from torch.nn import functional
from torch.nn.utils import parametrizations
from torch.testing import assert_close
from torch.utils.flop_counter import FlopCounterMode

from vitbench.subject.source import Source
from vitbench_models import UnsupportedError, create
from vitbench_models.fuse import fuse

ONE_FOLDED = ["folded 1 batch norm into convolutions"]


@pytest.fixture(autouse=True)
def seeded_inference():
    torch.manual_seed(0)
    with torch.no_grad():
        yield


def randomised(model):
    """Fresh norms do next to nothing, so a wrong fold of one would go unseen."""
    for norm in model.modules():
        if getattr(norm, "running_var", None) is not None:
            norm.running_var.uniform_(1, 2)
            norm.running_mean.normal_(std=0.2)
            if norm.weight is not None:
                norm.weight.uniform_(0.5, 1)
                norm.bias.normal_(std=0.2)
    return model.eval()


def fused_and_checked(model, *shape):
    """Also checks the outputs on a second input, and that the original is left as it was."""
    state = copy.deepcopy(randomised(model).state_dict())
    fused, done = fuse(model, (torch.randn(shape),))
    x = torch.randn(shape)
    expected = model(x)
    scale = max(1, float(expected.abs().max())) if torch.is_tensor(expected) else 1
    assert_close(fused(x), expected, atol=2e-5 * scale, rtol=0)
    assert_close(model.state_dict(), state)
    assert not any(part.training for part in fused.modules())
    return fused, done


class Net(nn.Module):
    def __init__(self, function=lambda m, x: m.norm(m.conv(x)), **parts):
        super().__init__()
        self.function = function
        for name, part in ({"conv": nn.Conv2d(4, 4, 1), "norm": nn.BatchNorm2d(4)} | parts).items():
            self.add_module(name, part)

    def forward(self, x):
        return self.function(self, x)


class Padded(nn.Conv2d):
    def forward(self, x):
        return super().forward(functional.pad(x, (0, 1, 0, 1)))


class Standardised(nn.Conv2d):
    def forward(self, x):
        return functional.conv2d(x, self.weight / self.weight.std(), self.bias)


class NeverBiased(nn.Conv2d):
    def forward(self, x):
        return functional.conv2d(x, self.weight, None)


class Squared(nn.BatchNorm2d):
    def forward(self, x):
        return super().forward(x).square()


def stashes(m, x):
    m.features = m.conv(x)
    return m.norm(m.features)


def tied():
    net = Net(lambda m, x: m.norm(m.conv(x)) + m.other(x), other=nn.Conv2d(4, 4, 1))
    net.other.weight = net.conv.weight
    return net


def hooked(name):
    net = Net()
    net.get_submodule(name).register_forward_hook(lambda *_: None)
    return net


def under_two_names():
    net = Net(lambda m, x: m.alias(m.conv(x)))
    net.alias = net.norm
    return net


SAFE = {
    "no bias": lambda: Net(conv=nn.Conv2d(4, 4, 3, groups=2, bias=False)),
    "not affine": lambda: Net(norm=nn.BatchNorm2d(4, affine=False)),
    "transposed": lambda: Net(conv=nn.ConvTranspose2d(4, 6, 2), norm=nn.BatchNorm2d(6)),
    "a subclass that pads": lambda: Net(conv=Padded(4, 4, 2, bias=False)),
    "the pair twice": lambda: Net(lambda m, x: m.norm(m.conv(m.norm(m.conv(x))))),
    "only the shape read": lambda: Net(lambda m, x: m.norm(y := m.conv(x)) / y.shape[1]),
    "two names": under_two_names,
}
UNSAFE = {
    "a skip": lambda: Net(lambda m, x: m.norm(y := m.conv(x)) + y),
    "in a list": lambda: Net(lambda m, x: torch.cat([y := m.conv(x), m.norm(y)])),
    "returned": lambda: Net(lambda m, x: {"raw": (y := m.conv(x)), "out": m.norm(y)}),
    "stashed": lambda: Net(stashes),
    "edited in place": lambda: Net(lambda m, x: m.norm(m.conv(x).relu_())),
    "shared convolution": lambda: Net(lambda m, x: m.norm(m.conv(x)) + m.conv(-x)),
    "shared norm": lambda: Net(lambda m, x: m.norm(m.conv(x)) + m.norm(x)),
    "two norms": lambda: Net(lambda m, x: m.norm(y := m.conv(x)) + m.b(y), b=nn.BatchNorm2d(4)),
    "tied weights": tied,
    "weight read": lambda: Net(lambda m, x: m.norm(m.conv(x)) * m.conv.weight.sum()),
    "statistics read": lambda: Net(lambda m, x: m.norm(m.conv(x)) * m.norm.running_var.sum()),
    "no statistics": lambda: Net(norm=nn.BatchNorm2d(4, track_running_stats=False)),
    "hooked convolution": lambda: hooked("conv"),
    "hooked norm": lambda: hooked("norm"),
    "parametrized": lambda: Net(conv=parametrizations.weight_norm(nn.Conv2d(4, 4, 1))),
    "own weight logic": lambda: Net(conv=Standardised(4, 4, 1)),
    "ignores its bias": lambda: Net(conv=NeverBiased(4, 4, 1, bias=False)),
    "own norm logic": lambda: Net(norm=Squared(4)),
    "grouped and transposed": lambda: Net(conv=nn.ConvTranspose2d(4, 4, 2, groups=2)),
    "linear on another axis": lambda: Net(conv=nn.Linear(4, 4)),
}


@pytest.mark.parametrize("case", SAFE)
def test_folds_a_norm_that_alone_reads_a_convolution(case):
    fused, done = fused_and_checked(SAFE[case](), 2, 4, 4, 4)
    assert done == ONE_FOLDED
    assert not any(isinstance(part, nn.BatchNorm2d) for part in fused.modules())


@pytest.mark.parametrize("case", UNSAFE)
def test_leaves_a_norm_that_is_not_safe_to_fold(case):
    model = UNSAFE[case]()
    assert fused_and_checked(model, 2, 4, 4, 4) == (model, [])


def test_folds_into_a_linear_layer_and_adds_no_other_bias():
    model = nn.Sequential(nn.Linear(4, 6), nn.BatchNorm1d(6), nn.Linear(6, 2, bias=False))
    fused, done = fused_and_checked(model, 3, 4)
    assert (done, fused[2].bias) == (["folded 1 batch norm into linear layers"], None)


def test_takes_keywords_and_leaves_the_inputs_alone():
    x = torch.ones(1, 4, 2, 2, dtype=torch.bfloat16)
    model = randomised(Net(lambda m, x: m.norm(m.conv(x.mul_(2))))).bfloat16()
    assert fuse(model, (), {"x": x})[1] == ONE_FOLDED
    assert x.max() == 1


def test_refuses_a_model_in_training():
    with pytest.raises(ValueError, match=r"model\.eval\(\)"):
        fuse(Net(), (torch.randn(2, 4, 4, 4),))


def test_a_wrong_reparameterisation_is_refused_with_its_size():
    class Forgetful(Net):
        def switch_to_deploy(self):
            self.norm = nn.Identity()

    with pytest.raises(UnsupportedError, match=r"changed an output by \d"):
        fuse(randomised(Forgetful()), (torch.randn(2, 4, 4, 4),))


def test_a_method_that_only_shares_the_name_is_not_called():
    class Merging(Net):
        def fuse(self, left, right):
            return left + right

    assert fused_and_checked(Merging(), 2, 4, 4, 4)[1] == ONE_FOLDED


@pytest.mark.parametrize(
    ("name", "done"),
    [("maxvit_tiny", ["folded 23 batch norms into convolutions"]), ("convmixer_1024_20", [])],
)
def test_our_families(name, done):
    assert fused_and_checked(create(name, 32), 1, 3, 32, 32)[1] == done


@pytest.mark.parametrize(
    ("name", "start"),
    [
        ("resnet18", "folded 20 batch norms"),
        ("tf_efficientnet_lite0", "folded 49 batch norms"),
        ("repvgg_a0", "re-parameterised 22 blocks"),
        ("fastvit_t8", "re-parameterised"),
        ("repvit_m0_9", "re-parameterised"),
        ("levit_128s", "re-parameterised"),
    ],
)
def test_timms_models(name, start):
    model = pytest.importorskip("timm").create_model(name)
    side = 224 if "levit" in name else 64
    assert fused_and_checked(model, 1, 3, side, side)[1][0].startswith(start)


def test_mobileone_costs_what_its_deployed_form_does():
    model = pytest.importorskip("timm").create_model("mobileone_s0")
    gmacs = []
    for form in (model, fused_and_checked(model, 1, 3, 64, 64)[0]):
        with FlopCounterMode(display=False) as counter:
            form.to("meta")(torch.empty(1, 3, 480, 640, device="meta"))
        gmacs.append(round(counter.get_total_flops() / 2e9, 2))
    assert gmacs == [6.44, 1.68]


def test_torchvisions_frozen_norm():
    frozen = pytest.importorskip("torchvision.ops").FrozenBatchNorm2d(4)
    assert fused_and_checked(Net(norm=frozen), 2, 4, 4, 4)[1] == ONE_FOLDED


class _TwoKernels(nn.Module):
    def __init__(self):
        super().__init__()
        self.large, self.small = nn.Conv2d(3, 8, 3, padding=1), nn.Conv2d(3, 8, 1)

    def forward(self, x):
        return self.large(x) + self.small(x) if hasattr(self, "small") else self.large(x)


class _WithItsOwnMethod(_TwoKernels):
    def convert_to_deploy(self):
        self.large.weight.data[..., 1:2, 1:2] += self.small.weight.data
        self.large.bias.data += self.small.bias.data
        del self.small


@pytest.mark.parametrize(("block", "left"), [(_WithItsOwnMethod, 0), (_TwoKernels, 1)])
def test_branches_are_merged_by_a_method_of_any_usual_name_or_said_to_be_left(block, left):
    case = suite_of(models="deit_tiny", resolutions=8, fuse=True).plan.cases[0]
    subject = Source(case, given=nn.Sequential(block(), nn.ReLU())).build()
    assert hasattr(subject.model[0], "small") == bool(left)
    assert sum("parallel branches" in note for note in subject.notes) == left
