"""The axes that change a model from outside."""

from dataclasses import replace

from vitbench.schema.case import Case
from vitbench.sources.subject import Subject
from vitbench_models import UnsupportedError
from vitbench_models.fuse import fuse


def fused(subject: Subject, case: Case) -> Subject:
    if case.mode == "train":
        raise UnsupportedError("`fuse` is for inference: training needs the norms that it folds.")
    subject.model.cpu().eval()
    model, done = fuse(subject.model, *subject.inputs(1, "cpu"))
    return replace(
        subject, model=model, built=subject.built | {"fuse": ", ".join(done) or "nothing to fuse"}
    )
