"""Whose actions each collected dataset holds, and what the check of the online agent plays."""

from itertools import combinations

import gymnasium as gym
import numpy as np
import pytest

from offlens._util.layout import dataset_path
from offlens._util.seeding import Purpose, first_episode_seed
from offlens.collection.collecting import collect
from offlens.collection.schemes import SCHEMES
from offlens.envs.making import EnvSpec
from offlens.formats.native.parquet import read_dataset
from training_kit import RUN_SEED, OneStep, make_collection, seeds_behind

STEPS = 2000
NOISE = 0.4


class Fickle(OneStep):
    """Pays for repeating the cue, except in the second half of the online agent's learning.

    So the best checkpoint repeats the cue, and the final policy does the opposite.
    """

    first = first_episode_seed(RUN_SEED, Purpose.REPLAY)
    reversed_seeds = range(first + STEPS // 2, first + STEPS)

    def observe(self):
        return np.float32([self.episode_seed % 2])

    def pay(self, action):
        return (action == self.episode_seed % 2) != (self.episode_seed in self.reversed_seeds)


gym.register("Fickle-v0", Fickle)


def datasets_in(folder):
    return {scheme: read_dataset(dataset_path(folder, 0, scheme)) for scheme in SCHEMES}


@pytest.fixture(scope="module")
def fickle(tmp_path_factory):
    """The agent's description, and for each dataset whether each step repeats the cue."""
    folder = tmp_path_factory.mktemp("fickle")
    plan = make_collection(
        EnvSpec(id="Fickle-v0"),
        STEPS,
        schemes={"noise": NOISE, "check_episodes": 50},
        buffer=200,
        final_epsilon=0.2,
        epsilon_steps=400,
    )
    [agent] = collect(plan, folder)
    datasets = datasets_in(folder).items()
    return agent, {name: data.actions == data.observations[:, 0] for name, data in datasets}


def test_expert_data_is_the_final_policy_and_random_data_is_uniform(fickle):
    _, repeats = fickle
    assert not repeats["expert"].any()
    assert repeats["random"].mean() == pytest.approx(0.5, abs=0.05)


def test_noisy_data_has_its_share_of_uniform_actions(fickle):
    _, repeats = fickle
    # Half of the uniform actions are the policy's own.
    assert repeats["noisy"].mean() == pytest.approx(NOISE / 2, abs=0.04)


def test_replay_data_explores_at_the_final_epsilon_once_it_has_fallen(fickle):
    _, repeats = fickle
    assert repeats["replay"][400 : STEPS // 2].mean() == pytest.approx(1 - 0.2 / 2, abs=0.05)


def test_the_agent_is_judged_by_its_best_checkpoint(fickle):
    agent, _ = fickle
    assert agent["curve"] == {"steps": [500, 1000, 1500, 2000], "returns": [1, 1, 0, 0]}
    assert (agent["fresh"]["best"]["mean"], agent["fresh"]["last"]["mean"]) == (1, 0)
    assert (agent["learned"], agent["max_return"]) == (True, 1)


def test_collection_selection_and_the_check_share_no_episode(tmp_path):
    plan = make_collection(EnvSpec(id="PaysItsSeed-v0"), 40, episodes=3)
    [agent] = collect(plan, tmp_path)
    [selection] = set(agent["curve"]["returns"])
    [fresh] = {score["mean"] for score in agent["fresh"].values()}
    seeds = [seeds_behind(selection, 3), seeds_behind(fresh, plan.schemes.check_episodes)]
    seeds += [set(data.rewards) for name, data in datasets_in(tmp_path).items() if name != "mixed"]
    assert all(one.isdisjoint(other) for one, other in combinations(seeds, 2))
    assert not agent["learned"]
