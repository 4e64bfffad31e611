"""Whether a cost depends on the data must not depend on where tensors happen to be allocated."""

import torch
from handwritten import Net

import vitbench


def test_a_length_that_values_decided_steers_what_is_built_from_it():
    def padded_to_the_kept(t):
        kept = t[t.sum(-1) > 0]
        return torch.zeros(len(kept), 8) @ t.mT

    assert [mark.kind for mark in vitbench.count(Net(padded_to_the_kept), 16).marks] == [
        "data_dependent"
    ]


def test_a_literal_is_not_taken_for_a_freed_tensor_of_the_input():
    def with_literals(t):
        for _ in range(50):
            t = t.exp().log()
            t = t * int(torch.tensor(1))
        return t @ t.mT

    assert vitbench.count(Net(with_literals), 16).marks == ()
