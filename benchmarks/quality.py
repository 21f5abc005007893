"""Does a setting of training change what is learned? Trains on a study's datasets, seed for seed.

    python benchmarks/quality.py STUDY cartpole:dqn breakout:cql --updates 2500 \\
        --compare '{"activation": "selu"}' '{"activation": "relu"}'

The study must have been collected and measured. Scores are the performance of the last weights
and of the best checkpoint, on fresh episodes.
"""

import argparse
import json
import os
from pathlib import Path

import numpy as np

from offlens.evaluation.scores import evaluate_in_env
from offlens.training.population import Job, TrainingSet, train_population


def performances(name: str, algorithm: str, **training) -> np.ndarray:
    """[policies, 2]: last and best."""
    plan = json.loads(Path(f"plans/train/{name}/{algorithm}.json").read_text())
    job = Job.model_validate(plan["job"])
    job = job.model_copy(update={"training": job.training.model_copy(update=training)})
    sources = [
        TrainingSet(own["name"], own["run"], own["run_seed"], Path("data", own["path"]).resolve())
        for own in plan["sources"]
    ]
    label = f"{name} {algorithm} "
    rows = evaluate_in_env(train_population(job, sources, label), job.env, 30, label)
    measured = json.loads(Path(f"measures/{name}.json").read_text())["datasets"]
    scales = {own["run"]: (own["min_return"], own["max_return"]) for own in measured}
    low, high = np.array([scales[row["run"]] for row in rows]).T[:, :, None]
    return (np.array([[row["return_last"], row["return_best"]] for row in rows]) - low) / (
        high - low
    )


def print_row(label: str, first: np.ndarray, *others: np.ndarray) -> None:
    """The first setting's mean, and each other's gain over it with a 95% margin."""
    cells = []
    for column in range(2):
        cells.append(f"{first[:, column].mean():.3f}")
        for gains in ((other - first)[:, column] for other in others):
            margin = 1.96 * gains.std(ddof=1) / np.sqrt(len(gains))
            cells.append(f"{gains.mean():+.3f} ± {margin:.3f}")
    print(f"| {label} | {len(first)} | {' | '.join(cells)} |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("study")
    parser.add_argument("cases", nargs="+")
    parser.add_argument("--compare", nargs="+", type=json.loads, required=True)
    parser.add_argument("--updates", type=int, default=10_000)
    arguments = parser.parse_args()
    os.chdir(arguments.study)
    names = " | ".join(map(str, arguments.compare))
    print(f"| case | policies | last: {names} | best: {names} |")
    common, results = {"updates": arguments.updates, "evaluations": 4}, []
    for case in arguments.cases:
        results.append(
            [performances(*case.split(":"), **common | own) for own in arguments.compare]
        )
        print_row(case, *results[-1])
    print_row("all", *np.concatenate(results, 1))


if __name__ == "__main__":
    main()
