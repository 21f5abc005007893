"""Online agents, one per run and all in one population: double DQN, or SAC for Box actions."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import count, islice
from typing import Any

import numpy as np
import torch
from torch import Tensor

from offlens._util import workers
from offlens._util.seeding import Purpose, derive_seed, first_episode_seed
from offlens.algorithms import dqn, sac
from offlens.algorithms.parts.continuous import tanh_gaussian
from offlens.collection.config import Collection
from offlens.data.dataset import Ending
from offlens.data.spaces import ActionSpace, DiscreteActions
from offlens.envs.lanes import Lanes
from offlens.envs.making import action_space
from offlens.envs.recording import Array, Recording, Tape
from offlens.envs.rollouts import Behaviour, record, uniform_behaviour, with_noise
from offlens.learning.algorithm import Networks
from offlens.learning.architecture import Architecture
from offlens.learning.backend.devices import COARSE, CPU, choose_precision
from offlens.learning.batches import network_actions
from offlens.learning.features import as_tensor
from offlens.learning.learner import Learner
from offlens.learning.random import RandomStreams
from offlens.learning.replay import ReplayBuffer
from offlens.policies.stack import Actor, Policies
from offlens.training.checkpoints import Checkpoint, Scratch
from offlens.training.selection import Selector, checkpoints_at

_SCALING_STEPS = 2000


@dataclass(frozen=True)
class Learned:
    """Each field has an entry per run."""

    recordings: list[Recording]
    best: Policies
    last: Policies
    curves: list[list[float | None]]


def evaluation_steps(plan: Collection) -> list[int]:
    copies = plan.online.copies
    return [copies * turn for turn in checkpoints_at(plan.steps // copies, plan.online.evaluations)]


class _Copies:
    """Each run's copies of the environment, and every step that they have played."""

    def __init__(self, plan: Collection, seeds: Sequence[int]) -> None:
        self._seeds = [count(first_episode_seed(seed, Purpose.REPLAY)) for seed in seeds]
        self._tapes = [Tape() for _ in seeds]
        self._runs = [Lanes(plan.env, tape=tape) for tape in self._tapes]
        for lanes, waiting in zip(self._runs, self._seeds, strict=True):
            lanes.begin(islice(waiting, plan.online.copies))
        self.env = self._runs[0].sample

    def observations(self) -> Array:
        return np.array([lanes.observations() for lanes in self._runs])

    def step(self, actions: Array) -> list[Array]:
        """Successors, rewards and terminations. A successor is never the next episode's start."""
        outcomes = []
        for lanes, chosen, waiting in zip(self._runs, actions, self._seeds, strict=True):
            rewards, over = lanes.step(chosen)
            terminated = [episode.ending == Ending.TERMINATED for episode in lanes.playing]
            outcomes.append((lanes.observations(), rewards, terminated))
            lanes.end(over)
            lanes.begin(islice(waiting, len(over)))
        return [np.array(column) for column in zip(*outcomes, strict=True)]

    def finish(self) -> list[Recording]:
        for lanes in self._runs:
            lanes.end(lanes.playing)
        return [tape.finish() for tape in self._tapes]


