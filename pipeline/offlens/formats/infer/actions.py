"""From actions as a source stores them to indices or vectors, and the space that explains them."""

import unicodedata
from collections.abc import Sequence

import numpy as np

from offlens._util.errors import InputError
from offlens.data.columns import Array, Column, Locate, side_by_side
from offlens.data.spaces import ActionSpace, ContinuousActions, DiscreteActions
from offlens.formats.options import ReadOptions

# Floats with more whole values than this may as well be a dial that someone rounded.
_MOST_DISCRETE_FLOATS = 64
_MOST_TABLE_ENTRIES = 2**20


def encode_actions(
    parts: Sequence[Column],
    options: ReadOptions,
    locate: Locate,
    stated: ActionSpace | None = None,
) -> tuple[Array, ActionSpace]:
    """`stated` is what the file's metadata says: the options and the arrays both outrank it."""
    if any(part.words is not None for part in parts):
        return _words(parts, options, locate)
    values = side_by_side(parts, locate)
    values = values.reshape(len(values), -1)
    kind = options.declared_kind or _kind(values, stated)
    if kind == "continuous":
        return _continuous(values, options, locate, stated)
    if values.shape[1] > 1:
        rows, codes = np.unique(values + 0, axis=0, return_inverse=True)
        seen: list[int | float | str] = [str(row) for row in rows.tolist()]
        return _discrete(codes.reshape(-1), seen, options, None)
    distinct, codes = _distinct(values[:, 0])
    seen = [int(value) if value == int(value) else value for value in distinct.tolist()]
    return _discrete(codes, seen, options, stated)


def _words(
    parts: Sequence[Column], options: ReadOptions, locate: Locate
) -> tuple[Array, ActionSpace]:
    text = next(part for part in parts if part.words is not None).scalars(locate)
    if len(parts) > 1 or options.declared_kind == "continuous":
        raise InputError(f"{locate(0)}, column {text.name!r}: {text.label(0)} is not a number")
    spellings: dict[str, str] = {}
    for word in text.words or ():
        # Single letters are left alone: as keys and chess pieces, b and B differ.
        bare = unicodedata.normalize("NFKC", word).strip(" \t\0.")
        other = spellings.setdefault(bare.casefold() if len(bare) > 1 else bare, word)
        if other != word and options.action_count is None:
            raise InputError(
                f"column {text.name!r} has both {other!a} and {word!a}: spell them alike, or pass "
                f"--action-count {len(text.words or ())} if they are different actions"
            )
    return _discrete(text.values, list(text.words or ()), options, None)


def _is_whole(values: Array) -> bool:
    return values.dtype.kind != "f" or bool(np.all(values == np.rint(values)))


def _kind(values: Array, stated: ActionSpace | None) -> str:
    if isinstance(stated, ContinuousActions) or values.shape[1] > 1 or not _is_whole(values):
        return "continuous"
    if stated is None and values.dtype.kind == "f":
        count = len(_distinct(values[:, 0])[0])
        if count > _MOST_DISCRETE_FLOATS:
            raise InputError(
                f"the actions are floats with {count} whole values: "
                "pass --action-kind discrete or --action-kind continuous"
            )
    return "discrete"


def _distinct(values: Array) -> tuple[Array, Array]:
    """As np.unique with its inverse, without the sort where a table of small integers will do."""
    low, high = float(values.min()), float(values.max())
    if max(-low, high) > _MOST_TABLE_ENTRIES or not _is_whole(values):
        return np.unique(values, return_inverse=True)
    offsets = values.astype(np.int64)
    offsets -= int(low)
    present = np.bincount(offsets) > 0
    codes = offsets if present.all() else (np.cumsum(present) - 1)[offsets]
    return np.flatnonzero(present) + int(low), codes


def _discrete(
    codes: Array, seen: list[int | float | str], options: ReadOptions, stated: ActionSpace | None
) -> tuple[Array, ActionSpace]:
    values, count = seen, options.action_count
    if isinstance(stated, DiscreteActions) and set(seen) <= set(stated.values):
        values = list(stated.values)
    if count is not None and count != len(values):
        values = list(range(count))
        if not set(seen) <= set(values):
            shown = ", ".join(map(repr, seen[:8])) + (", ..." if len(seen) > 8 else "")
            raise InputError(
                f"--action-count is {count}, but the {len(seen)} actions in the data ({shown}) "
                f"are not among 0 to {count - 1}"
            )
    if values != seen:
        index = {value: position for position, value in enumerate(values)}
        codes = np.array([index[value] for value in seen])[codes]
    return codes.astype(np.int64, copy=False), DiscreteActions(tuple(values))


def _continuous(
    values: Array, options: ReadOptions, locate: Locate, stated: ActionSpace | None
) -> tuple[Array, ActionSpace]:
    if values.dtype not in (np.float32, np.float64):
        values = values.astype(np.result_type(values.dtype, np.float32))
    low, high = axis_ranges(values)
    if options.action_low is not None:
        low, high = _declared_bounds(values, options, locate)
    elif isinstance(stated, ContinuousActions) and stated.size == values.shape[1]:
        low = np.where(np.isfinite(stated.low), np.minimum(stated.low, low), low)
        high = np.where(np.isfinite(stated.high), np.maximum(stated.high, high), high)
    return values, ContinuousActions(tuple(low.tolist()), tuple(high.tolist()))


def axis_ranges(values: Array) -> tuple[Array, Array]:
    """The least and greatest value in each column of [rows, size]."""
    # NumPy reduces down narrow columns slowly, so most rows are first folded into wide ones.
    fold, size = 256, values.shape[1]
    whole = len(values) // fold * fold
    if whole:
        wide = values[:whole].reshape(-1, fold * size)
        extremes = np.concatenate([wide.min(axis=0), wide.max(axis=0)]).reshape(-1, size)
        values = np.concatenate([extremes, values[whole:]])
    return values.min(axis=0), values.max(axis=0)


def _declared_bounds(values: Array, options: ReadOptions, locate: Locate) -> tuple[Array, Array]:
    size = values.shape[1]
    low, high = np.asarray(options.action_low), np.asarray(options.action_high)
    if not {low.size, high.size} <= {1, size}:
        raise InputError(f"the actions have {size} axes: give one bound, or {size}")
    low, high = np.broadcast_to(low, size), np.broadcast_to(high, size)
    if np.any(low >= high):
        raise InputError("--action-low must be below --action-high")
    slack = 1e-6 * np.maximum(np.abs(low), np.abs(high))  # A bound rounded to float32.
    outside = (values < low - slack) | (values > high + slack)
    if outside.any():
        row, axis = np.argwhere(outside)[0]
        raise InputError(
            f"{locate(int(row))}: action {values[row, axis]:g} lies outside --action-low "
            f"{low[axis]:g} and --action-high {high[axis]:g}"
        )
    return low, high
