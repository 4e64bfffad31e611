"""A subject's classifier gives way to a dense head."""

from dataclasses import replace
from typing import Any

from vitbench.schema.case import Case
from vitbench.subject.sources import libraries
from vitbench.subject.subject import Subject
from vitbench_models import UnsupportedError


def attached(subject: Subject, case: Case) -> Subject:
    # Imported late, since a check takes our models from another commit.
    from vitbench_models import heads

    assert case.head
    image, *others = subject.sample.tensors()
    if others or image.ndim != 4:
        raise UnsupportedError(f"A head is for a model of one image, not of {subject.describe()}.")
    network: Any = subject.model
    if not hasattr(network, "feature_maps") and (library := libraries.of_model(network)):
        like = next(network.parameters())
        network = library.with_feature_maps(network, like.new_zeros(image.shape))
    segmenter: Any = heads.attach(
        network,
        case.head.name,
        image.shape[2:],
        in_channels=image.shape[1],
        **case.head.model_dump(exclude={"name"}),
    )
    for key in ("vitbench_attention", "vitbench_note"):
        setattr(segmenter, key, getattr(subject.model, key, None))
    sample = subject.sample._replace(args=(image,), kwargs={})
    return replace(subject, model=segmenter, sample=sample, native_size=None, classes=(), notes=())
