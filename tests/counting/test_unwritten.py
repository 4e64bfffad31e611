"""Work that calls no operator is marked, and what only looks like it is not."""

import pytest
import torch
from torch import nn

import vitbench


class Block(nn.Module):
    def __init__(self, work):
        super().__init__()
        self.work, self.weight = work, nn.Parameter(torch.ones(4, 4))

    def forward(self, x):
        return self.work(x, self.weight)


def uncounted(work, last=False):
    layers = [nn.Conv2d(3, 4, 1), Block(work), *([] if last else [nn.Conv2d(4, 4, 1)])]
    return vitbench.count(nn.Sequential(*layers), 8).uncounted


@pytest.mark.parametrize("last", [False, True])
@pytest.mark.parametrize(
    "extension",
    [
        lambda x, weight: torch.empty_like(x),
        lambda x, weight: x.new_empty(x.shape).view(x.shape) + weight.sum(),
        lambda x, weight: torch.zeros_like(x) + 1,
    ],
)
def test_a_tensor_that_no_operator_wrote_or_a_weight_that_none_read_is_marked(extension, last):
    assert uncounted(extension, last) == ("a kernel that is launched outside torch",)


def filled_in_parts(x, weight):
    out = torch.empty_like(x)
    out[:, :2], out[:, 2:] = x[:, 2:], x[:, :2]
    return out


def routed(x, weight):
    chosen = x.argmax(1).flatten()
    ends = (chosen[None] <= torch.arange(4, device=x.device)[:, None]).sum(1)
    return x * ends[:, None, None]


@pytest.mark.parametrize(
    "work",
    [
        lambda x, weight: filled_in_parts(x, weight) + weight.sum(),
        lambda x, weight: x * torch.empty_like(x).bernoulli_() + weight.sum(),
        lambda x, weight: torch.add(x, weight.sum(), out=torch.empty_like(x)),
        lambda x, weight: x,
        lambda x, weight: torch.zeros_like(x).add_(x),
        routed,
    ],
)
def test_filling_by_operators_an_idle_weight_and_counting_tokens_for_experts_are_not(work):
    assert uncounted(work) == ()
