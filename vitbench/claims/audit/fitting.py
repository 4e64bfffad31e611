"""What a printed figure fits, and what may have caused one that fits nothing."""

import itertools
import math
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

from vitbench.claims.audit.printed import Printed, Size
from vitbench.schema.costs import Counts
from vitbench.schema.record import Record

TOLERANCE = 0.02
_COMMON_SIDES = (128, 160, 192, 224, 240, 256, 288, 299, 320, 384, 448, 512)
_CLASSIFIER = re.compile(r"head(_dist)?|heads|fc|classifier|last_linear")
_FLOPS_IN = {"macs": 1, "flops": 2}
_UNIT_WORDS = {"params": "", "macs": " as MACs", "flops": " as FLOPs"}


@dataclass(frozen=True)
class Checked:
    printed: Printed
    model: str | None = None
    size: Size | None = None
    #: In parameters or operations, with the unit of its last digit.
    published: float | None = None
    digit: float = 0
    record: Record | None = None
    is_size_assumed: bool = False
    #: Why nothing is said of it.
    unchecked: str | None = None
    causes: tuple[str, ...] = ()
    #: Whether its row seems to be of a model that only shares this one's name.
    is_another_model: bool = False

    @property
    def place(self) -> str:
        return self.printed.line.place

    @property
    def key(self) -> tuple[str, str]:
        return self.place, self.printed.column.heading

    @property
    def is_fused(self) -> bool:
        return bool(self.record and self.record.case.fuse)

    @property
    def label(self) -> str:
        return self.printed.line.model

    @property
    def is_params(self) -> bool:
        return self.printed.column.called == "params"

    @property
    def figures(self) -> dict[str, float]:
        """Return what we counted, in each unit that the cell could be in."""
        record, units = self.record, ("params",) if self.is_params else ("macs", "flops", "fvcore")
        return {u: record.figures[u].value for u in units if record and record.decides(u)}

    def is_near(self, counted: float) -> bool:
        assert self.published
        return abs(counted - self.published) <= max(self.digit / 2, TOLERANCE * self.published)

    @property
    def fitting(self) -> list[str]:
        return [unit for unit, counted in self.figures.items() if self.is_near(counted)]

    @property
    def fits_nothing(self) -> bool:
        return not (self.unchecked or self.fitting)

    @property
    def unit(self) -> str | None:
        """Return "macs" or "flops", if the cell fits only one. fvcore counts multiply-adds too."""
        units = {"macs" if unit == "fvcore" else unit for unit in self.fitting} - {"params"}
        return units.pop() if len(units) == 1 else None


def unchecked(
    cell: Printed, why: str, model: str | None = None, size: Size | None = None
) -> Checked:
    figure = cell.figure
    published = figure.number * figure.scale if figure and figure.scale else None
    return Checked(cell, model, size or cell.size, published, unchecked=why)


def checked(cell: Printed, model: str, record: Record, is_size_assumed: bool = False) -> Checked:
    metric, size = "params" if cell.column.called == "params" else "macs", record.ran.size
    if not (cell.figure and record.has(metric)):
        return unchecked(cell, cell.fault or record.reason or "It has no count.", model, size)
    if doubts := record.doubts(metric):
        return unchecked(cell, f"Our count is in doubt: {'; '.join(doubts)}.", model, size)
    if size != record.case.size:
        return unchecked(cell, f"It ran at {record.ran.size_text}.", model, record.case.size)
    number, digit, scale = cell.figure
    # With no unit in the table, nobody is wrong by a factor of a thousand.
    counted = max(record.figures[metric].value, 1)
    scale = scale or 1000.0 ** max(round(math.log(counted / number, 1000)), 0)
    return Checked(cell, model, size, round(number * scale), digit * scale, record, is_size_assumed)


def _sizes_to_try(cell: Checked) -> list[Size]:
    """Return the common sizes at which the cell might fit. Cost is about in step with the pixels."""
    if not (cell.published and cell.size and cell.figures.get("macs")):
        return []
    pixels = math.prod(cell.size) * cell.published / cell.figures["macs"]
    likely = [math.sqrt(pixels / flops) for flops in _FLOPS_IN.values()]
    sides = (s for s in _COMMON_SIDES if any(abs(s / side - 1) < 0.12 for side in likely))
    return [(side, side) for side in sides if (side, side) != cell.size]


