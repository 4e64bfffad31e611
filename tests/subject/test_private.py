"""What we assume of each private name of torch."""

import re
import subprocess
import sys

import pytest
import torch
from helpers import ROOT
from torch import nn

from vitbench.subject.inside import private


def test_no_other_module_uses_a_private_name_of_torch():
    others_private = re.compile(r"(?<!self)(?<!os)\._(?!_|replace\b|asdict\b)[a-zA-Z]")
    found = [
        f"{file.name}: {line}"
        for file in (ROOT / "vitbench").rglob("*.py")
        for line in file.read_text().splitlines()
        if file.name != "private.py" and others_private.search(re.sub(r'"[^"]*"', "", line))
    ]
    assert found == []


class Log(private.OperatorMode):
    def __init__(self, note):
        super().__init__()
        self.note, self.seen = note, []

    def __torch_dispatch__(self, operator, types, args=(), kwargs=None):
        self.seen.append(self.note(operator))
        return operator(*args, **kwargs or {})


def test_a_mode_sees_operators_with_their_schemas():
    x = torch.ones(2, 2)
    with Log(private.schema) as log:
        (x @ x).relu_()
    assert [(s.name, s.is_mutable) for s in log.seen] == [
        ("aten::mm", False),
        ("aten::relu_", True),
    ]


def test_counting_does_not_load_the_compiler_and_compiling_does():
    program = (
        "import torch, vitbench; from vitbench.subject.inside.private import compiler_is_loaded as c\n"
        "vitbench.count(torch.nn.Flatten(), 4); print(c()); torch.compile(abs); print(c())"
    )
    assert subprocess.check_output([sys.executable, "-c", program], text=True) == "False\nTrue\n"


def test_a_backward_node_has_the_number_that_its_forward_operator_saw():
    x = torch.ones(2, requires_grad=True)
    with Log(lambda _: private.latest_node_number()) as forward:
        y = x.exp()
    with Log(lambda _: private.running_backward_node()) as backward:
        y.backward(x.detach())
    assert (y.grad_fn, forward.seen[0]) in backward.seen
    assert private.running_backward_node() is None


@pytest.mark.parametrize("device", ["cpu", "meta"])
def test_views_share_a_storage_id_and_copies_do_not(device):
    x = torch.ones(4, device=device)
    copy = x.clone()
    assert private.storage_id(x[1:]) == private.storage_id(x) != private.storage_id(copy)


def test_registered_tensors_and_their_conversion():
    norm = nn.BatchNorm1d(2)
    parameters, buffers = private.registered(norm)
    assert parameters == dict(norm.named_parameters()) and buffers == dict(norm.named_buffers())
    private.convert_tensors(norm, lambda tensor: tensor.double())
    assert {tensor.dtype for tensor in norm.state_dict().values()} == {torch.float64}


def test_onednn_is_off_inside_and_back_after():
    with private.without_onednn():
        assert not torch.backends.mkldnn.enabled
    assert torch.backends.mkldnn.enabled


def test_fake_tensors_have_sizes_and_no_data():
    with private.FakeTensorMode():
        assert torch.empty(2**50).untyped_storage().nbytes() == 2**52


def test_trees_keep_their_form_and_cond_is_of_higher_order():
    assert private.tree_map_only(int, str, ([1], {"a": 2.0})) == (["1"], {"a": 2.0})
    assert isinstance(torch.ops.higher_order.cond, private.HigherOrderOperator)


def test_the_profiler_gives_each_allocation_and_release():
    with torch.autograd.profiler.profile(profile_memory=True, use_kineto=True) as profile:
        torch.empty(1024)
    events = private.profiler_events(profile)
    assert [e.nbytes() for e in events if e.name() == "[memory]"] == [4096, -4096]


@pytest.mark.gpu
def test_clearing_cublas_frees_memory():
    x = torch.ones(64, 64, device="cuda")
    (x @ x).sum().item()
    before = torch.cuda.memory_allocated()
    private.clear_cublas_workspaces()
    assert torch.cuda.memory_allocated() < before


@pytest.mark.filterwarnings("ignore")
def test_sparse_frozen_and_compiled_forms_are_recognised():
    sparse = torch.sparse_coo_tensor([[0, 0]], [1.0, 2.0], (4,))
    assert [part.tolist() for part in private.coordinates(sparse)] == [[[0, 0]], [1, 2]]
    layer = nn.Linear(2, 2).eval()
    script = torch.jit.script(layer)
    assert private.is_frozen(torch.jit.freeze(script)) and not private.is_frozen(script)
    assert private.uncompiled(torch.compile(layer)) is layer and private.uncompiled(layer) is None


def test_operators_can_run_for_real_inside_a_fake_mode():
    with private.FakeTensorMode():
        assert private.is_fake(torch.ones(2))
        with private.without_operator_modes():
            assert torch.ones(2).sum().item() == 2
