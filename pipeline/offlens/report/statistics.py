"""Correlations and interquartile means, with a bootstrap over environments and runs.

A resample is a row of weights that counts how often each dataset was drawn, so every statistic
takes weights [resamples, datasets] and gives all its resamples at once.
"""

from collections.abc import Callable, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
RESAMPLES = 2000
FEWEST_FOR_CORRELATION = 3  # Two points always lie on a line.


class Estimate(NamedTuple):
    """A statistic and its 95% interval; None where undefined."""

    value: float | None = None
    low: float | None = None
    high: float | None = None


def resample(envs: Sequence[str], runs: Sequence[int]) -> Floats:
    """Draw environments, then runs within each. A run's datasets share an agent: they stay whole.

    A single run has nothing to vary, and gives no resamples.
    """
    groups = sorted(set(zip(envs, runs, strict=True)))
    if len(groups) < 2:
        return np.empty((0, len(envs)))
    rng = np.random.default_rng(0)

    def draw(times: int | NDArray[np.int64], choices: int) -> NDArray[np.int64]:
        return rng.multinomial(times, np.full(choices, 1 / choices), size=RESAMPLES)

    _, sizes = np.unique([env for env, _ in groups], return_counts=True)
    env_draws = draw(len(sizes), len(sizes))
    run_draws = np.hstack([draw(env_draws[:, i] * size, size) for i, size in enumerate(sizes)])
    column = {group: index for index, group in enumerate(groups)}
    return run_draws[:, [column[group] for group in zip(envs, runs, strict=True)]].astype(float)


def estimate(statistic: Callable[[Floats], Floats], resamples: Floats) -> Estimate:
    value = float(statistic(np.ones((1, resamples.shape[1])))[0])
    if np.isnan(value):
        return Estimate()
    draws = statistic(resamples)
    draws = draws[~np.isnan(draws)]
    if not len(draws):
        return Estimate(value)
    low, high = np.quantile(draws, [0.025, 0.975])
    return Estimate(value, float(low), float(high))


def correlation(method: str, x: Floats, y: Floats, resamples: Floats) -> Estimate:
    """Pearson's or Spearman's coefficient; undefined for a constant or for too few points."""
    if len(x) < FEWEST_FOR_CORRELATION:
        return Estimate()
    return estimate(partial({"pearson": pearson, "spearman": spearman}[method], x, y), resamples)


def mean(values: Floats, weights: Floats) -> Floats:
    return (weights * values).sum(axis=1) / weights.sum(axis=1)


def interquartile_mean(values: Floats, weights: Floats) -> Floats:
    """The mean of the middle half. A value that straddles a quartile counts in part."""
    order = np.argsort(values, kind="stable")
    reached = weights[:, order].cumsum(axis=1) / weights.sum(axis=1, keepdims=True)
    return mean(values[order], np.diff(reached.clip(0.25, 0.75), axis=1, prepend=0.25))


def pearson(x: Floats, y: Floats, weights: Floats) -> Floats:
    dx, dy = (_centred(values, weights) for values in (x, y))
    spread = np.sqrt(mean(dx * dx, weights) * mean(dy * dy, weights))
    return (mean(dx * dy, weights) / np.where(spread > 0, spread, np.nan)).clip(-1, 1)


def spearman(x: Floats, y: Floats, weights: Floats) -> Floats:
    return pearson(_ranks(x, weights), _ranks(y, weights), weights)


def _centred(values: Floats, weights: Floats) -> Floats:
    # Subtracting a drawn value first makes a constant exactly zero, not rounding noise.
    shifted = values - np.where(weights > 0, values, np.inf).min(axis=1, keepdims=True)
    return shifted - mean(shifted, weights)[:, None]


def _ranks(values: Floats, weights: Floats) -> Floats:
    """Each value's rank within each resample, up to a constant; ties share their mean rank."""
    order = np.argsort(values, kind="stable")
    below = np.pad(weights[:, order].cumsum(axis=1), ((0, 0), (1, 0)))
    first = np.searchsorted(values[order], values, side="left")
    last = np.searchsorted(values[order], values, side="right")
    return (below[:, first] + below[:, last]) / 2
