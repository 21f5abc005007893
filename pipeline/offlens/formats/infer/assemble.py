"""From columns with known roles to a Dataset. Every foreign format comes through here."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from offlens._util.errors import InputError
from offlens.data.columns import Array, Column, Locate, row_number, side_by_side
from offlens.data.dataset import Dataset, Ending
from offlens.data.spaces import ActionSpace
from offlens.formats.infer.actions import encode_actions
from offlens.formats.infer.episodes import Marks, arrange, begun_late, find_endings, find_stops
from offlens.formats.options import ReadOptions

Columns = Mapping[str, Sequence[Column]]  # Role -> its parts.


def assemble(
    columns: Columns,
    options: ReadOptions,
    *,
    locate: Locate = row_number,
    final_rows: Array | None = None,
    stated_actions: ActionSpace | None = None,
) -> Dataset:
    """`final_rows` flags rows that hold only an observation; their other values are fillers."""
    count = _row_count(columns)
    observations = side_by_side(columns["observation"], locate)
    actions, space = encode_actions(columns["action"], options, locate, stated_actions)
    rewards = columns["reward"][0].numbers(locate) if "reward" in columns else None
    successors = _successors(columns, observations, locate)

    arranged = arrange(_marks(columns, count, final_rows, locate), options, locate)
    final_sources = None
    if final_rows is not None:
        marks, final_sources = _without_final_rows(arranged.marks, columns, locate)
        arranged = replace(arranged, marks=marks)
    rows = arranged.marks.rows
    untouched = len(rows) == count and bool(np.all(rows[1:] > rows[:-1]))

    def ordered(values: Array) -> Array:
        return values if untouched else np.take(values, rows, axis=0)

    steps = ordered(observations)
    jumps = None if successors is None else _jumps(steps, ordered(successors))
    stops = find_stops(arranged, jumps, options, locate)
    endings = find_endings(arranged, stops, options.horizon)

    has_final = np.full(len(stops), successors is not None)
    finals = np.zeros((len(stops), *steps.shape[1:]), steps.dtype)
    if successors is not None:
        finals[:] = successors[rows[stops - 1]]
    elif final_sources is not None:
        has_final = _check_final_rows(final_sources, rows, stops, endings, columns, locate)
        finals[has_final] = observations[final_sources[stops - 1][has_final]]
    late = begun_late(arranged.marks, stops)
    # Once marked as cut, a terminal state would be bootstrapped from if it stayed a successor.
    has_final &= ~(late & (endings == Ending.TERMINATED))
    finals[~has_final] = 0
    endings[late] = Ending.CUT

    names = [part.name for part in columns["observation"] if part.words is None]
    origin: dict[str, Any] = {"observation_columns": names} if len(names) > 1 else {}
    return Dataset(
        observations=steps,
        actions=ordered(actions),
        rewards=None if rewards is None else ordered(np.ascontiguousarray(rewards, np.float64)),
        episode_stops=stops,
        endings=endings,
        final_observations=finals,
        has_final=has_final,
        action_space=space,
        origin=origin,
    )


def _row_count(columns: Columns) -> int:
    first, *others = (part for parts in columns.values() for part in parts)
    for part in others:
        if len(part.values) != len(first.values):
            raise InputError(
                f"{first.name!r} has {len(first.values):,} rows, "
                f"but {part.name!r} has {len(part.values):,}"
            )
    for part in (first, *others):
        if part.values.size == 0:
            raise InputError(f"{part.name!r} is empty")
    return len(first.values)


def _marks(columns: Columns, count: int, final_rows: Array | None, locate: Locate) -> Marks:
    marks = {}
    for role, (column, *_) in columns.items():
        if role in ("terminal", "timeout", "done", "start"):
            marks[role] = column.flags(locate)
        elif role in ("episode", "stream"):
            marks[role] = column.scalars(locate).values
        elif role == "step":
            marks[role] = column.numbers(locate)
    return Marks(np.arange(count), final=final_rows, **marks)


def _successors(columns: Columns, observations: Array, locate: Locate) -> Array | None:
    if "next_observation" not in columns:
        return None
    successors = side_by_side(columns["next_observation"], locate)
    if successors.shape != observations.shape:
        raise InputError(
            f"observations have shape {observations.shape[1:]} and next observations "
            f"{successors.shape[1:]}: name them with --column next_observation=NAMES, "
            "or ignore them with --column next_observation="
        )
    return successors


def _jumps(observations: Array, successors: Array) -> Array:
    """Rows whose next observation is not the observation of the row below."""
    count = len(observations)
    below, claimed = observations.reshape(count, -1)[1:], successors.reshape(count, -1)[:-1]
    jumps = np.zeros(count, np.bool_)
    band = max(1, 2**18 // below.shape[1])
    for top in range(0, count - 1, band):
        a, b = below[top : top + band], claimed[top : top + band]
        differing = np.flatnonzero(a != b)
        if a.dtype.kind == "f" or b.dtype.kind == "f":  # One copy may be rounded to float32.
            close = np.isclose(a.ravel()[differing], b.ravel()[differing], rtol=2e-7, atol=0)
            differing = differing[~close]
        jumps[top + differing // a.shape[1]] = True
    return jumps


def _without_final_rows(marks: Marks, columns: Columns, locate: Locate) -> tuple[Marks, Array]:
    """The steps alone, and for each the source row of the final observation after it, or -1."""
    assert marks.final is not None
    stray = marks.final & np.roll(marks.final | marks.last_of_run(marks.stream, marks.episode), 1)
    if stray.any():
        raise _no_action(int(marks.rows[stray.argmax()]), columns, locate)
    before_final = np.roll(marks.final, -1)
    sources = np.where(before_final, np.roll(marks.rows, -1), -1)
    # Some logs put the end flag beside the final observation, not on the last step.
    moved = {
        role: flag | (np.roll(flag, -1) & before_final)
        for role in ("terminal", "timeout", "done")
        if (flag := getattr(marks, role)) is not None
    }
    kept = np.flatnonzero(~marks.final)
    return replace(marks, final=None, **moved).take(kept), sources[kept]


def _check_final_rows(
    sources: Array, rows: Array, stops: Array, endings: Array, columns: Columns, locate: Locate
) -> Array:
    inside = sources >= 0
    has_final = inside[stops - 1]
    inside[stops - 1] = False
    if inside.any():
        raise _no_action(int(sources[inside.argmax()]), columns, locate)
    short = ~has_final & (endings != Ending.CUT)
    if short.any():
        index = int(short.argmax())
        row = int(rows[stops[index] - 1])
        label = columns["episode"][0].label(row) if "episode" in columns else index
        raise InputError(
            f"episode {label} ends at {locate(row)} with no final observation, while the row "
            f"without an action at {locate(int(sources.max()))} gives another episode one"
        )
    return has_final


def _no_action(row: int, columns: Columns, locate: Locate) -> InputError:
    return InputError(
        f"{locate(row)}, column {columns['action'][0].name!r}: the value is missing or NaN, "
        "and the row does not end an episode"
    )
