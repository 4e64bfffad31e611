"""Whether a score is near what guessing gives, and what the answers say of why."""

from collections import Counter
from collections.abc import Sequence

from vitbench.analysis import proportions

#: For each image: the output that its label means, and the one that was predicted.
Answers = Sequence[tuple[int, int | None]]
# Of the way from chance to every answer right.
_LEAST_SKILL = 0.05
_CLEARLY_BETTER = 0.3


def level(answers: Answers, classes: int) -> float:
    """The share that these predictions would get if they were dealt to the images at random."""
    labels, predicted = (Counter(column) for column in zip(*answers, strict=True))
    dealt = sum(count * predicted[label] for label, count in labels.items()) / len(answers) ** 2
    return max(dealt if len(labels) > 1 else 0, 1 / classes)


def is_near(answers: Answers, classes: int) -> bool:
    by_luck = level(answers, classes)
    value, low, _ = proportions.share(sum(a == b for a, b in answers), len(answers)).over(100)
    return low <= by_luck or value - by_luck < _LEAST_SKILL * (1 - by_luck)


def mismatch(answers: Answers, classes: int) -> str | None:
    """In words, a way of reading the labels under which the model would do far better."""

    def is_far_better(reading: dict[int, int | None]) -> bool:
        gain = sum((reading[label] == got) - (label == got) for label, got in answers)
        return gain > _CLEARLY_BETTER * len(answers) and gain >= 5

    labels = {label for label, _ in answers}
    if any(is_far_better({label: label + shift for label in labels}) for shift in (1, -1)):
        return "the labels seem to be off by one"
    as_text = {label: place for place, label in enumerate(sorted(range(classes), key=str))}
    if is_far_better({label: as_text[label] for label in labels}):
        return (
            "the model seems to have its classes sorted as text, with 10 before 2: give `classes`"
        )
    # The commonest answer for each label, if no other label has taken it and it came more than once.
    usual: dict[int, int | None] = dict.fromkeys(labels, -1)
    taken: set[int | None] = {None}
    for (label, got), count in Counter(answers).most_common():
        if count > 1 and usual[label] == -1 and got not in taken:
            usual[label] = got
            taken.add(got)
    if len(taken) > 2 and is_far_better(usual):
        return "the model seems to have its classes in another order: give `classes`"
    return None
