"""The rules that say when two observations, or two continuous actions, count as the same."""

from collections.abc import Iterator
from dataclasses import asdict, dataclass
from functools import cached_property
from typing import Any, ClassVar

import numpy as np
from numpy.typing import NDArray

from offlens.datasets.stream import Column


@dataclass(frozen=True)
class Exact:
    """For whole numbers. Fractions, measured against a whole reference, go to the nearest one."""

    kind: ClassVar[str] = "exact"

    def cells(self, rows: NDArray[Any]) -> NDArray[Any]:
        return np.rint(rows)

    def describe(self) -> str:
        return "exact"


@dataclass(frozen=True)
class AxisGrid:
    """The study's grid: evenly spaced edges over each axis's range, and a bin on either side."""

    kind: ClassVar[str] = "grid"
    low: list[float]
    high: list[float]
    edges: int
    precision: str  # The float type that values are rounded to first.

    def cells(self, rows: NDArray[Any]) -> NDArray[Any]:
        values = rows.astype(self.precision, copy=False).astype(np.float64, copy=False)
        low, high = np.array(self.low), np.array(self.high)
        span = np.where(high > low, high - low, 1.0)
        inside = np.floor((values - low) / span * (self.edges - 1)).clip(-1, self.edges - 2)
        inside[values > high] = self.edges - 1
        return inside

    def describe(self) -> str:
        return f"{self.edges} edges per axis"


@dataclass(frozen=True)
class Lattice:
    """Equal cubes without bound, over standardised values projected to a few axes."""

    kind: ClassVar[str] = "lattice"
    centre: list[float]
    spread: list[float]
    axes: int
    cell: float  # A cube's side, in spreads.
    precision: str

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
        cubes = f"cells of {self.cell:.3g} standard deviations"
        if self.axes == len(self.centre):
            return cubes
        return f"{cubes}, {len(self.centre)} axes projected to {self.axes}"


Quantiser = Exact | AxisGrid | Lattice


def quantised(column: Column, quantiser: Quantiser) -> Iterator[NDArray[Any]]:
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
        return f"observations: {self.observations.describe()}; actions: {self.actions.describe()}"

    def to_json(self) -> dict[str, Any]:
        parts = {"observations": self.observations, "actions": self.actions}
        return {name: {"kind": part.kind, **asdict(part)} for name, part in parts.items()}
