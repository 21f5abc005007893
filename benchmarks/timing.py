"""Timing several contenders side by side."""

import time
from collections.abc import Callable
from typing import Any


def race(contenders: dict[str, Callable[[], Any]], rounds: int) -> dict[str, tuple[float, Any]]:
    """Each one's best time and its result. They take turns, so a busy spell slows them all."""
    best: dict[str, tuple[float, Any]] = {}
    for _ in range(rounds):
        for name, contender in contenders.items():
            start = time.perf_counter()
            result = contender()
            seconds = time.perf_counter() - start
            if name not in best or seconds < best[name][0]:
                best[name] = seconds, result
    return best
