"""Our own families, with timm's published weights if they are asked for."""

from functools import partial

from torch import nn

from vitbench.schema import names
from vitbench.schema.case import Case
from vitbench.schema.errors import InputError
from vitbench.store import shipped
from vitbench.subject import preprocessing
from vitbench.subject.built import Built
from vitbench.subject.sources import libraries
from vitbench_models import UnsupportedError


def _load_published(model: nn.Module, name: str, case: Case) -> str:
    import vitbench_models

    if (weights := shipped.timm_weights(name)) is None:
        raise InputError(
            f"timm publishes no ImageNet-1k weights that fit {name}. Give a file as `weights`."
        )
    libraries.named("timm")
    from vitbench.subject.sources.libraries.timm import state_of

    try:
        vitbench_models.load_weights(model, state_of(weights.removeprefix("timm:")))
    except ValueError as error:
        cause = " ".join(str(error).splitlines()[1:])[:300]
        if case.args or case.size == names.native_size(name):
            raise InputError(f"{weights} does not fit {name} with {case.args}. {cause}") from None
        raise UnsupportedError(
            f"{weights} cannot be resized for {case.size_text}. {cause}"
        ) from None
    return weights


def build(name: str, case: Case) -> Built:
    # Imported late, since a check takes our models from another commit.
    import vitbench_models

    model = vitbench_models.create(name, case.size, case.attention or "sdpa", **case.args)
    weights = _load_published(model, name, case) if case.weights == "pretrained" else None
    how = partial(preprocessing.of_a_builtin, name, "timm" if weights else None)
    return Built(model, None, names.native_size(name), how, weights=weights)
