"""Choosing a resolution from a reference dataset."""

from bisect import bisect_left
from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from offlens.data.stream import RowStream, StoredRows, StreamedDataset
from offlens.measures.keys import count_unique, label_rows
from offlens.measures.resolution import AxisGrid, Exact, Lattice, Precision, Quantiser, Resolution

# With more axes, a count that does not saturate leaves only two or three cells along each.
OBSERVATION_AXES = 4
ACTION_AXES = 2
ROWS_PER_CELL = 10  # Leaves room for a dataset to cover several times what its reference does.
FEW_CELLS = 100  # A tiny reference may fill this many, if that leaves two rows to each.
CELL_SIDES = [2 ** (eighth / 8) for eighth in range(-96, 25)]
SAMPLE_ROWS = 100_000
_SPREAD_SAMPLE_VALUES = 1 << 18
_NORMAL_CENTRAL_98 = 4.6527  # Standard deviations from a normal's 1st percentile to its 99th.


def fit_resolution(reference: StreamedDataset, bins: int | None) -> Resolution:
    observations = _fit(reference.observations, reference.steps, bins, OBSERVATION_AXES)
    actions: Quantiser = Exact()
    if isinstance(reference.actions, RowStream):
        actions = _fit(reference.actions, reference.steps, bins, ACTION_AXES)
    if isinstance(observations, Lattice) or isinstance(actions, Lattice):
        cell = _finest_unsaturated_cell(reference, observations, actions)
        observations, actions = (
            replace(part, cell=cell) if isinstance(part, Lattice) else part
            for part in (observations, actions)
        )
    return Resolution(observations, actions)


def fit_grid(column: RowStream, edges: int) -> Exact | AxisGrid:
    if column.dtype.kind != "f" or all((rows == np.rint(rows)).all() for rows in column.values()):
        return Exact()
    low, high = np.full(column.width, np.inf), np.full(column.width, -np.inf)
    for rows in column.values():
        low, high = np.minimum(low, rows.min(axis=0)), np.maximum(high, rows.max(axis=0))
    # Rounding to float32 makes a float32 copy count the same, but would erase the detail of an
    # axis that varies little around a large value.
    fine = (high == low) | (high - low > 1e-3 * np.maximum(abs(low), abs(high)))
    precision: Precision = "float32" if fine.all() else "float64"
    return AxisGrid(
        low.astype(precision).tolist(), high.astype(precision).tolist(), edges, precision
    )


def _fit(column: RowStream, steps: int, bins: int | None, axes: int) -> Quantiser:
    grid = fit_grid(column, bins or 2)
    if bins or isinstance(grid, Exact):
        return grid
    size = max(256, _SPREAD_SAMPLE_VALUES // column.width)
    sample = np.concatenate(list(_sampled(column.values(), steps, size))).astype(grid.precision)
    # Percentiles, because a single wild value would otherwise flatten its axis.
    ranks = np.rint(np.array([0.01, 0.5, 0.99]) * (len(sample) - 1)).astype(int)
    bottom, centre, top = np.sort(sample, axis=0)[ranks].astype(np.float64)
    span = np.subtract(grid.high, grid.low)
    spread = np.select([top > bottom, span > 0], [(top - bottom) / _NORMAL_CENTRAL_98, span], 1.0)
    return Lattice(centre.tolist(), spread.tolist(), min(axes, column.width), 1.0, grid.precision)


def _finest_unsaturated_cell(
    reference: StreamedDataset, observations: Quantiser, actions: Quantiser
) -> float:
    taken = reference.actions
    columns = reference.observations, taken if isinstance(taken, RowStream) else RowStream.of(taken)
    positions, labels = [], []
    for column, part in zip(columns, (observations, actions), strict=True):
        if isinstance(part, Lattice):
            sample = _sampled(column.values(), reference.steps)
            positions.append(np.concatenate([part.positions(rows) for rows in sample]))
        else:
            labels.append(label_rows(_sampled(column.stored(), reference.steps)))
    points = np.hstack(positions)
    exact_part = labels[0] if labels else np.zeros(len(points), np.uint32)
    # No cell, however large, merges rows that differ in their exact part.
    floor = int(exact_part.max()) + 1
    spare = len(points) - floor
    limit = floor + max(spare / ROWS_PER_CELL, min(spare / 2, FEW_CELLS))

    def unsaturated(cell: float) -> bool:
        return count_unique(np.rint(points / cell), exact_part) <= limit

    return CELL_SIDES[bisect_left(CELL_SIDES, True, hi=len(CELL_SIDES) - 1, key=unsaturated)]


def _sampled(batches: Iterable[StoredRows], steps: int, size: int = SAMPLE_ROWS) -> Iterator[Any]:
    """One row from each of `size` equal stretches, so the same rows of every column."""
    chosen = np.arange(steps if steps <= size else 0)
    if steps > size:
        bounds = np.arange(size + 1) * steps // size
        # A fixed stride could fall in step with the episodes.
        chosen = np.random.RandomState(0).randint(bounds[:-1], bounds[1:], dtype=np.int64)
    start = 0
    for batch in batches:
        first, last = np.searchsorted(chosen, [start, start + len(batch)])
        yield batch[chosen[first:last] - start]
        start += len(batch)
