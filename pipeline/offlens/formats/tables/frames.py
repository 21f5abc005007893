"""A polars or pandas table in memory, read by the same rules as one in a file."""

import sys
from dataclasses import replace
from typing import Any

import numpy as np
import polars as pl

from offlens._util.errors import InputError
from offlens.formats.infer.roles import Reading
from offlens.formats.options import ReadOptions
from offlens.formats.tables.reader import read_table


def read_frame(table: Any, options: ReadOptions) -> Reading:
    pandas = sys.modules.get("pandas")  # Whoever holds such a table has imported it.
    try:
        if pandas and isinstance(table, pandas.DataFrame):
            table = _from_pandas(table)
        if not isinstance(table, pl.DataFrame | pl.LazyFrame):
            raise InputError(
                "data is a path, a polars or pandas table or a Dataset, not "
                f"{type(table).__name__}; Dataset.from_arrays takes arrays"
            )
        reading = read_table(table.lazy(), "table", options)
    except pl.exceptions.PolarsError as error:
        raise InputError(f"the table cannot be read: {str(error).splitlines()[0]}") from error
    return replace(reading, dataset=replace(reading.dataset, name="table"))


def _from_pandas(table: Any) -> pl.DataFrame:
    """Column by column, because polars's own conversion needs pyarrow."""
    # An index with a name is often the episode or the step.
    levels = [name for name in table.index.names if name is not None and name not in table]
    table = table.reset_index(levels) if levels else table
    return pl.DataFrame([_series(str(name), column) for name, column in table.items()])


def _series(name: str, column: Any) -> pl.Series:
    if isinstance(column.dtype, np.dtype) and column.dtype.kind in "biufmM":
        return pl.Series(name, column.to_numpy(), nan_to_null=True)
    cells = column.astype(object).where(column.notna(), None).tolist()
    try:
        return pl.Series(name, [c.tolist() if isinstance(c, np.ndarray) else c for c in cells])
    except (TypeError, ValueError, OverflowError, pl.exceptions.PolarsError):
        # Cells of several types are read as they would be from a CSV file.
        return pl.Series(name, [None if cell is None else str(cell) for cell in cells])
