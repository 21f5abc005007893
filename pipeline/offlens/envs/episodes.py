"""An episode as it is played, and episodes joined into a Dataset."""

from collections.abc import Iterable
from random import Random
from typing import Any

import numpy as np

from offlens.datasets.dataset import Dataset, Ending
from offlens.datasets.spaces import ActionSpace, DiscreteActions
from offlens.envs.making import Env


class Episode:
    """Keeps the return alone."""

    def __init__(self, env: Env, seed: int) -> None:
        self.env, self.seed = env, seed
        self.observation = env.reset(seed=seed)[0]
        self.total = 0.0
        self.ending = Ending.CUT
        self._random: Random | None = None

    def draw(self) -> float:
        """From the episode's own stream, so that what else is being played does not matter."""
        if self._random is None:
            self._random = Random(self.seed + (1 << 32))
        return self._random.random()

    def step(self, action: Any) -> bool:
        """Take an action, and say whether the episode goes on."""
        self.observation, self.reward, terminated, truncated, _ = self.env.step(action)
        self.total += float(self.reward)
        if terminated or truncated:
            self.ending = Ending.TERMINATED if terminated else Ending.TRUNCATED
            return False
        return True


class Recording(Episode):
    """Keeps every step."""

    def __init__(self, env: Env, seed: int) -> None:
        super().__init__(env, seed)
        # Copies, because an environment may hand out the same array at every step.
        self.observations: Any = [np.array(self.observation)]
        self.actions: list[Any] = []
        self.rewards: list[Any] = []
        self.cells: list[tuple[int, int]] = []
        self.grid: Any = env.unwrapped if hasattr(env.unwrapped, "agent_pos") else None

    def step(self, action: Any) -> bool:
        if self.grid is not None:
            self.cells.append(tuple(self.grid.agent_pos))
        self.actions.append(action)
        goes_on = super().step(action)
        self.rewards.append(self.reward)
        self.observations.append(np.array(self.observation))
        if not goes_on:
            self.observations = np.array(self.observations)
            self._random = None
        return goes_on


def join(
    parts: Iterable[tuple[list[Recording], int]], space: ActionSpace, origin: dict[str, Any]
) -> Dataset:
    """The first so many steps of each list of episodes, one part after the other."""
    taken: list[tuple[Recording, int]] = []
    seeds = []
    for episodes, steps in parts:
        before = len(taken)
        for episode in episodes:
            if length := min(len(episode.actions), steps):
                taken.append((episode, length))
                steps -= length
        seeds.append({"first": episodes[0].seed, "count": len(taken) - before})

    def column(name: str) -> list[Any]:
        return [value for episode, length in taken for value in getattr(episode, name)[:length]]

    origin = origin | {"episode_seeds": seeds}
    if (grid := taken[0][0].grid) is not None:
        # A grid world shows only what lies ahead, so the observations do not say where that was.
        visits = np.zeros((grid.height, grid.width), int)
        x, y = np.array(column("cells")).T
        np.add.at(visits, (y, x), 1)
        origin["visits"] = visits.tolist()

    observations = np.concatenate([episode.observations[:length] for episode, length in taken])
    finals = np.array([episode.observations[length] for episode, length in taken])
    shape = observations.shape[1:] or (1,)
    actions = np.array(column("actions"))
    if isinstance(space, DiscreteActions):
        actions = actions.astype(np.int64) - int(space.values[0])
    else:
        actions = actions.reshape(-1, space.size)
    endings = [
        episode.ending if length == len(episode.actions) else Ending.CUT
        for episode, length in taken
    ]
    return Dataset(
        observations=observations.reshape(-1, *shape),
        actions=actions,
        rewards=np.array(column("rewards"), np.float64),
        episode_stops=np.cumsum([length for _, length in taken], dtype=np.int64),
        endings=np.array(endings, np.uint8),
        final_observations=finals.reshape(-1, *shape),
        has_final=np.ones(len(taken), bool),
        action_space=space,
        name=origin["scheme"],
        origin=origin,
    )
