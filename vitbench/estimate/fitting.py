"""Fits each term's rate and factors to measured steps."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from vitbench.estimate import terms
from vitbench.estimate.profiles import Cost, Costs
from vitbench.schema.kernels import Kernel, Kernels, total_macs

Floats = NDArray[np.float64]
#: Row, column and value.
Cells = list[tuple[int, int, float]]

# Where the search starts, in seconds for each unit: a recent GPU in half precision.
_TYPICAL = {"MACs": 1e-14, "bytes": 1e-12, "rows": 2e-10, "calls": 3e-6}
_TYPICAL_LAUNCH = 1e-5
# How far each logarithm may stray from that before the data has to insist.
_UNIT_SPREAD, _RATE_SPREAD, _FACTOR_SPREAD, _LAUNCH_SPREAD = 10.0, 1.0, 0.3, 0.5
# Models of one family err together, so a row tells less than its own scatter suggests.
_ROW_SPREAD = 0.15
# Beyond this error a row counts less, since tables hold accidents.
_FULL_WEIGHT = 0.08
_MOST_STEPS, _SETTLED = 60, 1e-4


class MeasuredStep(NamedTuple):
    """One measurement. `family` keeps relatives together when some are held out."""

    kernels: Kernels
    batch: int
    seconds: float
    model: str
    family: str
    pixels: int

    @property
    def macs(self) -> int:
        return total_macs(self.kernels)


def _matrix(cells: Cells, shape: tuple[int, int]) -> sparse.csr_array:
    rows, columns, values = zip(*cells, strict=True)
    return sparse.csr_array((np.array(values, float), (rows, columns)), shape=shape)


class Problem:
    """The logarithm of a term's rate is a sum of parameters: its unit's, its own and its traits'."""

    def __init__(self, steps: Sequence[MeasuredStep], autocast: bool) -> None:
        kernels: dict[Kernel, int] = {}
        runs = [
            (row, kernels.setdefault(kernel, len(kernels)), float(count))
            for row, step in enumerate(steps)
            for kernel, count in step.kernels
        ]
        self._names: dict[tuple[str, str], int] = {("launch", ""): 0}
        rates: dict[tuple[object, ...], int] = {}
        traits: Cells = []
        amounts: tuple[Cells, Cells] = [], []
        for kernel, number in kernels.items():
            for term in terms.of(kernel, autocast):
                if (key := (term.name, *term.traits.items())) not in rates:
                    rates[key] = len(rates)
                    traits += [(rates[key], *cell) for cell in self._parameters(term)]
                amounts[term.per_image].append((number, rates[key], term.amount))
        counts = _matrix(runs, (len(steps), len(kernels)))
        per_call, per_image = (
            counts @ _matrix(amount, (len(kernels), len(rates))) for amount in amounts
        )
        self._amounts = (
            per_call + sparse.diags_array([float(s.batch) for s in steps]) @ per_image
        ).tocsr()
        self._traits = _matrix(traits, (len(rates), len(self._names)))
        self._launches = counts.sum(axis=1)
        self._logs = np.log([step.seconds for step in steps])
        self._typical, self._spreads = np.array([_prior(*name) for name in self._names]).T

    def _parameters(self, term: terms.Term) -> list[tuple[int, float]]:
        named = {("unit", term.name.split()[-1]): 1.0, (term.name, ""): 1.0}
        named |= {(term.name, trait): value for trait, value in term.traits.items() if value}
        return [(self._names.setdefault(key, len(self._names)), v) for key, v in named.items()]

    def _seconds(self, parameters: Floats, rows: NDArray[np.intp]) -> tuple[Floats, Floats]:
        """Return the device's seconds, and the host's for launching."""
        rates = np.exp(self._traits @ parameters)
        return (self._amounts @ rates)[rows], self._launches[rows] * np.exp(parameters[0])

    def errors(self, parameters: Floats, rows: NDArray[np.intp]) -> Floats:
        """Return the logarithm of the estimated seconds over the measured."""
        return np.log(np.hypot(*self._seconds(parameters, rows))) - self._logs[rows]

    def _loss(self, parameters: Floats, rows: NDArray[np.intp]) -> float:
        robust = (
            2 * _FULL_WEIGHT**2 * (np.hypot(1, self.errors(parameters, rows) / _FULL_WEIGHT) - 1)
        )
        strayed = (parameters - self._typical) / self._spreads
        return float(robust.sum() / _ROW_SPREAD**2 + strayed @ strayed)

    def _slopes(self, parameters: Floats, rows: NDArray[np.intp]) -> Floats:
        device, host = self._seconds(parameters, rows)
        weighted = sparse.diags_array(np.exp(self._traits @ parameters)) @ self._traits
        slopes = (self._amounts[rows] @ weighted).toarray() * device[:, None]
        slopes[:, 0] = host**2
        return slopes / (device**2 + host**2)[:, None]

    def solve(self, rows: NDArray[np.intp]) -> Floats:
        """Fit these rows by Gauss-Newton, with each step halved until it helps."""
        parameters = self._typical.copy()
        units = [number for (name, _), number in self._names.items() if name == "unit"]
        parameters[units] -= np.median(self.errors(parameters, rows))
        loss = self._loss(parameters, rows)
        for _ in range(_MOST_STEPS):
            errors, slopes = self.errors(parameters, rows), self._slopes(parameters, rows)
            weighted = slopes.T / np.hypot(1, errors / _FULL_WEIGHT) / _ROW_SPREAD**2
            gradient = weighted @ errors + (parameters - self._typical) / self._spreads**2
            move = -np.linalg.solve(weighted @ slopes + np.diag(self._spreads**-2), gradient)
            move /= max(np.abs(move).max(), 1)
            while (lower := self._loss(parameters + move, rows)) > loss and np.abs(
                move
            ).max() > 1e-6:
                move /= 2
            parameters, gain, loss = parameters + move, loss - lower, lower
            if gain < _SETTLED * loss:
                break
        return parameters

    def costs(self, parameters: Floats) -> Costs:
        by_name = dict(zip(self._names, np.exp(parameters).tolist(), strict=True))

        def cost(term: str) -> Cost:
            factors = {
                trait: round(v, 3) for (name, trait), v in by_name.items() if name == term and trait
            }
            seconds = by_name["unit", term.split()[-1]] * by_name[term, ""]
            return Cost(seconds=float(f"{seconds:.4g}"), factors=dict(sorted(factors.items())))

        names = sorted({name for name, _ in by_name} - {"unit", "launch"})
        launch = float(f"{by_name['launch', '']:.4g}")
        return Costs(launch_seconds=launch, terms={name: cost(name) for name in names})


def _prior(name: str, trait: str) -> tuple[float, float]:
    if name == "launch":
        return np.log(_TYPICAL_LAUNCH), _LAUNCH_SPREAD
    if name == "unit":
        return np.log(_TYPICAL[trait]), _UNIT_SPREAD
    return 0.0, _FACTOR_SPREAD if trait else _RATE_SPREAD
