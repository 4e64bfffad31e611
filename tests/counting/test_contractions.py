"""Work is seen however it is written, and gates and norms stay free."""

import handwritten
import pytest
import torch
from handwritten import ALL_PAIRS, COUNTED, EMBEDDING, FREE, MARKED, Net
from torch import nn
from torch.utils.flop_counter import register_flop_formula

import vitbench
from vitbench.counting.tracing import Trace


@pytest.mark.parametrize("form", COUNTED)
def test_a_product_that_is_summed_is_counted(form):
    mix, macs = COUNTED[form]
    counts = vitbench.count(Net(mix), 16)
    assert (counts.macs - EMBEDDING, counts.every_mark) == (macs, ())


@pytest.mark.parametrize("form", MARKED)
def test_other_work_on_all_pairs_is_marked(form):
    counts = vitbench.count(Net(MARKED[form]), 16)
    assert counts.macs == EMBEDDING
    assert any(mark.touches("macs") for mark in counts.every_mark)


def test_a_recurrence_whose_state_is_not_counted_is_marked():
    assert vitbench.count(Net(handwritten.recurrent), 16).uncounted


@pytest.mark.parametrize("form", FREE)
def test_gates_and_norms_are_free_and_unmarked(form):
    counts = vitbench.count(Net(FREE[form]), 16)
    assert (counts.macs, counts.every_mark) == (EMBEDDING, ())


def test_a_real_batch_does_what_one_image_was_counted_to():
    for mix, macs in [*COUNTED.values(), *((mix, 0) for mix in FREE.values())]:
        model, images = Net(mix), torch.randn(3, 3, 16, 16)
        with torch.no_grad(), (trace := Trace(model)).watching([images]):
            model(images)
        assert sum(work.macs for work in trace.work) == 3 * (EMBEDDING + macs)


@pytest.mark.parametrize("mode", ["inference", "train"])
def test_attention_by_hand_counts_as_it_does_with_matrix_products(mode):
    by_hand = vitbench.count(Net(handwritten.broadcast), 16, mode)
    usual = vitbench.count(Net(lambda t: (t @ t.mT).softmax(-1) @ t), 16, mode)
    assert (by_hand.by_kind, by_hand.activations) == (usual.by_kind, usual.activations)
    assert by_hand.by_kind["attention_scores"] == ALL_PAIRS * (3 if mode == "train" else 1)


@torch.library.custom_op("vitbench_tests::mix", mutates_args=())
def _mix(x: torch.Tensor, *, taps: int) -> torch.Tensor:
    return x.flip(-1)


_mix.register_fake(lambda x, *, taps: torch.empty_like(x))


@register_flop_formula(torch.ops.vitbench_tests.mix)
def _mix_flops(shape, *, taps, out_shape):
    return 2 * taps * out_shape.numel()


def test_an_operator_is_counted_by_the_formula_registered_with_torch():
    counts = vitbench.count(Net(lambda t: _mix(t, taps=7)), 16)
    assert (counts.macs - EMBEDDING, counts.every_mark) == (7 * 16 * 8, ())


class Launched(nn.Module):
    def forward(self, x):
        out = torch.empty_like(x)
        self.pointers = x.data_ptr(), out.data_ptr()
        return out


class Declared(Launched):
    def vitbench_macs(self, x):
        return 9 * x.numel()


def test_a_kernel_outside_torch_is_marked_until_its_module_gives_a_formula():
    assert "launched outside torch" in vitbench.count(Launched(), 16).uncounted[0]
    counts = vitbench.count(Declared(), 16)
    assert (counts.macs, counts.every_mark) == (9 * 3 * 16 * 16, ())
