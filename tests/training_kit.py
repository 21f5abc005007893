"""Small datasets and learners that the training tests share."""

import numpy as np
import torch

from offlens import Dataset
from offlens.agents.fitting import plain_encoding
from offlens.agents.model import Member
from offlens.agents.offline import Job, assemble
from offlens.agents.plans import Training, sweep
from offlens.algorithms import algorithm_keys, algorithm_module

# Every algorithm with each kind of action that it takes.
VARIANTS = [
    (key, kind)
    for key in algorithm_keys()
    for kind in ("discrete", "continuous")
    if hasattr(algorithm_module(key), kind.upper())
]


def noise_dataset(kind="discrete", seed=0, steps=200, features=5):
    rng = np.random.default_rng(seed)
    actions = rng.integers(0, 3, steps) if kind == "discrete" else rng.uniform(-1, 1, (steps, 2))
    return Dataset.from_arrays(
        rng.normal(size=(steps, features)).astype(np.float32),
        actions,
        rng.normal(size=steps),
        terminals=np.arange(steps) % 10 == 9,
    )


def make_job(key, dataset, options=None, discount=0.9, **training):
    training = {
        "hidden": (16, 16),
        "batch_size": 32,
        "precision": "float32",
        "evaluations": 1,
        "updates": 100,
    } | training
    return Job(
        algorithm=key,
        settings=sweep(key, options or {}),
        training=Training(**training),
        encoding=plain_encoding(dataset),
        discount=discount,
        env=None,
    )


def make_learner(key, datasets, streams, options=None, device="cpu", **training):
    """A member per dataset and stream. A sweep in `options` gives each its own setting."""
    job = make_job(key, datasets[0], options, **training)
    settings = job.settings * (len(streams) // len(job.settings))
    members = [
        Member(dataset="test", run=0, seed=0, setting=setting, stream=stream)
        for setting, stream in zip(settings, streams, strict=True)
    ]
    return assemble(job, torch.device(device), members, datasets)[0]
