"""The axes that change a model from outside."""

from dataclasses import replace

from vitbench.schema.case import Case
from vitbench.sources.subject import Subject
from vitbench.torch_access import holdings
from vitbench_models import UnsupportedError
from vitbench_models.fuse import fuse


def fused(subject: Subject, case: Case) -> Subject:
    if case.mode == "train":
        raise UnsupportedError("`fuse` is for inference: training needs the norms that it folds.")
    holdings.set_mode(subject.model.cpu(), training=False)
    subject.materialise()
    model, done = fuse(subject.model, *subject.inputs(1, "cpu"))
    return replace(
        subject, model=model, built=subject.built | {"fuse": ", ".join(done) or "nothing to fuse"}
    )
