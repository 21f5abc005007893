"""cql_sac beside d3rlpy's CQL on Pendulum: the same data, layer sizes, batch and updates.

    python benchmarks/conservative.py DATA [--seeds 3] [--updates 5000]

Both are scored with their last weights on the same fresh episodes. d3rlpy runs with its own
defaults and with our settings, and the better return is the one to beat.
"""

import argparse
import json
import tempfile
from pathlib import Path
from statistics import fmean, median

import numpy as np

import offlens
from offlens._util import workers
from offlens.data.dataset import Ending
from offlens.envs.making import EnvSpec
from offlens.envs.rollouts import episode_returns
from offlens.evaluation.rollouts import behaviour_of
from offlens.policies.matching import in_env_terms, plain_encoding
from training import D3RLPY, offlens_rates, peer_rates, row

PENDULUM, EPISODES = EnvSpec(id="Pendulum-v1"), range(100)
SHARED = {"hidden": (64, 64), "batch_size": 128}
RATE, TARGET_RATE, WEIGHT = 1e-3, 0.02, 1.0
MATCHED = {
    **{f"{part}_learning_rate": RATE for part in ("actor", "critic", "temp")},
    **{"tau": TARGET_RATE, "conservative_weight": WEIGHT, "alpha_learning_rate": 0},
}
PEERS = {"d3rlpy, our settings": MATCHED, "d3rlpy, its defaults": {}}


def as_d3rlpy_arrays(dataset, path):
    ends = np.zeros((2, dataset.steps), np.float32)
    ends[(dataset.endings != Ending.TERMINATED).astype(int), dataset.episode_stops - 1] = 1
    columns = {
        name: getattr(dataset, name).astype(np.float32)
        for name in ("observations", "actions", "rewards")
    }
    np.savez(path, terminals=ends[0], timeouts=ends[1], **columns)


def d3rlpy(case):
    return next(peer_rates(D3RLPY, "peer_d3rlpy.py", "cql", json.dumps(case)))


def quality(dataset, case, seeds, scratch):
    options = {"learning_rate": RATE, "conservative": {"min_q_value_weight": WEIGHT}}
    settings = SHARED | {"updates": case["updates"], "target_rate": TARGET_RATE, "evaluations": 1}
    offlens.train(
        dataset, "cql_sac", out=scratch / "model", seeds=seeds, options=options, **settings
    )
    policies = [
        offlens.load_policy(scratch / "model", seed=seed, last=True) for seed in range(seeds)
    ]
    returns = {
        "offlens": [
            fmean(*episode_returns(PENDULUM, behaviour_of(own.stack), [EPISODES]))
            for own in policies
        ]
    }
    for name, config in PEERS.items():
        runs = (case | {"seed": seed, "config": config, "threads": 1} for seed in range(seeds))
        returns[name] = [d3rlpy(run)["return"] for run in runs]
    row("learner", "median return", "per seed")
    for name, own in returns.items():
        row(name, median(own), ", ".join(f"{value:.0f}" for value in own))


def speed(dataset, case):
    row("hidden", "batch", "d3rlpy at its best, updates/s", "offlens", "ratio")
    for hidden, batch in ((64, 64), 128), ((256, 256), 256):
        short = case | {
            "hidden": hidden,
            "batch_size": batch,
            "updates": 110,
            "seed": 0,
            "config": MATCHED,
            "episodes": [0],
        }
        theirs = max(
            d3rlpy(short | {"threads": threads})["rate"] for threads in (1, workers.worker_count())
        )
        data = dataset, plain_encoding(dataset)
        ours = next(offlens_rates(data, "cql_sac", 1, hidden=hidden, batch_size=batch))
        row(hidden, batch, theirs, ours, f"{ours / theirs:.1f}x")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data")
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--updates", type=int, default=5000)
    parser.add_argument("--only", choices=["quality", "speed"])
    arguments = parser.parse_args()
    dataset = in_env_terms(offlens.load(arguments.data), PENDULUM)
    with tempfile.TemporaryDirectory() as folder:
        arrays = Path(folder, "arrays.npz")
        as_d3rlpy_arrays(dataset, arrays)
        case = SHARED | {
            "arrays": str(arrays),
            "updates": arguments.updates,
            "episodes": list(EPISODES),
        }
        if arguments.only != "speed":
            quality(dataset, case, arguments.seeds, Path(folder))
        if arguments.only != "quality":
            speed(dataset, case)


if __name__ == "__main__":
    main()
