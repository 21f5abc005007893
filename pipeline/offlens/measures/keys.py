"""Handing arrays to the Rust core, which tells equal rows from different ones."""

import math
from collections.abc import Iterable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from offlens._util.errors import InputError
from offlens.data.stream import StoredRows
from offlens.measures import _core


def count_unique(observations: ArrayLike, actions: ArrayLike) -> int:
    """The number of distinct (observation, action) pairs, by exact value and with no binning.

    Both arrays have a row per step, of any shape. 0.0 and -0.0 are the same value.
    """
    arrays = {"observations": observations, "actions": actions}
    columns = {name: _as_rows(name, array) for name, array in arrays.items()}
    seen, taken = columns.values()
    if len(seen) != len(taken):
        raise InputError(f"there are {len(seen):,} observations but {len(taken):,} actions")
    try:
        return _core.count_pairs(_raw(seen), _raw(taken))
    except FloatingPointError:
        name = (
            "observations" if seen.dtype.kind == "f" and not np.isfinite(seen).all() else "actions"
        )
        row, column = np.argwhere(~np.isfinite(columns[name]))[0]
        raise InputError(
            f"{name} hold {columns[name][row, column]} at row {row}, column {column}"
        ) from None


def label_rows(batches: Iterable[StoredRows]) -> NDArray[np.uint32]:
    """An id for each row of the batches, counting up from 0 in order of first appearance."""
    labeller = _core.Labeller()
    for batch in batches:
        if isinstance(batch, np.ndarray):
            labeller.add(_raw(batch))
        else:
            labeller.add_byte_strings(batch)
    return labeller.finish()


def _as_rows(name: str, values: ArrayLike) -> NDArray[Any]:
    try:
        array = np.asarray(values)
    except ValueError as error:
        raise InputError(f"the rows of {name} differ in shape") from error
    width = math.prod(array.shape[1:])
    if array.ndim == 0 or width == 0:
        raise InputError(f"{name} need a row of values per step, not the shape {array.shape}")
    if array.dtype.kind not in "biufSU" or (array.dtype.kind == "f" and array.itemsize > 8):
        raise InputError(f"{name} must be booleans, numbers or text, not {array.dtype}")
    return array.reshape(len(array), width)


def _raw(rows: NDArray[Any]) -> tuple[NDArray[np.uint8], str]:
    dtype = np.promote_types(rows.dtype, np.float32) if rows.dtype.kind == "f" else rows.dtype
    return np.ascontiguousarray(rows, dtype).view(np.uint8), dtype.char
