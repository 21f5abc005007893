"""What a dataset's states, pairs and transitions come to at one resolution."""

import math
from dataclasses import dataclass
from itertools import chain
from typing import Any

import numpy as np
from numpy.typing import NDArray

from offlens.data.dataset import Ending
from offlens.data.stream import RowStream, StreamedDataset
from offlens.measures import _core
from offlens.measures.calibration import fit_grid
from offlens.measures.keys import label_rows
from offlens.measures.resolution import Exact, Resolution, quantised

ENDED = _core.UNKNOWN - 1  # What follows a termination whose final observation was not stored.
REWARD_EDGES = 100
CURVE_POINTS = 100


def label_states(
    dataset: StreamedDataset, resolution: Resolution
) -> tuple[NDArray[np.uint32], NDArray[np.uint32]]:
    """Each step's state and successor. States that only end episodes take the highest ids."""
    columns = dataset.observations, dataset.final_observations
    ids = label_rows(chain.from_iterable(quantised(c, resolution.observations) for c in columns))
    states, finals = ids[: dataset.steps], ids[dataset.steps :]
    successors = np.roll(states, -1)
    last_rows = dataset.episode_stops - 1
    if len(finals) < len(last_rows):
        successors[last_rows] = np.where(dataset.endings == Ending.TERMINATED, ENDED, _core.UNKNOWN)
        last_rows = last_rows[dataset.has_final()]
    successors[last_rows] = finals
    return states, successors


@dataclass(frozen=True)
class Coverage:
    states: _core.Spectrum
    pairs: _core.Spectrum
    outcome_entropy: float | None
    action_variety: float | None

    @classmethod
    def of(cls, dataset: StreamedDataset, resolution: Resolution) -> "Coverage":
        states, successors = label_states(dataset, resolution)
        actions = dataset.actions
        if isinstance(actions, RowStream):
            actions = label_rows(quantised(actions, resolution.actions))
        return cls(*_core.tally_steps(states, actions, successors, _reward_levels(dataset)))

    def measures(self, reference: "Coverage | None") -> dict[str, Any]:
        pairs, outcome = self.pairs, self.outcome_entropy
        entropy = pairs.plug_in_entropy()
        return {
            "unique_states": self.states.distinct(),
            "unique_state_actions": pairs.distinct(),
            "unseen_mass": pairs.unseen_mass(),
            "revisited_share": 1 - self.states.unseen_mass(),
            "action_variety": self.action_variety,
            "entropy": entropy,
            "entropy_miller_madow": pairs.miller_madow_entropy(),
            "entropy_chao_shen": pairs.chao_shen_entropy(),
            "state_entropy": self.states.plug_in_entropy(),
            "outcome_entropy": outcome,
            "transition_entropy": None if outcome is None else entropy + outcome,
            **_against(pairs, reference.pairs if reference else None),
            "coverage_curve": _coverage_curve(pairs),
            "occupancy_curve": _occupancy_curve(pairs),
        }


def _reward_levels(dataset: StreamedDataset) -> NDArray[np.float64] | None:
    """Binned unless whole: otherwise the least noise would make every outcome a new one."""
    if dataset.rewards is None:
        return None
    rewards = np.ascontiguousarray(dataset.rewards, np.float64)
    column = RowStream.of(rewards)
    grid = fit_grid(column, REWARD_EDGES)
    return rewards if isinstance(grid, Exact) else np.vstack([*quantised(column, grid)]).ravel()


def _against(pairs: _core.Spectrum, reference: _core.Spectrum | None) -> dict[str, float | None]:
    if reference is None:
        return dict.fromkeys(["saco", "log_saco", "saco_matched"])
    ours, theirs = pairs.distinct(), reference.distinct()
    rows = min(pairs.rows(), reference.rows())
    return {
        "saco": ours / theirs,
        "log_saco": math.log(ours) / math.log(theirs) if theirs > 1 else None,
        "saco_matched": pairs.rarefied(rows) / reference.rarefied(rows),
    }


def _coverage_curve(pairs: _core.Spectrum) -> dict[str, list[float]]:
    rows = _whole_points(np.linspace(0, pairs.rows(), CURVE_POINTS + 1).clip(1))
    return {"rows": [*rows], "pairs": [pairs.rarefied(sample) for sample in rows]}


def _occupancy_curve(pairs: _core.Spectrum) -> dict[str, list[float]]:
    times, things = np.array(pairs.entries()[::-1]).T
    ranks = _whole_points(np.geomspace(1, pairs.distinct(), CURVE_POINTS))
    shares = times[np.searchsorted(np.cumsum(things), ranks)] / pairs.rows()
    return {"rank": [*ranks], "share": shares.tolist()}


def _whole_points(points: NDArray[Any]) -> list[int]:
    return sorted({round(point) for point in points.tolist()})