def learn_online(
    plan: Collection, runs: Sequence[int], device: torch.device, scratch: Scratch | None
) -> Learned:
    online, seeds = plan.online, [plan.run_seeds[run] for run in runs]
    copies = _Copies(plan, seeds)
    space = action_space(plan.env, copies.env)
    discrete = isinstance(space, DiscreteActions)
    algorithm = dqn.DISCRETE if discrete else sac.CONTINUOUS
    options = [algorithm.options(learning_rate=online.learning_rate)] * len(runs)
    shift, scale = _scaling(plan, space, seeds)

    def features(*observations: Array) -> Tensor:
        joined = np.concatenate(observations, 1).reshape(len(runs), -1, *plan.encoding.shape)
        return plan.encoding.features(as_tensor(joined))

    capacity = -(-min(online.buffer, plan.steps) // online.copies) * online.copies
    source = features(copies.observations()).dtype
    precision = choose_precision(online, device, source, space)
    buffer = ReplayBuffer(capacity, source, (shift, scale), space, precision, device)
    streams = [derive_seed(seed, "online") for seed in seeds]
    updates = (plan.steps - online.warm_up) // online.steps_per_update
    config = online.for_inputs(source in COARSE)
    if online.anneal:
        config = config.model_copy(update={"schedule": "linear"})
    architecture = Architecture(algorithm, config, plan.encoding, space)
    learner = Learner(architecture, options, streams, buffer.transitions, updates)
    actor = Actor(
        algorithm, learner.options, learner.networks, plan.encoding, space, shift, scale, device
    )
    explorer = _Explorer(plan, actor, streams)
    selector = Selector(plan.env, seeds, online.episodes, device.type != "cpu")

    def policies() -> Policies:
        tensors = {"shift": shift, "scale": scale} | learner.weights()
        return Policies(architecture, options, tensors)

    # Seeds and actions decide everything else, so a checkpoint holds no environment and no
    # buffer: playing the actions again rebuilds both.
    shape = (plan.steps // online.copies, len(runs), online.copies)
    taken = np.zeros(shape, np.int64) if discrete else np.zeros((*shape, space.size))
    turns_known = 0

    def state() -> dict[str, Any]:
        actions = torch.from_numpy(taken[:turns_known].copy())
        return {"learner": learner.state(), "selector": selector.state(), "actions": actions}

    checkpoint = Checkpoint(scratch, f"online-{runs[0]}-{len(runs)}")
    if saved := checkpoint.load():
        learner.restore(saved["learner"])
        selector.restore(saved["selector"])
        turns_known = len(saved["actions"])
        taken[:turns_known] = saved["actions"].numpy()
        workers.note(f"going on from step {turns_known * online.copies:,}")
    moments = set(evaluation_steps(plan))
    first_action = space.values[0] if isinstance(space, DiscreteActions) else 0
    with learner:
        for turn in range(len(taken)):
            observations = copies.observations()
            if turn == turns_known:
                taken[turn] = explorer.choose(observations, turn)
            successors, rewards, terminated = copies.step(taken[turn])
            buffer.add(
                features(observations, successors),
                network_actions(taken[turn] - first_action, space),
                (online.reward_scale or 1) * rewards,
                plan.discount * ~terminated,
            )
            if turn == turns_known:
                turns_known += 1
                steps = turns_known * online.copies
                learner.advance(
                    (steps - online.warm_up) // online.steps_per_update - learner.updates
                )
                if steps in moments:
                    selector.offer(policies(), learner.diverged())
                checkpoint.save(state, now=steps == plan.steps)
            workers.advance(len(runs) * online.copies)
    last = policies()
    best, curves = selector.outcome(last)
    return Learned(copies.finish(), best, last, curves)


class _Explorer:
    """Uniform at first; then epsilon-greedy for DQN, and SAC's own Gaussian for SAC."""

    def __init__(self, plan: Collection, actor: Actor, seeds: Sequence[int]) -> None:
        self._online, self._actor = plan.online, actor
        self._draws = RandomStreams(seeds, CPU)
        if not isinstance(actor.space, DiscreteActions):
            self._actor = replace(actor, algorithm=replace(actor.algorithm, act=self._sample))

    def _sample(self, networks: Networks, inputs: Tensor, options: Any) -> Tensor:
        noise = self._draws.normal("noise", self._online.copies, self._actor.space.size)
        return tanh_gaussian(networks["policy"](inputs), noise.to(inputs.device))[0]

    def choose(self, observations: Array, turn: int) -> Array:
        online, space = self._online, self._actor.space
        self._draws.seek(turn)
        steps, epsilon = turn * online.copies, 0.0
        if steps < online.warm_up:
            epsilon = 1
        elif isinstance(space, DiscreteActions):
            epsilon = 1 - (1 - online.final_epsilon) * min(steps / online.epsilon_steps, 1)
        behaviour = with_noise(Behaviour(self._actor.choose), space, epsilon)
        uniforms = self._draws.uniform("exploration", online.copies, behaviour.draws)
        return behaviour.choose(observations, uniforms.double().numpy())


def _scaling(plan: Collection, space: ActionSpace, seeds: Sequence[int]) -> tuple[Tensor, Tensor]:
    """An agent has no dataset yet, so its inputs are scaled by a short random walk."""
    steps = _SCALING_STEPS if plan.encoding.kind == "standardised" else 1
    walks = [
        record(plan.env, uniform_behaviour(space), first_episode_seed(seed, Purpose.SCALING), steps)
        for seed in seeds
    ]
    shape = plan.encoding.shape
    return plan.encoding.fit_each([own.steps["observations"].reshape(-1, *shape) for own in walks])
