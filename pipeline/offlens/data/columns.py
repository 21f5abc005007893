"""Arrays that remember where they came from, so that an error can name a row and a column."""

import math
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from offlens._util.errors import InputError

Array = NDArray[Any]
Locate = Callable[[int], str]  # A row's index -> where a person finds it in the source.

FLOAT32_MAX = float(np.finfo(np.float32).max)


def row_number(row: int) -> str:
    return f"row {row}"


def natural_key(text: str) -> list[Any]:
    """Sorts obs_2 before obs_10."""
    pieces = re.split(r"([0-9]+)", text.casefold())
    return [int(piece) if index % 2 else piece for index, piece in enumerate(pieces)]


@dataclass(frozen=True)
class Column:
    name: str
    values: Array  # [rows, ...]
    words: Sequence[str] | None = None  # For text, `values` index these, which are sorted.

    @classmethod
    def of(cls, name: str, data: Any) -> "Column":
        try:
            values = np.asarray(data)
            if values.dtype == object:
                values = np.array(values.tolist())
        except ValueError as error:
            raise InputError(f"the rows of {name!r} differ in shape") from error
        if values.ndim == 0:
            raise InputError(f"{name!r} is a single value, not one for each step")
        if values.dtype.kind in "SUT":
            words, codes = np.unique(values, return_inverse=True)
            text = [w.decode(errors="replace") if isinstance(w, bytes) else str(w) for w in words]
            return cls(name, codes.reshape(values.shape), text)
        if values.dtype.kind not in "biuf" or values.dtype.itemsize > 8:
            raise InputError(f"{name!r} holds {values.dtype} values, not plain numbers or text")
        return cls(name, values.astype(values.dtype.newbyteorder("="), copy=False))

    def label(self, row: int) -> str:
        value = self.values[row].item()
        return repr(value if self.words is None else self.words[value])

    def scalars(self, locate: Locate) -> "Column":
        """One finite value per row; [rows, 1] counts as that."""
        if self.values.size != len(self.values):
            raise InputError(f"{self.name!r} has shape {self.values.shape}, not one value per row")
        flat = replace(self, values=self.values.reshape(-1))
        require_finite(self.name, flat.values, locate)
        return flat

    def numbers(self, locate: Locate) -> Array:
        if self.words is not None:
            raise InputError(f"{locate(0)}, column {self.name!r}: {self.label(0)} is not a number")
        return self.scalars(locate).values

    def flags(self, locate: Locate) -> NDArray[np.bool_]:
        values = self.scalars(locate).values
        if values.dtype == np.bool_:
            return values
        wrong = ((values != 0) & (values != 1)) | (self.words is not None)
        if wrong.any():
            row = int(wrong.argmax())
            raise InputError(
                f"{locate(row)}, column {self.name!r}: {self.label(row)} is not a flag "
                "(0, 1, true or false)"
            )
        return values != 0


def require_finite(name: str, values: Array, locate: Locate = row_number) -> None:
    """Networks compute in float32, so a value past its range is as bad as an infinite one."""
    if values.dtype.kind != "f" or values.size == 0:
        return
    # Two reductions and no temporary array; a NaN fails both comparisons.
    if float(values.min()) >= -FLOAT32_MAX and float(values.max()) <= FLOAT32_MAX:
        return
    fine = np.abs(values) <= np.float64(FLOAT32_MAX)
    row, *within = (int(i) for i in np.unravel_index(fine.argmin(), values.shape))
    value = float(values[row, *within])
    problem = "is too large for float32" if math.isfinite(value) else "is not a finite number"
    raise InputError(f"{locate(row)}, column {name!r}{within or ''}: {value} {problem}")


def parts_of(name: str, data: Any) -> Iterator[Column]:
    """The arrays in a nest of dicts and tuples; dicts are taken in the order of their keys."""
    if isinstance(data, list) and data and isinstance(data[0], dict):
        if any(not isinstance(row, dict) or row.keys() != data[0].keys() for row in data):
            raise InputError(f"the rows of {name!r} differ in their keys")
        data = {key: [row[key] for row in data] for key in data[0]}
    if isinstance(data, tuple) and data and not np.isscalar(data[0]):
        data = dict(enumerate(data))
    if isinstance(data, Mapping):
        for key in sorted(data, key=lambda key: natural_key(str(key))):
            yield from parts_of(f"{name}/{key}", data[key])
    else:
        yield Column.of(name, data)


def side_by_side(parts: Sequence[Column], locate: Locate) -> Array:
    """The numeric parts as one array: a lone part keeps its shape, several are flattened."""
    numeric = [part for part in parts if part.words is None]
    if not numeric:
        names = ", ".join(repr(part.name) for part in parts)
        raise InputError(f"there are no numbers in {names or 'the observations'}")
    for part in numeric:
        require_finite(part.name, part.values, locate)
    if len(numeric) == 1:
        return np.ascontiguousarray(numeric[0].values)
    blocks = [part.values.reshape(len(part.values), -1) for part in numeric]
    joined = np.empty(
        (len(blocks[0]), sum(block.shape[1] for block in blocks)),
        np.result_type(*{block.dtype for block in blocks}),
    )
    # Columns are written a few rows at a time, so that the rows being filled stay in the cache.
    band = max(1024, 2**18 // max(1, joined[:1].nbytes))
    for top in range(0, len(joined), band):
        rows = slice(top, top + band)
        np.concatenate([block[rows] for block in blocks], axis=1, out=joined[rows])
    return joined
