"""Small samples that show where datasets lie. They are plain JSON, so a stage can store them."""

from collections import Counter
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from offlens.datasets.dataset import Dataset
from offlens.datasets.spaces import DiscreteActions

POINTS = 600  # per dataset: more only overplots a small panel
MOST_ACTIONS = 7  # as many as colours tell apart; rarer ones are shown together


def state_views(datasets: Sequence[Dataset]) -> list[dict[str, Any]]:
    """A view of each dataset of one environment, all on the same axes.

    A grid world gives {"kind": "visits", "counts": [y][x]}. Others give {"kind": "states", "x",
    "y", "action", "x_title", "y_title", "action_title", "action_names"}, where "action_names" is
    None for continuous actions.
    """
    if all("visits" in dataset.origin for dataset in datasets):
        return [{"kind": "visits", "counts": dataset.origin["visits"]} for dataset in datasets]
    rng = np.random.default_rng(0)
    # In random order, so that no part of an episode is always drawn on top.
    rows = [rng.choice(d.steps, min(POINTS, d.steps), replace=False) for d in datasets]
    points, titles = _plane(datasets, rows, rng)
    actions, legend = _actions(datasets, rows)
    x, y = (_rounded(axis) for axis in points.T)
    stops = np.cumsum([len(sample) for sample in rows])
    parts = [slice(stop - len(sample), stop) for stop, sample in zip(stops, rows, strict=True)]
    shared = {"kind": "states", "x_title": titles[0], "y_title": titles[1], **legend}
    return [shared | {"x": x[part], "y": y[part], "action": actions[part]} for part in parts]


def _plane(
    datasets: Sequence[Dataset], rows: list[NDArray[np.int64]], rng: np.random.Generator
) -> tuple[NDArray[np.float64], list[str]]:
    samples = list(zip(datasets, rows, strict=True))
    states = np.concatenate([d.observations[r].reshape(len(r), -1) for d, r in samples])
    if states.shape[1] == 1:
        steps = np.concatenate([_step_in_episode(d, r) for d, r in samples])
        return np.column_stack([steps, states]).astype(float), ["Step in episode", "Observation"]
    if states.shape[1] == 2:
        return states.astype(float), ["Observation 0", "Observation 1"]
    centred = states.astype(float)
    centred -= centred.mean(axis=0)
    # A vector's features have units of their own; an image's rare pixels must not be blown up.
    if datasets[0].observations.ndim == 2:
        spread = centred.std(axis=0)
        centred /= np.where(spread > 0, spread, 1)
    points = _principal_components(centred, rng)
    shares = (points**2).sum(axis=0) / (np.vdot(centred, centred) or 1)
    return points, [f"PC {i + 1} ({share:.0%} of variance)" for i, share in enumerate(shares)]


def _principal_components(
    centred: NDArray[np.float64], rng: np.random.Generator
) -> NDArray[np.float64]:
    """The first two, by a randomised SVD: a full one of large images would take minutes."""
    basis = rng.standard_normal((centred.shape[1], 12))
    for _ in range(4):
        basis = np.linalg.qr(centred.T @ (centred @ basis)).Q
    reduced = centred @ basis
    axes = basis @ np.linalg.eigh(reduced.T @ reduced).eigenvectors[:, :-3:-1]
    # An axis's sign is arbitrary: make its largest loading positive.
    return centred @ (axes * np.sign(axes[np.abs(axes).argmax(axis=0), [0, 1]]))


def _step_in_episode(dataset: Dataset, rows: NDArray[np.int64]) -> NDArray[np.int64]:
    starts = dataset.episode_stops - dataset.episode_lengths
    return rows - starts[np.searchsorted(dataset.episode_stops, rows, side="right")]


def _actions(
    datasets: Sequence[Dataset], rows: list[NDArray[np.int64]]
) -> tuple[list[Any], dict[str, Any]]:
    samples = [(d.action_space, d.actions[r]) for d, r in zip(datasets, rows, strict=True)]
    spaces = [space for space, _ in samples if isinstance(space, DiscreteActions)]
    if not spaces:
        title = "Action" if samples[0][0].size == 1 else "Action 0"
        first = np.concatenate([actions[:, 0] for _, actions in samples]).astype(float)
        return _rounded(first), {"action_title": title, "action_names": None}
    taken = [
        str(space.values[index])
        for space, (_, actions) in zip(spaces, samples, strict=True)
        for index in actions
    ]
    common = dict(Counter(taken).most_common(MOST_ACTIONS))
    declared = dict.fromkeys(str(value) for space in spaces for value in space.values)
    names = [name for name in declared if name in common]
    shown = [name if name in common else "(others)" for name in taken]
    names += ["(others)"] if shown != taken else []
    return shown, {"action_title": "Action", "action_names": names}


def _rounded(values: NDArray[np.float64]) -> list[float]:
    """To a ten-thousandth of the range, which is finer than a pixel."""
    return values.round(4 - int(np.floor(np.log10(np.ptp(values) or 1)))).tolist()
