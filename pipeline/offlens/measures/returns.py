"""The spread of returns, and their place in a range of returns (TQ)."""

import math
from dataclasses import dataclass
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

Number = TypeVar("Number", bound=Any)

_ALIKE = 1e-6  # Of the range of returns. Sums of the same float32 rewards may differ by rounding.
_STRETCH = 3  # Less loses heavy tails; more only widens the intervals of mildly skewed returns.


def on_tq_scale(returns: Number, low: Number, high: Number) -> Number:
    """0 at `low` and 1 at `high`, for numbers, arrays and polars expressions alike."""
    return (returns - low) / (high - low)


@dataclass(frozen=True)
class ReturnRange:
    """The returns at which TQ is 0 and 1."""

    low: float | None
    high: float | None

    def tq(self, mean_return: float | None) -> float | None:
        if mean_return is None or self.low is None or self.high is None or self.high <= self.low:
            return None
        return on_tq_scale(mean_return, self.low, self.high)

    def alike(self, least: float, most: float) -> bool:
        """Whether two returns are the same for all that TQ can tell."""
        low, high = self.tq(least), self.tq(most)
        return low is not None and high is not None and high - low <= _ALIKE


def return_measures(returns: NDArray[np.float64], scale: ReturnRange) -> dict[str, Any]:
    count = len(returns)
    mean = float(returns.mean()) if count else None
    std = float(returns.std(ddof=1)) if count > 1 else None
    ordered = np.sort(returns)
    low = high = None
    if mean is not None and std is not None:
        low, high = tq_interval(count, mean, std, float(ordered[0]), float(ordered[-1]), scale)
    # Interpolated by hand, because np.quantile alone takes 10 ms to import what it needs.
    places = np.linspace(0, count - 1, 5)
    quartiles = np.interp(places, np.arange(count), ordered).tolist() if count else [None] * 5
    names = "return_min", "return_q1", "return_median", "return_q3", "return_max"
    return {
        "mean_return": mean,
        "return_std": std,
        **dict(zip(names, quartiles, strict=True)),
        "tq": scale.tq(mean),
        "tq_low": low,
        "tq_high": high,
        "tq_min_return": scale.low,
        "tq_max_return": scale.high,
    }


def tq_interval(
    episodes: int, mean: float, std: float, least: float, most: float, scale: ReturnRange
) -> tuple[float | None, float | None]:
    """A 95% interval: Student's t, widened on each side for a kind of episode that the log missed.

    It takes only values that a baseline stores, so that an older baseline migrates exactly.
    """
    if scale.low is None or scale.high is None:
        return None, None
    student = student_t_975(episodes - 1) * std / math.sqrt(episodes)
    # Episodes of a kind this common are absent from 2.5% of logs (Clopper and Pearson).
    missed = 1 - 0.025 ** (1 / episodes)
    below, above = mean - least, most - mean
    low = mean - math.hypot(student, missed * max(_reach(below, above), mean - scale.low))
    high = mean + math.hypot(student, missed * max(_reach(above, below), scale.high - mean))
    if scale.alike(least, most):
        # The scale's ends are means, which a rare reward may exceed any number of times. With no
        # such reward in the log to show its size, nothing on the scale is ruled out.
        low, high = min(low, scale.low), max(high, scale.high)
    return scale.tq(low), scale.tq(high)


def _reach(tail: float, opposite: float) -> float:
    """How far from the mean a missed episode may lie: the longer tail likely goes on unseen."""
    if tail >= _STRETCH * opposite:
        return _STRETCH * tail
    return tail * tail / opposite if tail > opposite > 0 else tail


def student_t_975(freedom: int) -> float:
    """The 97.5th percentile of Student's t to within 0.001, since the base install has no SciPy."""
    if freedom <= 4:
        return (12.706205, 4.302653, 3.182446, 2.776445)[freedom - 1]
    z = 1.959964
    terms = (  # Fisher's expansion in powers of 1 / freedom.
        z,
        (z**3 + z) / 4,
        (5 * z**5 + 16 * z**3 + 3 * z) / 96,
        (3 * z**7 + 19 * z**5 + 17 * z**3 - 15 * z) / 384,
        (79 * z**9 + 776 * z**7 + 1482 * z**5 - 1920 * z**3 - 945 * z) / 92160,
    )
    return sum(term / freedom**power for power, term in enumerate(terms))