def _classifier(counts: Counts, figure: str) -> int:
    named = (module for name, module in counts.by_module.items() if _CLASSIFIER.fullmatch(name))
    return sum(getattr(module, figure) for module in named)


def _causes(
    cell: Checked, shown: "Units | None", at_other_sizes: Iterable[Record]
) -> Iterator[str]:
    assert cell.record and cell.record.counts and cell.published
    counts, figure = cell.record.counts, "params" if cell.is_params else "macs"
    whole, factors = getattr(counts, figure), {"params": 1} if cell.is_params else _FLOPS_IN
    if shown and not cell.is_params and not shown.are_mixed and any(shown):
        factors = {shown.usual: _FLOPS_IN[shown.usual]}  # two slips at once would explain anything
    otherwise = {"without its classifier": whole - _classifier(counts, figure)}
    if not cell.is_params:
        attention = counts.by_kind["attention_scores"] + counts.by_kind["attention_mixing"]
        otherwise["without attention's two products"] = whole - attention
        otherwise |= {
            f"at {record.ran.size_text}": record.figures["macs"].value
            for record in at_other_sizes
            if record.decides("macs")
        }
    for unit, factor in factors.items():
        if 0 < factor * whole - cell.published < cell.digit:
            yield f"it fits{_UNIT_WORDS[unit]} with its last digits cut off"
    for (how, count), (unit, factor) in itertools.product(otherwise.items(), factors.items()):
        if cell.is_near(factor * count):
            yield f"it fits{_UNIT_WORDS[unit]} {how}"
    yield from counts.notes


class Units(NamedTuple):
    """Of the columns that have one name for their unit, the cells that show which it is."""

    in_macs: list[Checked]
    in_flops: list[Checked]

    @property
    def are_mixed(self) -> bool:
        return bool(self.in_macs and self.in_flops)

    @property
    def usual(self) -> str:
        return "flops" if len(self.in_flops) > len(self.in_macs) else "macs"


def units(cells: Sequence[Checked]) -> dict[str, Units]:
    """Return them by what the table calls them. It may have a column of each, and be right."""
    by_name: dict[str, Units] = {}
    for cell in cells:
        if not cell.is_params:
            shown = by_name.setdefault(cell.printed.column.called, Units([], []))
            if cell.unit:
                (shown.in_macs if cell.unit == "macs" else shown.in_flops).append(cell)
    return by_name


def with_causes(
    cells: Sequence[Checked], count_at: Callable[[Checked, list[Size]], list[Record]]
) -> list[Checked]:
    by_name = units(cells)

    def explained(cell: Checked) -> Checked:
        elsewhere = count_at(cell, sizes) if (sizes := _sizes_to_try(cell)) else []
        shown = by_name.get(cell.printed.column.called)
        return replace(cell, causes=tuple(_causes(cell, shown, elsewhere)))

    return [explained(c) if c.fits_nothing and not c.is_another_model else c for c in cells]


def meant_unit(cell: Checked, by_name: dict[str, Units]) -> str:
    """Return the unit that the cell's column is mostly in."""
    return "params" if cell.is_params else by_name[cell.printed.column.called].usual


def reversals(cells: Sequence[Checked]) -> list[tuple[Checked, Checked]]:
    """Return pairs of which the first is printed as the dearer and is the cheaper, widest first."""

    def turns_round(first: Checked, second: Checked) -> bool:
        is_alike = first.unit == second.unit and not (first.fits_nothing or second.fits_nothing)
        return (
            first.printed.column == second.printed.column
            and not is_alike
            and (first.published or 0) > (second.published or 0)
            and first.figures["macs"] < second.figures["macs"]
        )

    def may_be_right(cell: Checked) -> bool:
        """Tell whether we may have counted it at another size, or in another form, than the paper."""
        is_explained = cell.is_size_assumed or cell.is_another_model or bool(cell.causes)
        return cell.fits_nothing and is_explained

    counted = [cell for cell in cells if cell.figures.get("macs") and not may_be_right(cell)]
    pairs = (pair for pair in itertools.permutations(counted, 2) if turns_round(*pair))
    return sorted(pairs, key=lambda pair: pair[0].figures["macs"] / pair[1].figures["macs"])


def is_faulty(cells: Sequence[Checked]) -> bool:
    are_mixed = any(shown.are_mixed for shown in units(cells).values())
    return are_mixed or any(cell.fits_nothing for cell in cells)
