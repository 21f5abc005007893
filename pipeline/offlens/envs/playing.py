"""Many episodes in lockstep, so that one call of a policy serves them all."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import count, takewhile
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from offlens.datasets.spaces import ActionSpace, DiscreteActions
from offlens.envs.episodes import Episode, Recording
from offlens.envs.making import Env, EnvSpec, blaming, make_env

Array = NDArray[Any]
E = TypeVar("E", bound=Episode)

MAX_LANES = 128

# Environments are slow to make, and a seeded reset leaves nothing of the episode before.
_idle_envs: dict[str, list[Env]] = {}


@dataclass(frozen=True)
class Behaviour:
    """`choose` maps observations [members, lanes, ...] and uniform numbers [members, lanes,
    draws] to the environment's own action values."""

    choose: Callable[[Array, Array], Array]
    draws: int = 0


def uniform_behaviour(space: ActionSpace) -> Behaviour:
    if isinstance(space, DiscreteActions):
        values = np.array(space.values)
        return Behaviour(lambda _, luck: values[(luck[..., 0] * space.size).astype(int)], 1)
    low, high = np.array(space.low), np.array(space.high)
    return Behaviour(lambda _, luck: low + luck * (high - low), space.size)


def with_noise(behaviour: Behaviour, space: ActionSpace, epsilon: float) -> Behaviour:
    """Epsilon-greedy: that share of the actions is uniform instead."""
    uniform = uniform_behaviour(space)

    def choose(observations: Array, luck: Array) -> Array:
        actions = behaviour.choose(observations, luck[..., 1 + uniform.draws :])
        explore = luck[..., 0] < epsilon
        actions[explore] = uniform.choose(observations, luck[..., 1 : 1 + uniform.draws])[explore]
        return actions

    return Behaviour(choose, 1 + uniform.draws + behaviour.draws)


def as_env_actions(actions: Array, env: Env) -> Any:
    """[members, lanes, ...] values in the form that `env.step` takes each of them."""
    if not env.action_space.shape:
        return actions.tolist()
    shape = (*actions.shape[:2], *env.action_space.shape)
    return actions.astype(env.action_space.dtype).reshape(shape)


def episode_returns(
    spec: EnvSpec, behaviour: Behaviour, seeds: Sequence[range]
) -> list[list[float]]:
    """Each member's return on each of its seeds. Every episode is played to its end."""
    returns = [[0.0] * len(own) for own in seeds]
    width = min(max(map(len, seeds)), MAX_LANES)
    for member, episode in _play(spec, behaviour, seeds, width, Episode):
        returns[member][episode.seed - seeds[member].start] = episode.total
    return returns


def record(
    spec: EnvSpec,
    behaviour: Behaviour,
    first_seed: int,
    steps: int,
    advance: Callable[[int], None] = lambda _: None,
) -> list[Recording]:
    """Whole episodes in seed order, at least `steps` steps in all."""
    episodes, done = [], 0
    seeds = takewhile(lambda _: done < steps, count(first_seed))
    # Episodes under way are played out, so many lanes waste work on a small dataset.
    width = min(max(steps // 2500, 4), MAX_LANES)
    for _, episode in _play(spec, behaviour, [seeds], width, Recording):
        episodes.append(episode)
        advance(max(min(len(episode.actions), steps - done), 0))
        done += len(episode.actions)
    return sorted(episodes, key=lambda episode: episode.seed)


def _play(
    spec: EnvSpec, behaviour: Behaviour, seeds: Sequence[Iterable[int]], width: int, kind: type[E]
) -> Iterator[tuple[int, E]]:
    idle = _idle_envs.setdefault(spec.model_dump_json(), [])
    if not idle:
        idle.append(make_env(spec))
    sample = idle[0]
    shape, dtype = sample.observation_space.shape or (), sample.observation_space.dtype
    observations = np.zeros((len(seeds), width, *shape), dtype)
    luck = np.zeros((len(seeds), width, behaviour.draws))
    draws = range(behaviour.draws)
    queues = [iter(own) for own in seeds]
    lanes: list[list[E]] = [[] for _ in seeds]
    while True:
        for member, playing in enumerate(lanes):
            while len(playing) < width and (seed := next(queues[member], None)) is not None:
                env = idle.pop() if idle else make_env(spec)
                with blaming(spec):
                    playing.append(kind(env, seed))
            if playing:
                observations[member, : len(playing)] = [each.observation for each in playing]
                if draws:
                    numbers = [each.draw() for each in playing for _ in draws]
                    luck[member].reshape(-1)[: len(numbers)] = numbers
        if not (used := max(map(len, lanes))):
            return
        actions = as_env_actions(behaviour.choose(observations[:, :used], luck[:, :used]), sample)
        with blaming(spec):
            ended = [
                (member, episode)
                for member, playing in enumerate(lanes)
                for episode, action in zip(playing, actions[member], strict=False)
                if not episode.step(action)
            ]
        for member, episode in ended:
            lanes[member].remove(episode)
            idle.append(episode.env)
            yield member, episode
