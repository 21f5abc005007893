"""The record that every reader and collector ends in."""

import os
from dataclasses import dataclass, field, replace
from enum import IntEnum
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from offlens._util.errors import InputError
from offlens.data.columns import parts_of, require_finite
from offlens.data.spaces import ActionSpace, DiscreteActions


class Ending(IntEnum):
    TERMINATED = 0
    TRUNCATED = 1  # A time limit: the episode is whole, and training bootstraps through it.
    CUT = 2  # The recording stopped: the rows count for coverage and training, not for returns.


class Episodes:
    """What follows from rewards and boundaries alone, in memory or streamed."""

    rewards: NDArray[np.float64] | None
    episode_stops: NDArray[np.int64]
    endings: NDArray[np.uint8]

    @property
    def episode_lengths(self) -> NDArray[np.int64]:
        return np.diff(self.episode_stops, prepend=0)

    @property
    def is_whole(self) -> NDArray[np.bool_]:
        """For each episode, whether it terminated or met a time limit."""
        return self.endings != Ending.CUT

    def episode_returns(self, discount: float = 1.0) -> NDArray[np.float64]:
        """The return of each episode. That of a partial one covers only what was recorded."""
        if self.rewards is None:
            raise InputError("there are no rewards, and so no returns")
        rewards, lengths = self.rewards.astype(np.float64, copy=False), self.episode_lengths
        starts = self.episode_stops - lengths
        if discount != 1:
            times = np.arange(len(rewards)) - np.repeat(starts, lengths)
            rewards = rewards * (discount ** np.arange(lengths.max()))[times]
        return np.add.reduceat(rewards, starts)

    def whole_returns(self, discount: float = 1.0) -> NDArray[np.float64]:
        """The returns of the whole episodes; none without rewards."""
        if self.rewards is None:
            return np.empty(0)
        return self.episode_returns(discount)[self.is_whole]

    def describe_episodes(self) -> str:
        whole, partial = int(self.is_whole.sum()), int((~self.is_whole).sum())
        return f"{whole:,} whole{f' and {partial:,} partial' if partial else ''} episodes"


@dataclass(frozen=True, eq=False)
class Dataset(Episodes):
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
    # What it was read from, which no output may replace. This is no part of its content.
    files: tuple[Path, ...] = field(default=(), compare=False)

    def __repr__(self) -> str:
        return (
            f"<Dataset {self.name!r}: {self.steps:,} steps, {self.describe_episodes()}; "
            f"{self.observations.dtype} observations shaped {self.observations.shape[1:]}; "
            f"{self.action_space.describe()}{'; no rewards' * (self.rewards is None)}>"
        )

    def __post_init__(self) -> None:
        self._check_shapes()
        stops, space = self.episode_stops, self.action_space
        if not len(stops) or stops[-1] != self.steps or np.any(self.episode_lengths < 1):
            raise InputError(f"episode_stops must rise to the number of steps, {self.steps:,}")
        if np.any(self.endings > max(Ending)):
            raise InputError("endings must be values of Ending")
        for name in ("observations", "actions", "rewards", "final_observations"):
            if (values := getattr(self, name)) is not None:
                require_finite(name, values)
        if isinstance(space, DiscreteActions):
            actions = self.actions
            if actions.dtype.kind not in "iu" or actions.min() < 0 or actions.max() >= space.size:
                raise InputError(f"discrete actions must be indices from 0 to {space.size - 1}")
        elif not np.isfinite([*space.low, *space.high]).all():
            raise InputError("the bounds of continuous actions must be finite")

    def _check_shapes(self) -> None:
        steps, episodes, space = self.steps, len(self.episode_stops), self.action_space
        if self.observations.size == 0:
            raise InputError("there are no observations")
        shapes = {
            "observations": (steps, *self.observations.shape[1:]),
            "actions": (steps,) if isinstance(space, DiscreteActions) else (steps, space.size),
            "rewards": (steps,),
            "endings": (episodes,),
            "final_observations": (episodes, *self.observations.shape[1:]),
            "has_final": (episodes,),
        }
        for name, shape in shapes.items():
            if (values := getattr(self, name)) is not None and values.shape != shape:
                raise InputError(f"{name} have shape {values.shape}, not {shape}")

    @classmethod
    def from_arrays(
        cls,
        observations: Any,
        actions: Any,
        rewards: Any = None,
        *,
        terminals: Any = None,
        timeouts: Any = None,
        next_observations: Any = None,
        episode_ids: Any = None,
        episode_starts: Any = None,
        episode_ends: Any = None,
        step_numbers: Any = None,
        name: str = "dataset",
        **options: Any,
    ) -> "Dataset":
        """A dataset from arrays with a row per step; observations may be a dict or tuple of them.

        Flags, ids or `horizon=` must say where episodes end. `options` are those of ReadOptions,
        such as `horizon`, `action_kind`, `action_count`, `action_low` and `action_high`.
        """
        from offlens.formats.infer.assemble import assemble  # It imports this module.
        from offlens.formats.options import ReadOptions

        given = {
            "observation": ("observations", observations),
            "action": ("actions", actions),
            "reward": ("rewards", rewards),
            "next_observation": ("next_observations", next_observations),
            "terminal": ("terminals", terminals),
            "timeout": ("timeouts", timeouts),
            "done": ("episode_ends", episode_ends),
            "start": ("episode_starts", episode_starts),
            "episode": ("episode_ids", episode_ids),
            "step": ("step_numbers", step_numbers),
        }
        columns = {
            role: list(parts_of(label, data))
            for role, (label, data) in given.items()
            if data is not None or role in ("observation", "action")
        }
        return replace(assemble(columns, ReadOptions.from_json(options)), name=name)

    def save(self, path: str | os.PathLike[str], *, force: bool = False) -> None:
        """Write NAME.parquet in offlens's format, or a name without a suffix as a Minari folder."""
        from offlens.formats.save import saving  # It imports this module.

        with saving(Path(path), force, self.files) as write:
            write(self)

    @property
    def steps(self) -> int:
        return len(self.actions)
