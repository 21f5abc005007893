"""Collection and evaluation beside the bare environments' step rate times the cores.

The bare loop plays the very same seeded episodes, from a list of their actions. MinAtar is reset
by its own code there, which seeds more slowly than offlens does.
"""

import time
from functools import partial

import numpy as np
import torch

from offlens._util import workers
from offlens.algorithms import bc, find_algorithm
from offlens.envs.catalogue import KNOWN_ENVIRONMENTS, named_environment
from offlens.envs.making import make_env
from offlens.envs.recording import join
from offlens.envs.rollouts import episode_returns, record
from offlens.evaluation.rollouts import behaviour_of
from offlens.learning.architecture import Architecture
from offlens.learning.backend.devices import COARSE, tuned_torch
from offlens.learning.config import NetworkConfig
from offlens.policies.matching import describe_env
from offlens.policies.stack import Policies

SECONDS, ROUNDS = 0.7, 5


def untrained(name):
    """A 2 x 64 policy that samples, which costs more than a greedy one."""
    entry = named_environment(name)
    encoding, space = describe_env(entry.spec, None, entry.categories)
    algorithm, config = find_algorithm("bc", space), NetworkConfig(hidden=(64, 64))
    coarse = encoding.feature_type(np.array([make_env(entry.spec).reset()[0]])) in COARSE
    architecture = Architecture(algorithm, config.for_inputs(coarse), encoding, space)
    weights = architecture.networks(bc.Options())["policy"].initial_tensors([0])
    tensors = {f"policy.{name}": tensor for name, tensor in weights.items()}
    tensors |= {"shift": torch.zeros(1, 1, 1), "scale": torch.ones(1, 1, 1)}
    return entry.spec, Policies(architecture, [bc.Options()], tensors)


def bare_seconds(spec, recording):
    episodes = np.split(recording.steps["actions"], recording.lengths.cumsum()[:-1])
    episodes = [own.tolist() if own.ndim == 1 else list(own) for own in episodes]
    env, game = make_env(spec), None
    if spec.id.startswith("MinAtar/"):
        env, game = env.env, env.unwrapped.game
    start = time.perf_counter()
    for seed, actions in enumerate(episodes):
        if game:
            game.last_action = 0
        env.reset(seed=seed)
        for action in actions:
            env.step(action)
    return time.perf_counter() - start


def collect(name, steps):
    spec, policy = untrained(name)
    with tuned_torch(threads=1):
        join([record(spec, behaviour_of(policy), 0, steps)], policy.space, {"scheme": name})


def evaluate(name, episodes):
    """Twelve members at once, as in a cohort."""
    spec, policy = untrained(name)
    with tuned_torch(threads=1):
        episode_returns(spec, behaviour_of(policy.select([0] * 12)), [range(episodes)] * 12)


def on_every_core(work, amount):
    start = time.perf_counter()
    workers.run_all(work, [amount] * workers.worker_count(), "timing", 0)
    return time.perf_counter() - start


def main():
    torch.set_num_threads(1)
    print("| environment | bare steps/s on one core | bare on all | collection | evaluation |")
    for name in KNOWN_ENVIRONMENTS:
        spec, policy = untrained(name)
        bare = 3000 / bare_seconds(spec, record(spec, behaviour_of(policy), 0, 3000))
        steps = min(max(int(SECONDS * bare), 30_000), 200_000)
        recording = record(spec, behaviour_of(policy), 0, steps)
        count = max(len(recording.lengths) // 12, 10)
        played = 12 * recording.lengths[:count].sum()
        copies = [recording] * workers.worker_count()
        rounds = [
            (
                steps / bare_seconds(spec, recording),
                steps / max(workers.run_all(partial(bare_seconds, spec), copies, "timing", 0)),
                steps / on_every_core(partial(collect, name), steps),
                played / on_every_core(partial(evaluate, name), count),
            )
            for _ in range(1 + ROUNDS)
        ]
        bare, *ours = np.median(rounds[1:], 0)  # The first round makes the environments.
        shares = " | ".join(f"{rate / bare:.0%}" for rate in ours)
        print(f"| {name} | {bare:,.0f} | {shares} |", flush=True)
    workers.stop_workers()


if __name__ == "__main__":
    main()
