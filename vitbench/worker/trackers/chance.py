"""Whether a score is near what guessing gives, and what the answers say of why."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence

from vitbench.schema import words
from vitbench.timing import proportions

#: For each image: the output that its label means, and the one that was predicted.
Answers = Sequence[tuple[int, int | None]]
# Of the way from chance to every answer right.
_LEAST_SKILL = 0.05
_CLEARLY_BETTER = 0.3
# Similar classes are mistaken for each other too, but not so nearly always.
_TIMES_AS_MANY, _FEWEST_GAINED = 3, 6


def level(answers: Answers, classes: int) -> float:
    """Return the share that these predictions would get if they were dealt to the images at random."""
    labels, predicted = (Counter(column) for column in zip(*answers, strict=True))
    dealt = sum(count * predicted[label] for label, count in labels.items()) / len(answers) ** 2
    return max(dealt if len(labels) > 1 else 0, 1 / classes)


def is_near(answers: Answers, classes: int) -> bool:
    by_luck = level(answers, classes)
    value, low, _ = proportions.share(sum(a == b for a, b in answers), len(answers)).over(100)
    return low <= by_luck or value - by_luck < _LEAST_SKILL * (1 - by_luck)


def _swaps(
    usual: Mapping[int, int | None], counts: Counter[tuple[int, int | None]]
) -> Iterator[list[int]]:
    """Yield each ring of labels that are nearly always answered as the next."""
    unseen = set(usual)
    for start in sorted(usual):
        ring: list[int] = []
        label: int | None = start
        while label is not None and label in unseen:
            unseen.remove(label)
            ring.append(label)
            label = usual[label]
        if label == start and len(ring) > 1:
            swapped = sum(counts[member, usual[member]] for member in ring)
            if (
                swapped
                >= _TIMES_AS_MANY * sum(counts[member, member] for member in ring) + _FEWEST_GAINED
            ):
                yield ring


def mismatch(answers: Answers, classes: int, called: Mapping[int, str] | None = None) -> str | None:
    """Describe a way of reading the labels under which the model would do far better.

    `called` has the label that each output stands for.
    """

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
    for (label, got), count in (counts := Counter(answers)).most_common():
        if count > 1 and usual[label] == -1 and got not in taken:
            usual[label] = got
            taken.add(got)
    if swapped := [label for ring in _swaps(usual, counts) for label in ring]:
        named = words.listed(((called or {}).get(label, str(label)) for label in swapped), 6)
        return f"the model seems to have its classes in another order, with {named} swapped: give `classes`"
    if len(taken) > 2 and is_far_better(usual):
        return "the model seems to have its classes in another order: give `classes`"
    return None
