"""Coarse bins with round edges. Reports get shared, so they draw these and never a row."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

MIN_COUNT = 10  # The fewest rows, or episodes, that anything drawn stands for.
_BINS = (40, 28, 20, 14, 10, 7, 5, 3)  # The most along an axis, from fine to coarse.
_SHOWN = 0.9  # Bins are widened until this share of the rows is in those that may be drawn.
_TAIL = 0.002  # The share at each end that has no say in an axis's range.


@dataclass(frozen=True)
class Axis:
    """Bin i starts at i * width + offset. Only those from `first` to `last` are in range."""

    width: float
    offset: float
    first: int
    last: int

    @classmethod
    def fit(cls, columns: Sequence[NDArray[np.float64]], bins: int) -> "Axis":
        """From sorted columns, whose few extreme rows would stretch the axis and show in it."""
        cuts = [max(MIN_COUNT - 1, int(_TAIL * len(column))) for column in columns]
        ends = [column[[cut, -1 - cut]] for column, cut in zip(columns, cuts, strict=True)]
        low, high = float(np.min(ends)), float(np.max(ends))
        size = max(abs(low), abs(high))
        # Values that differ only by rounding are one value, which a narrow bin would give away.
        width = _round_width((high - low) / bins if high - low > 1e-9 * size else size / 10)
        offset = 0.0
        if size < 2**50 and all(np.array_equal(column, column.round()) for column in columns):
            # Bins that held unequal numbers of whole values would show spikes that are not there.
            width, offset = max(1.0, width), -0.5
        first, last = (math.floor((end - offset) / width) for end in (low, high))
        return cls(width, offset, first - 1, last + 1)

    def index(self, values: NDArray[np.float64]) -> NDArray[np.float64]:
        return np.floor((values - self.offset) / self.width)

    def start(self, index: float) -> float:
        digits = 1 - min(0, math.floor(math.log10(self.width)))
        return round(index * self.width + self.offset, digits)


@dataclass(frozen=True)
class Cells:
    """The cells of one dataset that hold at least MIN_COUNT of its rows."""

    bins: NDArray[np.int64]  # A row per cell, with its bin along each axis.
    counts: NDArray[np.int64]
    of_row: NDArray[np.int64]  # Each row's cell, or -1 if that is withheld.

    @property
    def shares(self) -> list[float]:
        return [float(f"{count / len(self.of_row):.2g}") for count in self.counts]


def _round_width(least: float) -> float:
    """The smallest of 1, 2 and 5 times a power of ten that is at least this wide."""
    if least < 1e-300:
        return 1.0
    power = math.floor(math.log10(least))
    return next(width for m in (1, 2, 5, 10, 20) if (width := float(f"{m}e{power}")) >= least)


def binned(samples: Sequence[NDArray[np.float64]]) -> tuple[list[Axis], list[Cells]]:
    """Shared axes for samples of shape [rows, axes], and each one's cells."""
    large = [np.sort(sample.T) for sample in samples if len(sample) >= MIN_COUNT]
    if not large:
        axes = [Axis(1.0, 0.0, 0, 0)] * samples[0].shape[1]
        return axes, [_cells(sample, axes) for sample in samples]
    # A small dataset has a say, but does not coarsen the picture of far larger ones.
    weights, tried = np.sqrt([len(sample) for sample in samples]), []
    for bins in _BINS:
        axes = [Axis.fit(columns, bins) for columns in zip(*large, strict=True)]
        cells = [_cells(sample, axes) for sample in samples]
        shown = np.average([(found.of_row >= 0).mean() for found in cells], weights=weights)
        tried.append((shown, axes, cells))
        if shown >= _SHOWN:
            break
    return max(tried, key=lambda attempt: attempt[0])[1:]


def _cells(sample: NDArray[np.float64], axes: Sequence[Axis]) -> Cells:
    shape = [axis.last - axis.first + 1 for axis in axes]
    first = np.array([axis.first for axis in axes])
    places = np.column_stack([a.index(column) for a, column in zip(axes, sample.T, strict=True)])
    places -= first
    in_range = ((places >= 0) & (places < shape)).all(axis=1)
    flat = np.ravel_multi_index(tuple(places[in_range].astype(np.int64).T), shape)
    counts = np.bincount(flat, minlength=math.prod(shape))
    kept = np.flatnonzero(counts >= MIN_COUNT)
    numbers = np.full(len(counts), -1)
    numbers[kept] = np.arange(len(kept))
    of_row = np.full(len(sample), -1)
    of_row[in_range] = numbers[flat]
    return Cells(np.column_stack(np.unravel_index(kept, shape)) + first, counts[kept], of_row)
