import pytest
import torch
from families import SMALL, WITH_ATTENTION
from torch import nn

import vitbench
from vitbench_models import UnsupportedError, create, swap_attention
from vitbench_models.attention import Attention, FeatureMap, Linear, Windows, attend


class OnTheGrid(nn.Module):
    def __init__(self, site):
        super().__init__()
        self.site, self.conv = (
            site,
            nn.Conv2d(site.width, site.width, 3, padding=1, groups=site.heads),
        )

    def forward(self, x):
        prefix, patches = x[:, : self.site.prefix], x[:, self.site.prefix :]
        mixed = self.conv(patches.mT.unflatten(2, self.site.grid)).flatten(2).mT
        return torch.cat([prefix, mixed], 1)


@pytest.mark.parametrize("name", WITH_ATTENTION)
def test_one_block_fits_every_family_that_attends(name):
    model = swap_attention(create(name, (64, 96), **SMALL[name]), OnTheGrid).eval()
    assert model(torch.randn(2, 3, 64, 96)).shape == (2, 1000)
    left = [path for path, part in model.named_modules() if isinstance(part, Attention)]
    assert all(path.startswith("tokens_to_token") for path in left)


def test_a_site_knows_its_place_and_may_be_left_alone():
    sites = []
    model = swap_attention(create("swin_tiny", (100, 224), **SMALL["swin_tiny"]), sites.append)
    assert [(s.width, s.heads, s.grid) for s in sites[::2]] == [
        (24, 3, (25, 56)), (48, 6, (13, 28)), (96, 12, (7, 14)), (192, 24, (4, 7))
    ]  # fmt: skip
    assert sum(isinstance(part, Attention) for part in model.modules()) == 8


def test_windows_go_where_there_is_a_map():
    def windowed(site):
        return Attention(site.width, site.heads, layout=Windows(2))

    model = swap_attention(create("maxvit_tiny", 64, **SMALL["maxvit_tiny"]), windowed)
    assert vitbench.count(model, 64).built["window"] == "2x2"
    with pytest.raises(UnsupportedError, match="only Swin and MaxViT"):
        swap_attention(create("deit_tiny", 64, depth=1), windowed)


def test_mistakes_are_named():
    with pytest.raises(UnsupportedError, match="no attention to swap"):
        swap_attention(create("mixer_s16", 32, depth=1), OnTheGrid)
    model = swap_attention(create("deit_tiny", 32, depth=1), lambda site: nn.Linear(site.width, 1))
    with pytest.raises(ValueError, match=r"Linear must return .* \(1, 5, 192\)"):
        model(torch.randn(1, 3, 32, 32))


@pytest.mark.parametrize("function", ["relu", "elu", nn.Softplus()])
def test_linear_mixing_equals_the_quadratic_form_for_any_feature_map(function):
    q, k, v = torch.randn(3, 2, 3, 40, 16, generator=torch.Generator().manual_seed(0))
    score = FeatureMap(function)
    torch.testing.assert_close(
        attend(q, k, v, score, Linear()), attend(q, k, v, score, backend="math")
    )
