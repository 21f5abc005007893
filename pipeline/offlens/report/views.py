"""Densities that show where datasets lie. They are plain JSON, so a stage can store them."""

from collections import Counter
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from offlens.data.dataset import Dataset
from offlens.data.spaces import DiscreteActions
from offlens.report.binning import MIN_COUNT, Axis, Cells, binned

MOST_ACTIONS = 6  # as many as colours tell apart; rarer ones are shown together
OTHERS, MIXED = "(others)", "(no clear lead)"
_ROWS = 50_000  # per dataset: more would not change the picture
_FITTED_ROWS = 600  # per dataset, for the principal components, and in memory at once as floats
_SHADES = 20  # The most values that a cell's mean action is rounded to.
_LEAD = 1.5  # How many times as often as the next an action is taken where it leads.

Rows = NDArray[np.int64]
Points = NDArray[np.float64]


def state_views(datasets: Sequence[Dataset]) -> list[dict[str, Any]]:
    """A view of each dataset of one environment, all on the same axes.

    A grid world gives {"kind": "visits", "counts": [y][x]}. Others give {"kind": "states"} with
    each cell's lower edges "x" and "y", "share" of steps and "action"; and "x_width", "y_width",
    "x_title", "y_title", "action_title" and "action_names", which is None for continuous actions;
    those have an "action_range". Cells with fewer than MIN_COUNT steps are left out of both.
    """
    if all("visits" in dataset.origin for dataset in datasets):
        maps = [np.asarray(dataset.origin["visits"]) for dataset in datasets]
        return [{"kind": "visits", "counts": (m * (m >= MIN_COUNT)).tolist()} for m in maps]
    rng = np.random.default_rng(0)
    rows = [rng.choice(d.steps, min(_ROWS, d.steps), replace=False) for d in datasets]
    points, titles = _plane(datasets, rows, rng)
    (x, y), cells = binned(points)
    actions, legend = _actions(datasets, rows, cells)
    shared = {"kind": "states", "x_title": titles[0], "y_title": titles[1], **legend}
    return [
        shared
        | {"x_width": x.width, "x": [x.start(index) for index in found.bins[:, 0].tolist()]}
        | {"y_width": y.width, "y": [y.start(index) for index in found.bins[:, 1].tolist()]}
        | {"share": found.shares, "action": taken}
        for found, taken in zip(cells, actions, strict=True)
    ]


def _plane(
    datasets: Sequence[Dataset], rows: list[Rows], rng: np.random.Generator
) -> tuple[list[Points], list[str]]:
    samples = list(zip(datasets, rows, strict=True))
    width = datasets[0].observations[0].size
    if width == 1:
        points = [np.column_stack([_step_in_episode(d, r), _states(d, r)]) for d, r in samples]
        return points, ["Step in episode", "Observation"]
    if width == 2:
        return [_states(d, r) for d, r in samples], ["Observation 0", "Observation 1"]
    centred = np.concatenate([_states(d, r[:_FITTED_ROWS]) for d, r in samples])
    mean, units = centred.mean(axis=0), np.ones(width)
    centred -= mean
    # A vector's features have units of their own; an image's rare pixels must not be blown up.
    if datasets[0].observations.ndim == 2:
        spread = centred.std(axis=0)
        units = np.where(spread > 0, spread, 1)
        centred /= units
    axes = _principal_axes(centred, rng)
    shares = ((centred @ axes) ** 2).sum(axis=0) / (np.vdot(centred, centred) or 1)
    axes /= units[:, None]

    def project(dataset: Dataset, sample: Rows) -> Points:
        batches = np.split(sample, range(_FITTED_ROWS, len(sample), _FITTED_ROWS))
        return np.concatenate([(_states(dataset, batch) - mean) @ axes for batch in batches])

    titles = [f"PC {i + 1} ({share:.0%} of variance)" for i, share in enumerate(shares)]
    return [project(d, r) for d, r in samples], titles


