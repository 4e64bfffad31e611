"""One entry of `models` becomes several: `over`, and wildcards."""

import fnmatch
import itertools
import math
from collections.abc import Callable, Iterator

from vitbench.schema import names
from vitbench.schema.errors import did_you_mean
from vitbench.schema.spellings import MOST_CASES
from vitbench.suite.keys import Suite
from vitbench.suite.values import Model, blamed_on

#: From a library's prefix to its models' names. None while torch cannot be imported.
Catalogue = Callable[[str], list[str]] | None


def _matches(model: Model, catalogue: Catalogue) -> Iterator[Model]:
    scheme, pattern = names.split(model.name)
    if not names.is_wildcard(model.name) or (
        scheme not in ("builtin", "attention") and not catalogue
    ):
        yield model
        return
    own = {"builtin": names.builtins(), "attention": list(names.ATTENTION_MASKS)}
    known = own[scheme] if scheme in own or not catalogue else catalogue(scheme)
    if not (found := fnmatch.filter(known, pattern)):
        raise ValueError(f"no model matches {model.name}.{did_you_mean(pattern, known)}")
    for name in found:
        label = model.label and f"{model.label} {name}"
        yield model.model_copy(
            update={"name": model.name.removesuffix(pattern) + name, "label": label}
        )


def _combinations(model: Model) -> Iterator[Model]:
    if both := model.over.keys() & model.args.keys():
        raise ValueError(f"{both.pop()} is in both `args` and `over`.")
    if math.prod(map(len, model.over.values())) > MOST_CASES:
        raise ValueError(f"`over` makes more than {MOST_CASES:,} models.")
    for values in itertools.product(*model.over.values()):
        chosen = dict(zip(model.over, values, strict=True))
        words = ", ".join(f"{key}={value}" for key, value in chosen.items())
        label = model.label and (f"{model.label} ({words})" if chosen else model.label)
        yield model.model_copy(update={"args": model.args | chosen, "over": {}, "label": label})


def expanded(suite: Suite, catalogue: Catalogue = None) -> Suite:
    """A model that is both named and matched appears once."""
    models: dict[str, Model] = {}
    for index, entry in enumerate(suite.models):
        with blamed_on("models", index):
            for model in itertools.chain.from_iterable(
                map(_combinations, _matches(entry, catalogue))
            ):
                if models.setdefault(model.title, model) != model:
                    raise ValueError(f"two models are called {model.title!r}. Give one a label.")
                if len(models) > MOST_CASES:
                    raise ValueError(f"this makes more than {MOST_CASES:,} models.")
    return suite.model_copy(update={"models": tuple(models.values())})
