"""The workload in offlens, straight from arrays, which needs no file and so no polars.

python benchmarks/gpu_rate.py MEMBERS HIDDEN KERNELS      prints updates per second, last
"""

import sys
import time
from statistics import median

import workload

from offlens import Dataset
from offlens.learning.backend.devices import choose_device, describe_device, tuned_torch
from offlens.learning.config import TrainingConfig
from offlens.policies.matching import plain_encoding
from offlens.policies.model import Member
from offlens.training.population import Job, build_learner
from offlens.training.sweeps import sweep


def seconds_for(learner, updates):
    start = time.perf_counter()
    learner.advance(updates)
    learner.diverged()  # Waits for the GPU, as a real run does at each report.
    return time.perf_counter() - start


def rate(members, hidden, kernels):
    dataset, device = Dataset.from_arrays(**workload.arrays()), choose_device()
    [setting] = sweep("dqn", {"learning_rate": workload.LEARNING_RATE})
    job = Job(
        algorithm="dqn",
        settings=[setting],
        training=TrainingConfig(hidden=hidden, kernels=kernels, activation="selu"),
        encoding=plain_encoding(dataset).model_copy(update={"kind": "raw"}),
        discount=workload.DISCOUNT,
        env=None,
    )
    population = [
        Member(dataset="workload", run=0, seed=seed, setting=setting, stream=seed)
        for seed in range(members)
    ]
    learner, _ = build_learner(job, device, population, [dataset] * members)
    with tuned_torch(1), learner:
        precision, first = learner.transitions.observations.precision, seconds_for(learner, 1)
        print(f"{describe_device(device)}, {precision}, first update {first:.1f} s", flush=True)
        seconds = []
        while len(seconds) < 3 or sum(seconds) < 3:
            seconds.append(seconds_for(learner, workload.TARGET_PERIOD))
    return members * workload.TARGET_PERIOD / median(seconds)


if __name__ == "__main__":
    print(rate(int(sys.argv[1]), [int(width) for width in sys.argv[2].split(",")], sys.argv[3]))
