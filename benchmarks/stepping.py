"""Collection and evaluation beside the bare environments' step rate times the cores.

The bare loop plays the very same seeded episodes, from a list of their actions.
"""

import time
from functools import partial

import torch

from offlens import workers
from offlens.agents.environments import KNOWN_ENVIRONMENTS, named_environment
from offlens.agents.fitting import describe_env
from offlens.agents.policies import Policies
from offlens.agents.scoring import behaviour_of
from offlens.algorithms import bc
from offlens.envs.episodes import join
from offlens.envs.making import make_env
from offlens.envs.playing import episode_returns, record
from offlens.learning.network import NetworkSpec, initial_weights

SECONDS = 0.7


def untrained(name):
    """A 2 x 64 policy that samples, which costs more than a greedy one."""
    entry = named_environment(name)
    encoding, space = describe_env(entry.spec, None, entry.categories)
    weights = initial_weights(NetworkSpec(encoding.size, space.size), (64, 64), [0])
    tensors = {f"policy.{place}": tensor for place, tensor in enumerate(weights)}
    tensors |= {"shift": torch.zeros(1, 1, 1), "scale": torch.ones(1, 1, 1)}
    return entry.spec, Policies("bc", [bc.Options()], encoding, space, tensors)


def bare_rate(spec, episodes):
    env, start = make_env(spec), time.perf_counter()
    for episode in episodes:
        env.reset(seed=episode.seed)
        for action in episode.actions:
            env.step(action)
    return sum(len(episode.actions) for episode in episodes) / (time.perf_counter() - start)


def collect(name, steps):
    spec, policy = untrained(name)
    join([(record(spec, behaviour_of(policy), 0, steps), steps)], policy.space, {"scheme": name})


def evaluate(name, episodes):
    """Twelve members at once, as in a cohort."""
    spec, policy = untrained(name)
    episode_returns(spec, behaviour_of(policy.select([0] * 12)), [range(episodes)] * 12)


def on_every_core(work, amount):
    tasks = [amount] * workers.worker_count()
    workers.run_all(work, tasks, "warming up", 0)
    start = time.perf_counter()
    workers.run_all(work, tasks, "timing", 0)
    return time.perf_counter() - start


def main():
    torch.set_num_threads(1)
    print("| environment | bare steps/s on one core | collection | evaluation |")
    for name in KNOWN_ENVIRONMENTS:
        spec, policy = untrained(name)
        bare = bare_rate(spec, record(spec, behaviour_of(policy), 0, 3000))
        steps = min(max(int(SECONDS * bare), 30_000), 200_000)
        episodes = record(spec, behaviour_of(policy), 0, steps)
        bare = bare_rate(spec, episodes)
        count = max(len(episodes) // 12, 10)
        played = 12 * sum(len(episode.actions) for episode in episodes[:count])
        shares = [
            steps / on_every_core(partial(collect, name), steps) / bare,
            played / on_every_core(partial(evaluate, name), count) / bare,
        ]
        print(f"| {name} | {bare:,.0f} | {shares[0]:.0%} | {shares[1]:.0%} |", flush=True)
    workers.stop_workers()


if __name__ == "__main__":
    main()
