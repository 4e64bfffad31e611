"""What a table leaves open, such as a size or a model's deployed form, counts against no row."""

import itertools
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace

from vitbench.claims.audit import fitting
from vitbench.claims.audit.choosing import Chosen
from vitbench.claims.audit.fitting import Checked
from vitbench.claims.audit.printed import Printed, Size
from vitbench.results.row import grouped
from vitbench.schema.names import USUAL_SIZE
from vitbench.schema.record import Record

#: Counts each choice, and gives the records in that order.
Count = Callable[[Sequence[tuple[Printed, Chosen]]], list[Record]]
#: Parameters that are off by more than this factor are no slip in counting.
_ANOTHER_MODEL = 1.2


def _checked(choices: Sequence[tuple[Printed, Chosen]], count: Count) -> list[Checked]:
    return [
        fitting.checked(cell, choice.model, record, choice.is_size_assumed)
        for (cell, choice), record in zip(choices, count(choices), strict=True)
    ]


def _agrees(cell: Checked, by_name: dict[str, fitting.Units]) -> bool:
    """Tell whether the cell fits in the unit that its column is mostly in."""
    return bool(cell.fitting) and cell.unit in (None, fitting.meant_unit(cell, by_name))


def _other_readings(
    row: Sequence[Checked], likely_sizes: Callable[[str], list[Size]]
) -> Iterator[Chosen]:
    """Yield other ways to read cells that disagree with their table."""
    first = row[0]
    assert first.model and first.size and first.record and first.record.counts
    sizes, forms = [first.size], [False, True] if first.record.counts.is_training_form else [False]
    # Papers mean the usual size unless they say so. But no mix of units may rest on a guess.
    if first.is_size_assumed and (first.size != USUAL_SIZE or any(cell.unit for cell in row)):
        least = first.printed.trained_at or (0, 0)
        sizes += [size for size in likely_sizes(first.model) if least < size != first.size]
    for fuse, size in itertools.islice(itertools.product(forms, sizes), 1, None):
        yield Chosen(first.model, size, first.is_size_assumed, fuse)


def _best_read(
    cells: Sequence[Checked], count: Count, likely_sizes: Callable[[str], list[Size]]
) -> list[Checked]:
    by_name = fitting.units(cells)
    rows = grouped((c for c in cells if not c.unchecked), lambda c: (c.place, c.model, c.size))
    tried = [
        (row, reading)
        for row in rows.values()
        if not all(_agrees(cell, by_name) for cell in row)
        for reading in _other_readings(row, likely_sizes)
    ]
    if not tried:
        return list(cells)

    def merit(row: Sequence[Checked]) -> tuple[int, int]:
        return sum(_agrees(cell, by_name) for cell in row), sum(bool(c.fitting) for c in row)

    again = iter(_checked([(c.printed, reading) for row, reading in tried for c in row], count))
    best = {cell.key: cell for cell in cells}
    for row, _ in tried:
        reread = list(itertools.islice(again, len(row)))
        if merit(reread) > merit([best[cell.key] for cell in row]):
            best |= {cell.key: cell for cell in reread}
    return list(best.values())


def _telling_other_models(cells: Sequence[Checked]) -> list[Checked]:
    """Mark the rows that only share a name with their model, as a detector does with its backbone."""
    rows = grouped((cell for cell in cells if not cell.unchecked), lambda cell: cell.place)
    plain = {(c.model, c.size) for c in cells if not c.is_params and c.fitting}

    def is_another(row: Sequence[Checked]) -> bool:
        operations = [cell for cell in row if not cell.is_params]
        if not operations or any(cell.fitting for cell in operations):
            return False
        shares = [(c.published or 0) / max(c.figures["params"], 1) for c in row if c.is_params]
        if shares and not any(cell.fitting for cell in row if cell.is_params):
            return not any(1 / _ANOTHER_MODEL < share < _ANOTHER_MODEL for share in shares)
        return all((cell.model, cell.size) in plain for cell in operations)

    others = {place for place, row in rows.items() if is_another(row)}
    return [replace(c, is_another_model=c.place in others and not c.unchecked) for c in cells]


def settled(
    printed: Sequence[Printed],
    chosen: Sequence[Chosen | str],
    count: Count,
    likely_sizes: Callable[[str], list[Size]],
) -> list[Checked]:
    """Return each cell's verdict. `chosen` has its first reading, or why it has none."""
    pairs = list(zip(printed, chosen, strict=True))
    choices = [(cell, choice) for cell, choice in pairs if not isinstance(choice, str)]
    counted = iter(_checked(choices, count) if choices else ())
    cells = [
        fitting.unchecked(c, why) if isinstance(why, str) else next(counted) for c, why in pairs
    ]
    return _telling_other_models(_best_read(cells, count, likely_sizes))
