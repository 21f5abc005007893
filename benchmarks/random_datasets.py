"""Full-size random datasets beside the figures of Schweighofer et al. (2022).

    python benchmarks/random_datasets.py [STUDY]

CartPole's pairs are counted on a grid over the replay dataset's range, so they need a study that
has collected cartpole with 100,000 steps.
"""

import sys
from pathlib import Path

import offlens
from offlens._util.seeding import Purpose, first_episode_seed
from offlens.envs.catalogue import named_environment
from offlens.envs.recording import join
from offlens.envs.rollouts import record, uniform_behaviour
from offlens.policies.matching import describe_env

PUBLISHED = {
    "cartpole": ("22.0 to 22.5", "52k to 58k"),
    "lavagap": ("0.02 to 0.03", "1,840 to 1,919"),
    "breakout": ("0.51", "15.9k to 16.5k"),
}


def show(name, measures):
    error = measures.return_std / measures.episodes**0.5
    ours = f"{measures.mean_return:.4g} ± {error:.2g} | {measures.unique_state_actions:,}"
    print(f"| {name} | {measures.steps:,} | {ours} | {' | '.join(PUBLISHED[name])} |", flush=True)


print("| environment | steps | return | pairs | published return | published pairs |")
for run in sorted(Path(*sys.argv[1:]).glob("data/cartpole/run*")):
    random, replay = (offlens.load(run / f"{scheme}.parquet") for scheme in ("random", "replay"))
    show("cartpole", offlens.measure(random, replay, bins=100))
for name in ("lavagap", "breakout"):
    entry = named_environment(name)
    _, space = describe_env(entry.spec)
    first_seed = first_episode_seed(0, Purpose.RANDOM)
    episodes = record(entry.spec, uniform_behaviour(space), first_seed, entry.steps)
    show(name, offlens.measure(join([episodes], space, {"scheme": "random"})))
