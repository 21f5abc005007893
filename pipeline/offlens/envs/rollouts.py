"""Many episodes in lockstep, so that one call of a policy serves them all."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import islice

import numpy as np

from offlens.data.spaces import ActionSpace, DiscreteActions
from offlens.envs.lanes import Lanes
from offlens.envs.making import EnvSpec
from offlens.envs.recording import Array, Recording, Tape

# More share the cost of a call of the policy, but their environments no longer fit in the cache.
MAX_LANES = 200
_MIN_LANES_PER_MEMBER = 20


@dataclass(frozen=True)
class Behaviour:
    """`choose` maps observations [members, lanes, ...] and uniform numbers [members, lanes,
    draws] to the environment's own action values."""

    choose: Callable[[Array, Array], Array]
    draws: int = 0


def uniform_behaviour(space: ActionSpace) -> Behaviour:
    if isinstance(space, DiscreteActions):
        values = np.array(space.values)
        return Behaviour(lambda _, uniforms: values[(uniforms[..., 0] * space.size).astype(int)], 1)
    low, high = np.array(space.low), np.array(space.high)
    return Behaviour(lambda _, uniforms: low + uniforms * (high - low), space.size)


def with_noise(behaviour: Behaviour, space: ActionSpace, epsilon: float) -> Behaviour:
    """Epsilon-greedy: that share of the actions is uniform instead."""
    uniform = uniform_behaviour(space)

    def choose(observations: Array, uniforms: Array) -> Array:
        actions = behaviour.choose(observations, uniforms[..., 1 + uniform.draws :])
        explore = uniforms[..., 0] < epsilon
        actions[explore] = uniform.choose(observations, uniforms[..., 1 : 1 + uniform.draws])[
            explore
        ]
        return actions

    return Behaviour(choose, 1 + uniform.draws + behaviour.draws)


def episode_returns(
    spec: EnvSpec, behaviour: Behaviour, seeds: Sequence[range]
) -> list[list[float]]:
    """Each member's return on each of its seeds. Every episode is played to its end."""
    returns = [[0.0] * len(own) for own in seeds]
    width = min(max(map(len, seeds)), max(MAX_LANES // len(seeds), _MIN_LANES_PER_MEMBER))
    members = [Lanes(spec, behaviour.draws) for _ in seeds]
    waiting = [iter(own) for own in seeds]
    space = members[0].sample.observation_space
    observations = np.zeros((len(seeds), width, *(space.shape or ())), space.dtype)
    uniforms = np.zeros((len(seeds), width, behaviour.draws))
    for lanes, queue in zip(members, waiting, strict=True):
        lanes.begin(islice(queue, width))
    while active := [(member, lanes) for member, lanes in enumerate(members) if lanes.playing]:
        for member, lanes in active:
            observations[member, : len(lanes.playing)] = lanes.observations()
            if behaviour.draws:
                uniforms[member, : len(lanes.playing)] = lanes.uniforms()
        used = max(len(lanes.playing) for lanes in members)
        actions = behaviour.choose(observations[:, :used], uniforms[:, :used])
        for member, lanes in active:
            if over := lanes.step(actions[member, : len(lanes.playing)])[1]:
                for episode in over:
                    returns[member][episode.seed - seeds[member].start] = episode.total
                lanes.end(over)
                lanes.begin(islice(waiting[member], len(over)))
    return returns


def record(
    spec: EnvSpec,
    behaviour: Behaviour,
    first_seed: int,
    steps: int,
    advance: Callable[[int], None] = lambda _: None,
) -> Recording:
    """The first `steps` steps of the episodes that follow `first_seed`."""
    tape = Tape()
    lanes = Lanes(spec, behaviour.draws, tape)
    dtype = lanes.sample.observation_space.dtype
    lengths: list[int] = []
    played = ended = 0
    while lanes.playing or played < steps:
        if played < steps:
            # Steps past the last one are wasted, so only the episodes that seem needed begin.
            needed = math.ceil(steps * ended / played) if ended else max(steps // 2500, 4)
            more = min(needed - len(lengths), MAX_LANES - len(lanes.playing))
            lanes.begin(range(first_seed + len(lengths), first_seed + len(lengths) + more))
            lengths += [0] * more
        observations = lanes.observations().astype(dtype, copy=False)
        rewards, over = lanes.step(behaviour.choose(observations[None], lanes.uniforms()[None])[0])
        advance(max(min(len(rewards), steps - played), 0))
        played, ended = played + len(rewards), ended + len(over)
        for episode in over if played < steps else lanes.playing:
            lengths[episode.seed - first_seed] = lanes.length(episode)
        lanes.end(over)
        if played >= steps:
            last_seed = first_seed + int(np.searchsorted(np.cumsum(lengths), steps))
            lanes.end(episode for episode in lanes.playing if episode.seed >= last_seed)
    return tape.finish().first(steps)
