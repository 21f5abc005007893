"""Small datasets, environments and learners that the training tests share."""

from unittest import mock

import gymnasium as gym
import numpy as np
import torch

from offlens import Dataset
from offlens.algorithms import OwnCode, algorithm_keys, algorithm_module
from offlens.collection.config import Collection, OnlineConfig, SchemeConfig
from offlens.learning.config import TrainingConfig
from offlens.policies.matching import describe_env, plain_encoding
from offlens.policies.model import Member
from offlens.training.population import Job, build_learner
from offlens.training.sweeps import sweep

RUN_SEED = 0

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


def make_job(key, dataset, options=None, discount=0.9, module=None, **training):
    own = None if isinstance(key, str) else key
    training = {
        "hidden": (16, 16),
        "batch_size": 32,
        "precision": "float32",
        "evaluations": 1,
        "updates": 100,
    } | training
    return Job(
        algorithm=own.name if own else key,
        own=OwnCode(own, module),
        settings=sweep(key, options or {}),
        training=TrainingConfig(**training),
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
    return build_learner(job, torch.device(device), members, datasets)[0]


def plain_updates():
    """Inside, a learner's first update settles on vmap and autograd as they are."""
    return mock.patch("offlens.learning.learner.accelerate", lambda update, *_: update)


def make_collection(env, steps, discount=0.9, schemes=None, **online):
    """One run of a small online agent. `env` is an EnvSpec."""
    online = {
        "hidden": (16,),
        "precision": "float32",
        "learning_rate": 0.01,
        "copies": 4,
        "steps_per_update": 4,
        "target_period": 10,
        "evaluations": 4,
        "episodes": 2,
    } | online
    return Collection(
        name="test",
        env=env,
        encoding=describe_env(env)[0],
        discount=discount,
        steps=steps,
        run_seeds=(RUN_SEED,),
        online=OnlineConfig(**online),
        schemes=SchemeConfig(**({"check_episodes": 10} | (schemes or {}))),
    )


class OneStep(gym.Env):
    """An episode of one step, which shows a zero and pays what `pay` says."""

    observation_space = gym.spaces.Box(-1, 1, (1,))
    action_space = gym.spaces.Discrete(2)

    def reset(self, seed=None, options=None):
        self.episode_seed = seed
        return self.observe(), {}

    def observe(self):
        return np.zeros(1, np.float32)

    def step(self, action):
        return self.observe(), self.pay(action), True, False, {}


class PaysItsSeed(OneStep):
    """A mean return then tells which episodes were played."""

    def pay(self, action):
        return self.episode_seed


class Aim(OneStep):
    """Pays less the further the action is from `mark`."""

    action_space = gym.spaces.Box(-1, 1, (1,))

    def __init__(self, mark):
        self.mark = mark

    def pay(self, action):
        return -abs(float(action[0]) - self.mark)


gym.register("PaysItsSeed-v0", PaysItsSeed)
gym.register("Aim-v0", Aim, kwargs={"mark": 0.7})


def seeds_behind(mean_return, episodes):
    """The consecutive seeds on which PaysItsSeed gives this mean."""
    first = round(mean_return - (episodes - 1) / 2)
    return set(range(first, first + episodes))
