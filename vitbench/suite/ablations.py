"""One entry of `models` becomes several: `over`, and wildcards."""

import fnmatch
import itertools
import math
from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from typing import Any

from vitbench.schema import names
from vitbench.schema.errors import did_you_mean
from vitbench.schema.sections import blamed_on
from vitbench.schema.spellings import MOST_CASES
from vitbench.suite.claim_keys import AnyClaim
from vitbench.suite.keys import Suite
from vitbench.suite.model_keys import Model

#: From a library's prefix to its models' names. None while torch cannot be imported.
Catalogue = Callable[[str], list[str]] | None


def _matches(model: Model, catalogue: Catalogue) -> Iterator[Model]:
    scheme, pattern = names.split(model.name)
    if not names.is_wildcard(model.name) or (
        scheme not in ("builtin", "attention") and not catalogue
    ):
        yield model
        return
    by_kind = {"builtin": names.builtins(), "attention": list(names.ATTENTION_MASKS)}
    known = by_kind[scheme] if scheme in by_kind or not catalogue else catalogue(scheme)
    if not (matches := fnmatch.filter(known, pattern)):
        raise ValueError(f"no model matches {model.name}.{did_you_mean(pattern, known)}")
    for name in matches:
        label = model.label and f"{model.label} {name}"
        yield model.model_copy(
            update={"name": model.name.removesuffix(pattern) + name, "label": label}
        )


def combinations(model: Model) -> Iterator[Model]:
    if both := model.over.keys() & model.args.keys():
        raise ValueError(f"{both.pop()} is in both `args` and `over`.")
    if math.prod(map(len, model.over.values())) > MOST_CASES:
        raise ValueError(f"`over` makes more than {MOST_CASES:,} models.")
    for values in itertools.product(*model.over.values()):
        chosen = dict(zip(model.over, values, strict=True))
        words = ", ".join(f"{key}={value}" for key, value in chosen.items())
        label = model.label and (f"{model.label} ({words})" if chosen else model.label)
        yield model.model_copy(update={"args": model.args | chosen, "over": {}, "label": label})


def _with_own_scores(entry: Model, models: list[Model]) -> Iterator[Model]:
    """Give each model its own scores, so that one accuracy is never handed to several."""
    if entry.scores and names.is_wildcard(entry.name):
        raise ValueError("a wildcard takes no `scores`. Name each model, or use a scores.csv.")
    for name, values in (entry.scores or {}).items():
        if len(values) != len(models):
            raise ValueError(
                f"{name} needs one number for each model of this entry: {len(models)}, not "
                f"{len(values)}. Write decimals with a point, and null where there is none."
            )
    for index, model in enumerate(models):
        scores = entry.scores and {name: (values[index],) for name, values in entry.scores.items()}
        yield model.model_copy(update={"scores": scores})


def _one_of(known: Model, again: Model) -> Model:
    """Merge two entries.

    The one that names a model may give it scores, and a wildcard that matches it a group.
    """
    said = {
        key: getattr(known, key) or getattr(again, key) for key in ("scores", "scored_at", "group")
    }
    scores_differ = again.scores and again.scores != said["scores"]
    if scores_differ or known.model_copy(update=said) != again.model_copy(update=said):
        raise ValueError(f"two models are called {known.title!r}. Give one a label.")
    return known.model_copy(update=said)


def _on_whole_sweeps(claim: AnyClaim, swept: Mapping[str, Model]) -> AnyClaim:
    """Make a claim that names an entry with `over` about each of its models."""

    def entry(reference: Any) -> Any:
        if isinstance(reference, tuple):
            return tuple(map(entry, reference))
        return swept.get(reference, reference) if isinstance(reference, str) else reference

    keys = claim.model_fields_set & {"model", "than", "order"}
    return claim.model_copy(update={key: entry(getattr(claim, key)) for key in keys})


def expanded(suite: Suite, catalogue: Catalogue = None) -> Suite:
    """Expand wildcards and `over`. A model that is both named and matched appears once."""
    models: dict[str, Model] = {}
    for index, entry in enumerate(suite.models):
        with blamed_on("models", index):
            for match in _matches(entry, catalogue):
                for model in _with_own_scores(entry, list(combinations(match))):
                    known = models.get(model.title)
                    models[model.title] = _one_of(known, model) if known else model
                if len(models) > MOST_CASES:
                    raise ValueError(f"this makes more than {MOST_CASES:,} models.")
    uses = Counter(entry.name for entry in suite.models)
    swept = {e.name: e for e in suite.models if e.over and uses[e.name] == 1}
    swept |= {e.label: e for e in suite.models if e.over and e.label and e.label not in models}
    # A sweep of one model is that model.
    swept = {name: e for name, e in swept.items() if math.prod(map(len, e.over.values())) > 1}
    claims = tuple(_on_whole_sweeps(claim, swept) for claim in suite.claims)
    return suite.model_copy(update={"models": tuple(models.values()), "claims": claims})
