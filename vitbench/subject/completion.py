"""Settles what a suite leaves to the libraries: wildcards over their names, and native sizes."""

from dataclasses import replace

from vitbench.schema.errors import InputError
from vitbench.schema.names import NATIVE, USUAL_SIZE
from vitbench.schema.sections import BadKey
from vitbench.subject.source import Source
from vitbench.subject.sources import libraries
from vitbench.suite import ablations, planning
from vitbench.suite.loading import LoadedSuite


def own_size(source: Source) -> tuple[int, int]:
    if source.given is None:
        source.at(USUAL_SIZE).check()
    if size := source.native_size():
        return size
    raise InputError(
        f"{source.case.model} has no size of its own, so `native` means nothing. Give it a size."
    )


def complete(loaded: LoadedSuite) -> LoadedSuite:
    if loaded.is_complete:
        return loaded
    try:
        suite = ablations.expanded(loaded.suite, lambda scheme: libraries.named(scheme).names())
        unsized = {case.label: case for case in planning.plan(suite).cases if case.size == NATIVE}
        native = {label: own_size(Source(case, loaded.folder)) for label, case in unsized.items()}
        return replace(loaded, suite=suite, plan=planning.plan(suite, native))
    except BadKey as error:
        raise InputError(f"{error.path[0]}: {error}" if error.path else str(error)) from None
