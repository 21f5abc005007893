"""Measures of a dataset with discrete actions and rewards that need nothing to compare it with."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from offlens.data.dataset import Dataset, Ending
from offlens.measures import Reference, state_ids
from offlens.measures.resolution import Lattice

DISCOUNT = 0.99
SWEEPS = 300
MIN_REVISITED = 0.2
_MAX_HALVINGS = 8


@dataclass(frozen=True)
class Wording:
    low: str
    high: str


# The candidates. Each is a property of Traits, from 0 to 1.
MEASURES = {
    "relative_action_variety": Wording(
        "the log mostly repeats one action in each state",
        "the log tries many actions in the same states",
    ),
    "unseen_mass": Wording(
        "nearly every step repeats one that was seen before",
        "many steps are the only one of their kind",
    ),
    "untried_actions": Wording(
        "most steps lead to states where every action was tried",
        "most steps lead to states with untried actions",
    ),
    "stitching_gain": Wording(
        "joining parts of episodes would gain little",
        "joining parts of episodes would gain much",
    ),
    "headroom": Wording(
        "the usual episode is close to the best ones",
        "the best episodes are far above the usual one",
    ),
}
# Advisors and tables from release 0.1 give this one the name of another measure.
FORMER_NAMES = {"action_variety": "relative_action_variety"}
# These only bound where the advice holds.
SIZES = ("steps", "actions", "continuous_axes")


class Traits:
    """Each is computed when it is first asked for."""

    def __init__(self, dataset: Dataset) -> None:
        self._data, self._reference = dataset, Reference.fit(dataset)
        self._cells = self._reference.resolution.observations
        self.steps, self.actions = dataset.steps, dataset.action_space.size
        self.continuous_axes = len(self._cells.centre) if isinstance(self._cells, Lattice) else 0
        self._states, self._successors = state_ids(dataset, self._reference)
        self._count = int(max(self._states.max(), self._successors.max())) + 1
        pairs, self._pair_of_step, self._visits = np.unique(
            self._states * self.actions + dataset.actions, return_inverse=True, return_counts=True
        )
        self._state_of_pair = pairs // self.actions
        self._terminal = np.zeros(self.steps, bool)
        self._terminal[dataset.episode_stops - 1] = dataset.endings == Ending.TERMINATED
        self._goes_on = ~self._terminal & (self._successors >= 0)

    @cached_property
    def unseen_mass(self) -> float:
        """The share of steps whose pair occurs once."""
        return float((self._visits == 1).sum() / self.steps)

    @cached_property
    def relative_action_variety(self) -> float:
        """The chance that two visits to a state differ in action, over a uniform choice's."""
        states = self._finest_states()
        visits = np.bincount(states)[states]
        _, pair, alike = np.unique(
            states * self.actions + self._data.actions, return_inverse=True, return_counts=True
        )
        if self.actions == 1 or not (again := visits > 1).any():
            return 0.0
        differing = (visits - alike[pair])[again] / (visits[again] - 1)
        return min(float(differing.mean()) / (1 - 1 / self.actions), 1.0)

    def _finest_states(self) -> NDArray[np.int64]:
        """In coarse cells even a deterministic policy seems to vary."""
        states, cells = self._states, self._cells
        for _ in range(_MAX_HALVINGS):
            if not isinstance(cells, Lattice):
                break
            cells = replace(cells, cell=cells.cell / 2)
            resolution = replace(self._reference.resolution, observations=cells)
            finer, _ = state_ids(self._data, replace(self._reference, resolution=resolution))
            if (np.bincount(finer)[finer] > 1).mean() < MIN_REVISITED:
                break
            states = finer
        return states

    @cached_property
    def untried_actions(self) -> float:
        """The share of successors in which some action was never taken."""
        tried = np.bincount(self._state_of_pair, minlength=self._count)
        reached = tried[self._successors[self._goes_on]]
        return float((reached < self.actions).mean()) if len(reached) else 0.0

    @cached_property
    def stitching_gain(self) -> float:
        """g / (g + the spread of returns), where g is what the best logged actions gain over the
        logged mix of them, in the data's own transition graph."""
        assert self._data.rewards is not None
        visits, owners = self._visits, self._state_of_pair
        rewards = np.bincount(self._pair_of_step, self._data.rewards) / visits
        moves, times = np.unique(
            (self._pair_of_step * self._count + self._successors)[self._goes_on], return_counts=True
        )
        sources, targets = np.divmod(moves, self._count)
        chances = DISCOUNT * times / visits[sources]
        shares = visits / np.bincount(self._states)[owners]
        firsts = np.flatnonzero(np.diff(owners, prepend=-1))

        def backed_up(values: NDArray[np.float64]) -> NDArray[np.float64]:
            return rewards + np.bincount(sources, chances * values[targets], len(rewards))

        best, logged = np.zeros((2, self._count))
        for _ in range(SWEEPS):
            best[owners[firsts]] = np.maximum.reduceat(backed_up(best), firsts)
            logged[owners[firsts]] = np.add.reduceat(shares * backed_up(logged), firsts)
        starts = self._states[self._data.episode_stops - self._data.episode_lengths]
        gain = float((best - logged)[starts].mean())
        if gain <= 1e-9 * np.abs(best).max():
            return 0.0
        returns = self._data.whole_returns(DISCOUNT)
        return gain / (gain + (float(returns.std()) if len(returns) else 0))

    @cached_property
    def headroom(self) -> float:
        """How far the mean return is below the best tenth of episodes, the worst tenth being 1."""
        returns = np.sort(self._data.whole_returns())
        if not len(returns) or returns[0] == returns[-1]:
            return 0.5
        tenth = max(len(returns) // 10, 1)
        worst, best = returns[:tenth].mean(), returns[-tenth:].mean()
        return float((best - returns.mean()) / (best - worst))
