"""Made-up study results with a known structure, for the report's tests."""

from dataclasses import replace
from itertools import product

import numpy as np
import polars as pl

from offlens.data.dataset import Dataset
from offlens.data.spaces import ContinuousActions, DiscreteActions
from offlens.report.results import ALGORITHMS, PERFORMANCES, RETURNS, StudyResults
from offlens.report.views import state_views

# A scheme's typical TQ and SACo.
SCHEMES = {
    "random": (0.0, 0.45),
    "expert": (0.9, 0.15),
    "mixed": (0.2, 0.5),
    "noisy": (0.65, 0.6),
    "replay": (0.5, 1.0),
}


def make_dataset(shape=(2,), steps=300, seed=0, continuous=False, shift=0.0, **fields):
    rng = np.random.default_rng(seed)
    stops = np.unique(np.append(rng.integers(1, steps + 1, steps // 10), steps))
    stops = fields.get("episode_stops", stops)
    observations = rng.normal(shift, 1, (steps, *shape)).astype(np.float32)
    first = observations.reshape(steps, -1)[:, :1]
    defaults = {
        "observations": observations,
        "actions": np.tanh(first) if continuous else np.digitize(first[:, 0], [-0.5, 0.5]),
        "rewards": rng.normal(1 + shift, 1, steps),
        "episode_stops": stops,
        "endings": np.zeros(len(stops), np.uint8),
        "final_observations": np.zeros((len(stops), *shape), np.float32),
        "has_final": np.zeros(len(stops), bool),
        "action_space": (
            ContinuousActions((-1.0,), (1.0,)) if continuous else DiscreteActions((0, 1, 2))
        ),
    }
    return Dataset(**defaults | fields)


def make_results(
    envs=("mountaincar", "lavagap", "breakout"),
    runs=2,
    algorithms=ALGORITHMS,
    seeds=1,
    points=10,
    schemes=SCHEMES,
    swept=(),
):
    """bc's performance follows TQ, every other algorithm's follows SACo; peaks are 0.1 higher."""
    rng = np.random.default_rng(0)
    datasets, scores, online, offline, profiles = [], [], [], [], []
    done = np.arange(1, points + 1) / points
    for (place, env), run in product(enumerate(envs), range(runs)):
        low, span = [(-200.0, 100.0), (0.02, 0.8), (0.5, 18.0)][place % 3]
        curve = low + span * (done**0.5 + rng.normal(0, 0.05, points))
        steps = (done * 100_000).round()
        online.append(pl.DataFrame({"env": env, "run": run, "step": steps, "mean_return": curve}))
        views = _views(place, len(schemes), rng) if run == 0 else [None] * len(schemes)
        for (name, typical), view in zip(schemes.items(), views, strict=True):
            key = {"env": env, "run": run, "dataset": name}
            tq, saco = np.array(typical) * rng.uniform(0.7, 1.15, 2)
            pairs = int(saco * 20_000)
            datasets.append(
                key
                | {"steps": 100_000, "episodes": 700, "mean_return": low + span * tq, "tq": tq}
                | {"unique_states": pairs // 2, "unique_state_actions": pairs, "saco": saco}
                | {"entropy": np.log(pairs) - 1, "log_saco": np.log(pairs) / np.log(20_000)}
                | {"min_return": low, "max_return": low + span, "transition_entropy": 9.0}
            )
            profiles.append(key | _profile(pairs) | {"view": view})
            for algorithm in algorithms:
                for setting in ["weight=1", "weight=5"] if algorithm in swept else [""]:
                    level = tq if algorithm == "bc" else saco * rng.uniform(0.6, 1.2)
                    learner = key | {"algorithm": algorithm, "setting": setting}
                    for seed in range(seeds):
                        score = level + rng.normal(0, 0.03)
                        scores.append(learner | {"seed": seed} | score_columns(score, low, span))
                    curve = low + span * (level * done**0.3 + rng.normal(0, 0.03, points))
                    offline.append(pl.DataFrame(learner | {"update": steps, "mean_return": curve}))
    provenance = {
        "parameters": {"runs": runs, "train": {"hidden": [64, 64]}},
        "versions": {"offlens": "0.1.0"},
        "hardware": {"cores": 2},
    }
    frames = pl.DataFrame(datasets), pl.DataFrame(scores), pl.concat(online), pl.concat(offline)
    return StudyResults(*frames, profiles, [], provenance)


def score_columns(score, low=0.0, span=1.0):
    values = {"best": score, "last": score - 0.05, "peak": score + 0.1}
    return (
        {f"return_{name}": low + span * value for name, value in values.items()}
        | {f"performance_{name}".removesuffix("_best"): value for name, value in values.items()}
        | {"diverged": False}
    )


def _profile(pairs):
    ranks = np.unique(np.geomspace(1, pairs, 40).astype(int))
    rows = np.linspace(0, 100_000, 20)
    return {
        "entropy": np.log(pairs) - 1,
        "occupancy_curve": {"rank": ranks.tolist(), "share": (ranks**-0.6 / pairs**0.4).tolist()},
        "coverage_curve": {"rows": rows.tolist(), "pairs": (pairs * (rows / 1e5) ** 0.5).tolist()},
    }


def _views(place, count, rng):
    def dataset(seed):
        if place % 3 == 1:
            visits = np.pad(rng.integers(0, 30, (5, 5)) ** 3, 1).tolist()
            return make_dataset(origin={"visits": visits})
        shape = (2,) if place % 3 == 0 else (6,)
        return make_dataset(shape, 1000, seed, continuous=place % 3 == 2, shift=seed / 3)

    return state_views([dataset(seed) for seed in range(count)])


def awkward_results(names=("<script>alert(1)</script>", "=1+1", 'a"b\\\x07.c', "constructor")):
    """Undefined TQ, a diverged policy, a sweep, and users' datasets with no environment."""
    base = make_results(("cartpole", "lavagap", "failed"), 2, ("bc", "cql", "iql"), swept=("cql",))

    def blank(frame, where, *columns):
        return frame.with_columns(pl.when(~where).then(pl.col(*columns)))

    failed = pl.col("env") == "failed"
    diverged = (pl.col("algorithm") == "iql") & (pl.col("dataset") == "expert") & ~failed
    scores = blank(base.scores, failed, *PERFORMANCES)
    scores = blank(scores, diverged, *PERFORMANCES, *RETURNS).with_columns(diverged=diverged)
    own = pl.DataFrame({"env": names, "run": 0, "dataset": names})
    measures = {"steps": 300, "episodes": 0, "unique_state_actions": 40, "entropy": 3.0}
    estimates = {"seed": 0, "estimated_value": 12.5, "logged_value": 0.004, "diverged": False}
    # The last has an environment to play in, but no range of returns.
    policies = [estimates] * (len(names) - 1) + [{"seed": 0, "return_best": 7.0}]
    views = state_views([make_dataset((1,), action_space=DiscreteActions(names[:3]))])
    return replace(
        base,
        datasets=pl.concat(
            [blank(base.datasets, failed, "tq"), own.with_columns(**measures)],
            how="diagonal_relaxed",
        ),
        scores=pl.concat(
            [scores, own.hstack(pl.DataFrame(policies)).with_columns(algorithm=pl.lit("bc"))],
            how="diagonal_relaxed",
        ),
        profiles=base.profiles
        + [key | _profile(40) | {"view": views[0]} for key in own.to_dicts()],
        notes=["TQ is undefined in failed: its agent did not beat random.", names[0]],
    )
