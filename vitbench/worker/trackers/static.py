"""The figures that need no device."""

from collections.abc import Iterator
from typing import Any

import torch

from vitbench.counting import counts, fvcore_count, prediction
from vitbench.schema.costs import module_matches
from vitbench.schema.names import is_onnx
from vitbench.schema.record import Measured
from vitbench.subject.inside.tensors import tensors_in
from vitbench.worker.trackers import Tracked


def fvcore(session: Tracked) -> Iterator[Measured]:
    if session.source.case.mode == "train":
        yield Measured(missing={"fvcore": "fvcore counts inference only."})
    elif is_onnx(session.source.case.model):
        yield Measured(missing={"fvcore": "fvcore counts torch models only."})
    else:
        yield Measured(fvcore=fvcore_count.count(session.source))


def predicted_memory(session: Tracked) -> Iterator[Measured]:
    memory, session.peak_parts = prediction.explained(session.source, session.batch)
    yield Measured(predicted_memory=memory)


def shapes(session: Tracked) -> Iterator[Measured]:
    """Yield output shapes as a real forward pass shows them, not as shape rules predict."""
    by_module = {}

    def keep(name: str, out: Any) -> None:
        by_module[name] = tuple(next(tensors_in(out)).shape)

    with counts.disposable(session.source, "cpu") as subject, torch.no_grad():
        for name, module in subject.model.eval().named_modules():
            if any(module_matches(pattern, name) for pattern in session.source.case.modules):
                module.register_forward_hook(lambda _, args, out, name=name: keep(name, out))
        subject.inputs(1, "cpu").feed(subject.model)
    yield Measured(shapes=by_module)
