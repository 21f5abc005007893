"""The record that every reader and collector ends in."""

from dataclasses import dataclass, field
from enum import IntEnum
from typing import Any

import numpy as np
from numpy.typing import NDArray

from offlens.datasets.spaces import ActionSpace


class Ending(IntEnum):
    TERMINATED = 0
    TRUNCATED = 1  # A time limit: the episode is whole, and training bootstraps through it.
    CUT = 2  # The recording stopped: the rows count for coverage and training, not for returns.


@dataclass(frozen=True, eq=False)
class Dataset:
    """Steps in order, episode after episode.

    A step's successor is the next row, or at an episode's last step its final observation.
    """

    observations: NDArray[Any]  # [steps, *shape], in the type that the source gave
    actions: NDArray[Any]  # [steps] int64 indices, or [steps, size] floats
    rewards: NDArray[np.float64] | None  # [steps]
    episode_stops: NDArray[np.int64]  # [episodes], one past each episode's last row
    endings: NDArray[np.uint8]  # [episodes] of Ending
    final_observations: NDArray[Any]  # [episodes, *shape], zeros where there is none
    has_final: NDArray[np.bool_]  # [episodes]
    action_space: ActionSpace
    name: str = "dataset"
    origin: dict[str, Any] = field(default_factory=dict)  # How it was made; plain JSON values.

    @property
    def steps(self) -> int:
        return len(self.actions)

    @property
    def episode_lengths(self) -> NDArray[np.int64]:
        return np.diff(self.episode_stops, prepend=0)
