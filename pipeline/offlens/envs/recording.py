"""Steps as they are played, put in order by episode and joined into a Dataset."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from offlens.data.dataset import Dataset, Ending
from offlens.data.spaces import ActionSpace, DiscreteActions

Array = NDArray[Any]

_TURNS_PER_BLOCK = 256


@dataclass(frozen=True)
class Recording:
    """Episodes with consecutive seeds, one after the other.

    `steps` holds "observations", "actions" and "rewards", and for a grid world "cells": the
    agent's x and y, and the grid's width and height. The other arrays have a row per episode.
    """

    first_seed: int
    steps: dict[str, Array]
    lengths: Array
    endings: Array
    finals: Array

    def first(self, count: int) -> "Recording":
        """So many steps, which may cut the last episode short."""
        stops = self.lengths.cumsum()
        kept = slice(np.searchsorted(stops, count) + 1 if count else 0)
        lengths, endings, finals = (
            own[kept].copy() for own in (self.lengths, self.endings, self.finals)
        )
        if beyond := lengths.sum() - count:
            lengths[-1] -= beyond
            endings[-1], finals[-1] = Ending.CUT, self.steps["observations"][count]
        steps = {name: column[:count] for name, column in self.steps.items()}
        return Recording(self.first_seed, steps, lengths, endings, finals)


class Tape:
    """Takes the steps of many episodes a turn at a time."""

    def __init__(self) -> None:
        self._turns: list[dict[str, Any]] = []
        self._blocks: list[dict[str, Array]] = []
        self._endings: dict[int, tuple[Ending, Array]] = {}

    def add_turn(self, **columns: Array | list[Any]) -> None:
        """Each has a row per episode, and `seeds` says whose it is."""
        if len(self._turns) == _TURNS_PER_BLOCK:  # Small arrays take several times their size.
            self._blocks.append(_joined(self._turns))
        self._turns.append(columns)

    def add_ending(self, seed: int, ending: Ending, final_observation: Array) -> None:
        self._endings[seed] = ending, final_observation

    def finish(self) -> Recording:
        self._blocks.append(_joined(self._turns))
        steps = _joined(self._blocks)
        seeds = steps.pop("seeds")
        first_seed, order = int(seeds.min()), seeds.argsort(kind="stable")
        endings, finals = zip(*(self._endings[seed] for seed in sorted(self._endings)), strict=True)
        return Recording(
            first_seed,
            {name: column.take(order, 0) for name, column in steps.items()},
            np.bincount(seeds - first_seed),
            np.array(endings, np.uint8),
            np.array(finals),
        )


def _joined(parts: list[dict[str, Any]]) -> dict[str, Array]:
    """Empties `parts`."""
    joined = {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}
    parts.clear()
    return joined


def join(parts: Sequence[Recording], space: ActionSpace, origin: dict[str, Any]) -> Dataset:
    steps = _joined([part.steps for part in parts]) if len(parts) > 1 else parts[0].steps
    seeds = [{"first": part.first_seed, "count": len(part.lengths)} for part in parts]
    origin = origin | {"episode_seeds": seeds}
    if "cells" in steps:
        # A grid world shows only what lies ahead, so the observations do not say where that was.
        x, y, width, height = steps["cells"].T
        visits = np.zeros((height.max(), width.max()), int)
        np.add.at(visits, (y, x), 1)
        origin["visits"] = visits.tolist()

    observations, actions = steps["observations"], steps["actions"]
    shape = observations.shape[1:] or (1,)
    if isinstance(space, DiscreteActions):
        actions = actions.astype(np.int64) - int(space.values[0])
    else:
        actions = actions.reshape(-1, space.size)
    endings = np.concatenate([part.endings for part in parts])
    return Dataset(
        observations=observations.reshape(-1, *shape),
        actions=actions,
        rewards=steps["rewards"],
        episode_stops=np.concatenate([part.lengths for part in parts]).cumsum(dtype=np.int64),
        endings=endings,
        final_observations=np.concatenate([part.finals for part in parts]).reshape(-1, *shape),
        has_final=np.ones(len(endings), bool),
        action_space=space,
        name=origin["scheme"],
        origin=origin,
    )
