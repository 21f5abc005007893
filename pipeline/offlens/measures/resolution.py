"""The rules that say when two observations, or two continuous actions, count as the same."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from offlens.data.stream import RowStream, StoredRows

Precision = Literal["float32", "float64"]  # What values are rounded to first.


@dataclass(frozen=True)
class Exact:
    """For whole numbers. Fractions, measured against a whole reference, go to the nearest one."""

    kind: Literal["exact"] = "exact"

    def cells(self, rows: NDArray[Any]) -> NDArray[Any]:
        return np.rint(rows)

    def describe(self) -> str:
        return "exact"


@dataclass(frozen=True)
class AxisGrid:
    """The study's grid: evenly spaced edges over each axis's range, and a bin on either side."""

    low: list[float]
    high: list[float]
    edges: int
    precision: Precision
    kind: Literal["grid"] = "grid"

    def cells(self, rows: NDArray[Any]) -> NDArray[Any]:
        values = rows.astype(self.precision, copy=False).astype(np.float64, copy=False)
        low, high = np.array(self.low), np.array(self.high)
        span = np.where(high > low, high - low, 1.0)
        inside = np.floor((values - low) / span * (self.edges - 1)).clip(-1, self.edges - 2)
        inside[values > high] = self.edges - 1
        return inside

    def describe(self) -> str:
        return f"on {self.edges} edges per axis"


@dataclass(frozen=True)
class Lattice:
    """Equal cubes without bound, over standardised values projected to a few axes."""

    centre: list[float]
    spread: list[float]
    axes: int
    cell: float  # A cube's side, in spreads.
    precision: Precision
    kind: Literal["lattice"] = "lattice"

    @cached_property
    def _projection(self) -> NDArray[np.float64]:
        # Unlike default_rng, RandomState promises the same numbers in every version of NumPy.
        directions = np.random.RandomState(0).standard_normal((len(self.centre), self.axes))
        return np.linalg.qr(directions).Q

    def positions(self, rows: NDArray[Any]) -> NDArray[np.float64]:
        standard = rows.astype(self.precision, copy=False) - np.array(self.centre)
        standard /= np.array(self.spread)
        return standard @ self._projection if self.axes < len(self.centre) else standard

    def cells(self, rows: NDArray[Any]) -> NDArray[Any]:
        return np.rint(self.positions(rows) / self.cell)

    def describe(self) -> str:
        cubes = f"in cells of {self.cell:.3g} standard deviations"
        if self.axes == len(self.centre):
            return cubes
        return f"{cubes}, {len(self.centre)} axes projected to {self.axes}"


Quantiser = Exact | AxisGrid | Lattice


def quantised(column: RowStream, quantiser: Quantiser) -> Iterator[StoredRows]:
    """Batches of rows that are equal where the column's rows share a cell."""
    if isinstance(quantiser, Exact) and column.dtype.kind != "f":
        return column.stored()
    return map(quantiser.cells, column.values())


@dataclass(frozen=True)
class Resolution:
    observations: Quantiser
    actions: Quantiser

    def describe(self) -> str:
        if self.observations == self.actions == Exact():
            return "exact"
        return f"observations {self.observations.describe()}; actions {self.actions.describe()}"

    def keeping(self, earlier: "Resolution") -> "Resolution":
        """The earlier cells where they still apply; refitted ones would move with the data."""
        pairs = (self.observations, earlier.observations), (self.actions, earlier.actions)
        return Resolution(*(old if _form(old) == _form(new) else new for new, old in pairs))


def _form(quantiser: Quantiser) -> tuple[object, ...]:
    if isinstance(quantiser, AxisGrid):
        return quantiser.kind, len(quantiser.low), len(quantiser.high), quantiser.edges
    if isinstance(quantiser, Lattice):
        return quantiser.kind, len(quantiser.centre), len(quantiser.spread), quantiser.axes
    return (quantiser.kind,)
