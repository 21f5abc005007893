import gymnasium as gym
import numpy as np
import pytest

from offlens import OfflensError
from offlens._util.layout import dataset_path
from offlens.collection.collecting import beats, collect
from offlens.collection.config import Collection, OnlineConfig, SchemeConfig
from offlens.collection.schemes import SCHEMES
from offlens.data.dataset import Ending
from offlens.data.spaces import DiscreteActions
from offlens.envs.catalogue import KNOWN_ENVIRONMENTS, named_environment
from offlens.envs.making import FALLBACK_TIME_LIMIT, EnvSpec, make_env
from offlens.envs.rollouts import episode_returns, record, uniform_behaviour
from offlens.formats.native.parquet import read_dataset
from offlens.policies.matching import describe_env

STEPS = 250
OTHERS = ["Acrobot-v1", "FrozenLake-v1", "Blackjack-v1", "MountainCarContinuous-v0"]
GAMES = [f"MinAtar/{game}-v0" for game in ("Asterix", "Freeway", "Seaquest")]


@pytest.mark.parametrize("name", [*KNOWN_ENVIRONMENTS, *OTHERS, *GAMES])
def test_recorded_transitions_replay_exactly_in_a_new_environment(name, tmp_path):
    entry = named_environment(name)
    spec = entry.spec.model_copy(update={"max_episode_steps": 30})
    online = OnlineConfig(hidden=(8,), copies=2, steps_per_update=20, evaluations=1, episodes=1)
    encoding, _ = describe_env(spec, None, entry.categories)
    plan = Collection(
        name="test",
        env=spec,
        encoding=encoding,
        discount=0.9,
        steps=STEPS,
        run_seeds=(0,),
        online=online,
        schemes=SchemeConfig(check_episodes=2),
    )
    collect(plan, tmp_path)

    for scheme in SCHEMES:
        dataset = read_dataset(dataset_path(tmp_path, 0, scheme))
        assert dataset.steps == STEPS
        seeds = [
            part["first"] + at
            for part in dataset.origin["episode_seeds"]
            for at in range(part["count"])
        ]
        assert len(seeds) == len(dataset.endings) > 2
        for episode, seed in enumerate(seeds):
            env, stop = make_env(spec), dataset.episode_stops[episode]
            observation, over = env.reset(seed=seed)[0], False
            for row in range(stop - dataset.episode_lengths[episode], stop):
                assert not over
                np.testing.assert_array_equal(dataset.observations[row], observation)
                observation, reward, terminated, truncated, _ = env.step(dataset.actions[row])
                over = terminated or truncated
                assert dataset.rewards[row] == reward
            np.testing.assert_array_equal(dataset.final_observations[episode], observation)
            ending = Ending.TERMINATED if terminated else Ending.TRUNCATED if over else Ending.CUT
            assert dataset.endings[episode] == ending

    random, expert, mixed = (read_dataset(dataset_path(tmp_path, 0, own)) for own in SCHEMES[:3])
    np.testing.assert_array_equal(
        mixed.actions, np.concatenate([random.actions[:200], expert.actions[:50]])
    )


def test_lanes_change_nothing_and_favour_no_episode():
    spec, behaviour = EnvSpec(id="CartPole-v1"), uniform_behaviour(DiscreteActions((0, 1)))
    few, many = record(spec, behaviour, 5, 500), record(spec, behaviour, 5, 20_000)
    np.testing.assert_equal(vars(few), vars(many.first(500)))
    returns = episode_returns(spec, behaviour, [range(5, 305), range(0), range(7, 9)])
    assert returns == [many.lengths[:300].tolist(), [], many.lengths[2:4].tolist()]


@pytest.mark.parametrize("name", ["breakout", *GAMES])
def test_minatar_plays_as_it_does_when_it_seeds_itself(name):
    spec = named_environment(name).spec
    ours = make_env(spec)
    for seed in range(3):
        theirs = make_env(spec).unwrapped
        np.testing.assert_equal(ours.reset(seed=seed), theirs.reset(seed=seed))
        for step in range(100):
            np.testing.assert_equal(ours.step(step % 3)[:3], theirs.step(step % 3)[:3])


class Lopsided(gym.Env):
    """Odd seeds end at once and even ones never. It counts in one array that it hands out."""

    observation_space = gym.spaces.Box(0, np.inf, (1,))
    action_space = gym.spaces.Discrete(2)
    steps_taken = 0

    def reset(self, seed=None, options=None):
        self.count, self.short = np.zeros(1, np.float32), seed % 2
        return self.count, {}

    def step(self, action):
        Lopsided.steps_taken += 1
        self.count += 1
        return self.count, 0, self.short, False, {}


gym.register("Lopsided-v0", Lopsided)


def test_long_episodes_are_not_played_far_beyond_what_is_kept():
    played = record(EnvSpec(id="Lopsided-v0"), uniform_behaviour(DiscreteActions((0, 1))), 1, 2000)
    assert played.lengths.tolist() == [1, 1999]
    assert played.endings.tolist() == [Ending.TERMINATED, Ending.CUT]
    assert played.steps["observations"][:, 0].tolist() == [0, *range(1999)]
    assert played.finals[:, 0].tolist() == [1, 1999]
    assert Lopsided.steps_taken < 6 * 2000


class Endless(gym.Env):
    observation_space = action_space = gym.spaces.Discrete(2)

    def __init__(self, broken=False):
        self.broken = broken

    def reset(self, seed=None, options=None):
        return 0, {}

    def step(self, action):
        return 0, 1 / (not self.broken), False, False, {}


gym.register("Endless-v0", Endless)


def test_an_endless_episode_is_truncated_and_a_broken_environment_named():
    behaviour = uniform_behaviour(DiscreteActions((0, 1)))
    assert episode_returns(EnvSpec(id="Endless-v0"), behaviour, [range(1)]) == [
        [FALLBACK_TIME_LIMIT]
    ]
    with pytest.raises(OfflensError, match="Endless-v0 failed: ZeroDivisionError"):
        episode_returns(EnvSpec(id="Endless-v0", kwargs={"broken": True}), behaviour, [range(1)])


def test_an_agent_must_beat_random_by_three_standard_errors():
    baseline = [0, 2, 0, 2]  # With the same spread, the difference has an error of 0.816.
    assert beats([value + 2.5 for value in baseline], baseline)
    assert not beats([value + 2.4 for value in baseline], baseline)
    assert not beats([-200, -200], [-200, -200])
