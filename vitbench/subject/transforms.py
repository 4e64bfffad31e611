"""The axes that change a model from outside."""

from dataclasses import replace
from fnmatch import fnmatchcase
from typing import Any

from vitbench.schema.case import Case
from vitbench.schema.errors import summary
from vitbench.schema.words import counted, listed
from vitbench.subject.inside import holdings
from vitbench.subject.subject import Subject
from vitbench_models import UnsupportedError
from vitbench_models.fuse import fuse, parallel_branches


def fused(subject: Subject, case: Case) -> Subject:
    if case.mode == "train":
        raise UnsupportedError("`fuse` is for inference: training needs the norms that it folds.")
    holdings.set_mode(subject.model.cpu(), training=False)
    subject.materialise()
    model, done = fuse(subject.model, *subject.inputs(1, "cpu"))
    built, notes = subject.built | {"fuse": ", ".join(done) or "nothing to fuse"}, subject.notes
    if left := parallel_branches(model, *subject.inputs(1, "cpu")):
        notes += (
            f"this is not its deployed form: it still has {counted(left, 'sum')} of parallel branches, "
            "which a method `reparameterize` of their block could merge",
        )
    return replace(subject, model=model, built=built, notes=notes)


def _switch_on_checkpointing(model: Any) -> str | None:
    """Use the first switch that is found, from the outside in, and return its name."""
    if hasattr(model, "set_grad_checkpointing"):
        model.set_grad_checkpointing(True)
        return "set_grad_checkpointing"
    for name in ("activation_checkpointing_enable", "gradient_checkpointing_enable"):
        if hasattr(model, name):  # transformers' present name for it, and its older one
            getattr(model, name)({"use_reentrant": False})
            return name
    switches = [switch for part in model.children() if (switch := _switch_on_checkpointing(part))]
    return ", ".join(dict.fromkeys(switches)) or None


def checkpointed(subject: Subject, case: Case) -> Subject:
    # Imported late, since a check takes our models from another commit.
    from vitbench_models.recomputing import checkpoint_blocks

    model: Any = subject.model
    try:
        switch = _switch_on_checkpointing(model)
    except (AssertionError, ValueError, NotImplementedError) as error:
        raise UnsupportedError(f"Its library cannot checkpoint it. {summary(error)}") from None
    if not (how := switch or ((blocks := checkpoint_blocks(model)) and counted(blocks, "block"))):
        raise UnsupportedError(
            "It has no switch for checkpointing. Give it a method set_grad_checkpointing(enable)."
        )
    model.vitbench_recomputes = True
    return replace(subject, built=subject.built | {"checkpointing": how})


def partly_frozen(subject: Subject, case: Case) -> Subject:
    """Train the parameters that `train_only` names, and freeze the rest."""
    subject.materialise()
    named = dict(subject.model.named_parameters(remove_duplicate=False))
    chosen: set[int] = set()
    for pattern in map(str.strip, str(case.train_only).split("+")):
        # A module's name stands for all that is in it.
        matches = [n for n in named if fnmatchcase(n, pattern) or fnmatchcase(n, f"{pattern}.*")]
        if not matches:
            starts = listed((name.partition(".")[0] for name in named), 8)
            raise UnsupportedError(
                f"train_only: no parameter's name matches {pattern!r}. Its names begin with {starts}."
            )
        chosen.update(id(named[name]) for name in matches)
    for parameter in named.values():
        parameter.requires_grad_(id(parameter) in chosen and parameter.is_floating_point())
    count = sum(p.numel() for p in subject.model.parameters() if p.requires_grad)
    return replace(subject, built=subject.built | {"training": counted(count, "parameter")})