def _states(dataset: Dataset, rows: Rows) -> Points:
    return dataset.observations[rows].reshape(len(rows), -1).astype(np.float64)


def _principal_axes(centred: Points, rng: np.random.Generator) -> Points:
    """The first two, by a randomised SVD: a full one of large images would take minutes."""
    basis = rng.standard_normal((centred.shape[1], 12))
    for _ in range(4):
        basis = np.linalg.qr(centred.T @ (centred @ basis)).Q
    reduced = centred @ basis
    axes = basis @ np.linalg.eigh(reduced.T @ reduced).eigenvectors[:, :-3:-1]
    # An axis's sign is arbitrary: make its largest loading positive.
    return axes * np.sign(axes[np.abs(axes).argmax(axis=0), [0, 1]])


def _step_in_episode(dataset: Dataset, rows: Rows) -> Rows:
    starts = dataset.episode_stops - dataset.episode_lengths
    return rows - starts[np.searchsorted(dataset.episode_stops, rows, side="right")]


def _actions(
    datasets: Sequence[Dataset], rows: list[Rows], cells: list[Cells]
) -> tuple[list[list[Any]], dict[str, Any]]:
    """What is done in each cell of each dataset, and the legend for it."""
    by_cell = [_by_cell(d.actions[r], c) for d, r, c in zip(datasets, rows, cells, strict=True)]
    spaces = [d.action_space for d in datasets if isinstance(d.action_space, DiscreteActions)]
    if not spaces:
        title = "Mean action" if datasets[0].action_space.size == 1 else "Mean action 0"
        means, ends = _coarse_means(by_cell)
        return means, {"action_title": title, "action_names": None, "action_range": ends}
    leaders = [
        [_leader(taken, space) for taken in groups]
        for groups, space in zip(by_cell, spaces, strict=True)
    ]
    led = Counter(name for names in leaders for name in names if name != MIXED)
    common = dict(led.most_common(MOST_ACTIONS))
    shown = [[n if n in common or n == MIXED else OTHERS for n in names] for names in leaders]
    used = {name for names in shown for name in names}
    declared = [str(value) for space in spaces for value in space.values]
    names = [name for name in dict.fromkeys([*declared, OTHERS, MIXED]) if name in used]
    return shown, {"action_title": "Usual action", "action_names": names}


def _by_cell(actions: NDArray[Any], cells: Cells) -> list[NDArray[Any]]:
    order = np.argsort(cells.of_row, kind="stable")[np.count_nonzero(cells.of_row < 0) :]
    return np.split(actions[order], np.cumsum(cells.counts))[:-1]


def _leader(taken: NDArray[Any], space: DiscreteActions) -> str:
    indices, counts = np.unique(taken, return_counts=True)
    second, first = np.sort(np.append(counts, 0))[-2:]
    beyond_chance = first - second >= 2 * np.sqrt(first + second)
    leads = beyond_chance and first >= max(MIN_COUNT, _LEAD * second)
    return str(space.values[indices[counts.argmax()]]) if leads else MIXED


def _coarse_means(by_cell: list[list[NDArray[Any]]]) -> tuple[list[list[float]], list[float]]:
    """Binned, because the mean of a cell in which all did the same is each row's own action."""
    firsts = [[taken[:, 0].astype(np.float64) for taken in groups] for groups in by_cell]
    if not any(firsts):
        return [[] for _ in firsts], []
    axis = Axis.fit([np.sort(np.concatenate(groups)) for groups in firsts if groups], _SHADES)
    ends = axis.first + 1, axis.last - 1
    # Clipped first, so that one extreme action cannot be worked out from its cell's mean.
    low, high = axis.start(ends[0]), axis.start(ends[1] + 1)
    means = [np.array([taken.clip(low, high).mean() for taken in groups]) for groups in firsts]
    bins = [axis.index(own).clip(*ends).tolist() for own in means]
    return [[axis.start(index + 0.5) for index in own] for own in bins], [low, high]
