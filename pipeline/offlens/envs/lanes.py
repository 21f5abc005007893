"""Episodes under way side by side, each in an environment of its own."""

from collections.abc import Iterable
from random import Random
from typing import Any

import numpy as np

from offlens.data.dataset import Ending
from offlens.envs.making import Env, EnvSpec, Registration, blaming, make_env, registrations
from offlens.envs.recording import Array, Tape

# Environments are slow to make, and a seeded reset leaves nothing of the episode before.
_idle_envs: dict[str, tuple[list[Registration], list[Env]]] = {}


def _idle(spec: EnvSpec) -> list[Env]:
    """Empty again once the id is registered anew, as when a notebook's cell runs twice."""
    key, entries = spec.model_dump_json(), registrations(spec)
    if key not in _idle_envs or list(map(id, _idle_envs[key][0])) != list(map(id, entries)):
        _idle_envs[key] = entries, []
    return _idle_envs[key][1]


class Episode:
    __slots__ = ("draw", "ending", "env", "first_turn", "inner", "observation", "seed", "total")

    def __init__(self, env: Env, seed: int, turn: int, draws: bool) -> None:
        self.env, self.seed, self.first_turn = env, seed, turn
        self.observation = env.reset(seed=seed)[0]
        self.inner: Any = env.unwrapped
        self.total = 0.0
        self.ending = Ending.CUT
        if draws:  # A stream of its own, so that what else is being played does not matter.
            self.draw = Random(seed + (1 << 32)).random


class Lanes:
    """Each turn is `observations`, then `step`. Arrays have a row per episode in `playing`.

    `draws` is how many uniform numbers `uniforms` gives each. A `tape` is told of every step.
    """

    def __init__(self, spec: EnvSpec, draws: int = 0, tape: Tape | None = None) -> None:
        self._spec, self._draws, self._tape = spec, draws, tape
        self._idle = _idle(spec)
        if not self._idle:
            self._idle.append(make_env(spec))
        self.sample = self._idle[0]  # For its spaces.
        self._actions = self.sample.action_space
        self._on_grid = hasattr(self.sample.unwrapped, "agent_pos")
        self.playing: list[Episode] = []
        self.turn = 0

    def begin(self, seeds: Iterable[int]) -> None:
        for seed in seeds:
            env = self._idle.pop() if self._idle else make_env(self._spec)
            with blaming(self._spec):
                self.playing.append(Episode(env, seed, self.turn, self._draws > 0))

    def observations(self) -> Array:
        """A copy, since an environment may hand out the same array at every step."""
        self._seen = np.array([episode.observation for episode in self.playing])
        return self._seen

    def uniforms(self) -> Array:
        numbers = [[episode.draw() for episode in self.playing] for _ in range(self._draws)]
        return np.array(numbers).reshape(self._draws, len(self.playing)).T

    def step(self, actions: Array) -> tuple[list[float], list[Episode]]:
        """The rewards, and the episodes that are over. Those stay in `playing` until `end`."""
        cells = {"cells": self._cells()} if self._tape and self._on_grid else {}
        if shape := self._actions.shape:
            actions = actions.astype(self._actions.dtype).reshape(-1, *shape)
        rewards, over = [], []
        with blaming(self._spec):
            for episode, action in zip(
                self.playing, actions.copy() if shape else actions.tolist(), strict=True
            ):
                episode.observation, reward, terminated, truncated, _ = episode.env.step(action)
                reward = float(reward)
                episode.total += reward
                rewards.append(reward)
                if terminated or truncated:
                    episode.ending = Ending.TERMINATED if terminated else Ending.TRUNCATED
                    over.append(episode)
        if self._tape:
            seeds = [episode.seed for episode in self.playing]
            self._tape.add_turn(
                seeds=seeds, observations=self._seen, actions=actions, rewards=rewards, **cells
            )
        self.turn += 1
        return rewards, over

    def _cells(self) -> list[Any]:
        grids = (episode.inner for episode in self.playing)
        return [(*grid.agent_pos, grid.width, grid.height) for grid in grids]

    def length(self, episode: Episode) -> int:
        return self.turn - episode.first_turn

    def end(self, episodes: Iterable[Episode]) -> None:
        """Free their environments. One that is not over counts as cut."""
        for episode in list(episodes):
            self.playing.remove(episode)
            self._idle.append(episode.env)
            if self._tape and self.length(episode):
                self._tape.add_ending(episode.seed, episode.ending, np.array(episode.observation))
