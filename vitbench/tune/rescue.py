"""int8 that would win but loses too much is tried again with its quantiser's own options."""

from vitbench.schema.spellings import parse_recipe
from vitbench.tune.candidates import Candidate
from vitbench.tune.field import NEAR, Field
from vitbench.tune.referee import Referee

# An option is kept if it lowers the output error to this share, and scored again at the next.
_LOWER, _MUCH_LOWER = 0.9, 0.7
_MOST_MISSES = 3


def _is_lower(trial: Candidate, than: Candidate, share: float) -> bool:
    return bool(trial.error and than.error and trial.error < share * than.error)


def _add_options(failed: Candidate, field: Field, referee: Referee) -> None:
    best, judged, misses = failed, failed, 0
    for option in failed.offer.rescues:
        if misses == _MOST_MISSES:
            field.untried.append(f"{best.title} with {option}: the options before it did not help.")
            continue
        trial = best.but(quantise=parse_recipe("+".join([*best.case.quantiser_options, option])))
        field.check(trial)
        if not _is_lower(trial, best, _LOWER):
            trial.why_not = trial.why_not or "That option did not lower the output error."
            misses += 1
            continue
        best, misses = trial, 0
        if field.wish.max_drop is not None and not _is_lower(trial, judged, _MUCH_LOWER):
            trial.why_not = (
                f"Its output error is too near that of {judged.title}, which lost too much."
            )
        if trial.why_not:
            continue
        field.time(f"Timing {trial.title}", [trial])
        if referee.settle() is trial or not trial.loses_too_much:
            return
        judged = trial


def rescue(field: Field, referee: Referee) -> None:
    failed = [
        candidate
        for candidate in field.timed()
        if candidate.loses_too_much and candidate.offer.rescues
    ]
    fastest = max(failed, key=lambda candidate: field.speedup(candidate).value, default=None)
    if fastest and field.speedup(fastest, referee.settle()).value > NEAR:
        _add_options(fastest, field, referee)
