"""Does bfloat16 harm learning? Trains on a study's datasets in both precisions, seed for seed.

    python benchmarks/precision.py STUDY mountaincar:dqn cartpole:crr [--updates N]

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
    label = f"{name} {algorithm} {training['precision']}"
    rows = evaluate_in_env(train_population(job, sources, label), job.env, 30, label)
    measured = json.loads(Path(f"measures/{name}.json").read_text())["datasets"]
    scales = {own["run"]: (own["min_return"], own["max_return"]) for own in measured}
    low, high = np.array([scales[row["run"]] for row in rows]).T[:, :, None]
    return (np.array([[row["return_last"], row["return_best"]] for row in rows]) - low) / (
        high - low
    )


def print_row(label: str, full: np.ndarray, half: np.ndarray) -> None:
    gain = half - full
    margin = 1.96 * gain.std(0, ddof=1) / np.sqrt(len(gain))
    cells = [
        f"{full[:, at].mean():.3f} | {half[:, at].mean():.3f} | "
        f"{gain[:, at].mean():+.3f} ± {margin[at]:.3f}"
        for at in range(2)
    ]
    print(f"| {label} | {len(gain)} | {' | '.join(cells)} |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("study")
    parser.add_argument("cases", nargs="+")
    parser.add_argument("--updates", type=int, default=10_000)
    arguments = parser.parse_args()
    os.chdir(arguments.study)
    print(
        "| case | pairs | last: float32 | bfloat16 | gain, 95% | best: float32 | bfloat16 | gain |"
    )
    results = []
    for case in arguments.cases:
        results.append(
            [
                performances(
                    *case.split(":"), precision=precision, updates=arguments.updates, evaluations=4
                )
                for precision in ("float32", "bfloat16")
            ]
        )
        print_row(case, *results[-1])
    print_row("all", *np.concatenate(results, 1))


if __name__ == "__main__":
    main()
