"""Training on a user's own data, from Python and the command line."""

import json
import sys

import numpy as np
import pytest

import offlens
from offlens import Dataset, InputError
from offlens.cli import main
from offlens.data.spaces import ContinuousActions, DiscreteActions
from offlens.envs.making import EnvSpec
from offlens.envs.recording import join
from offlens.envs.rollouts import record, uniform_behaviour
from offlens.formats.native.parquet import write_dataset
from offlens.policies.model import best_index
from training_kit import VARIANTS, noise_dataset

QUICK = {"hidden": [32], "updates": 400, "evaluations": 1, "options": {"learning_rate": 0.01}}
STATES = np.array([[-1.0], [0], [1]])


def clone(observations, actions, **reading):
    dataset = Dataset.from_arrays(observations, actions, horizon=len(actions), **reading)
    return offlens.train(dataset, "bc", **QUICK)


@pytest.mark.parametrize("actions", [[2, 1, 2], [1, -1, 0], [0, 2, 3], ["stop", "go", "=1+1"]])
def test_a_policy_gives_back_the_users_own_actions(actions):
    policy = clone(STATES, actions)
    assert policy.act(STATES).tolist() == actions
    assert policy.act(STATES[1]) == actions[1]


def test_a_log_with_one_observation_column_trains():
    policy = clone(STATES[:, 0], [2, 0, 1])
    assert (policy.act(STATES[:, 0]).tolist(), policy.act(1.0)) == ([2, 0, 1], 1)


def test_continuous_actions_reach_both_ends_of_their_range():
    actions = [[0.0, 5.5], [40.5, 5.5], [100, 5.5]]
    np.testing.assert_allclose(clone(STATES, actions).act(STATES), actions, atol=1)


def test_a_small_change_in_a_huge_feature_is_seen():
    observations = np.hstack([1e9 + STATES, np.ones((3, 1))])
    assert clone(observations, [0, 1, 2]).act(observations).tolist() == [0, 1, 2]


def test_observations_may_arrive_in_another_type_than_they_were_stored_in():
    pixels = np.array([[0, 200], [100, 210], [250, 220]], np.uint8)
    policy = clone(pixels, [2, 0, 1])
    np.testing.assert_allclose(
        policy.probabilities(pixels.tolist()), policy.probabilities(pixels), atol=1e-5
    )
    assert policy.act(pixels).tolist() == [2, 0, 1]
    with pytest.raises(InputError, match=r"shaped \(2,\), not \(3,\)"):
        policy.act([1, 2, 3])


def test_a_sampling_policy_samples_only_when_given_a_generator():
    policy = clone(np.zeros((4, 1)), [7, 7, 7, 9])
    assert set(policy.act(np.zeros((99, 1)))) == {7}
    sampled = policy.act(np.zeros((4000, 1)), np.random.default_rng(0))
    assert (sampled == 9).mean() == pytest.approx(0.25, abs=0.06)


@pytest.mark.parametrize(("key", "kind"), VARIANTS)
def test_a_stored_policy_acts_as_the_trained_one(key, kind, tmp_path):
    dataset = noise_dataset(kind)
    trained = offlens.train(dataset, key, hidden=[8], updates=5, evaluations=1, out=tmp_path / "m")
    actions = offlens.load_policy(tmp_path / "m").act(dataset.observations)
    np.testing.assert_array_equal(actions, trained.act(dataset.observations))
    assert actions.shape == dataset.actions.shape


def test_of_equal_checkpoints_the_later_is_best():
    assert best_index([1, 3, 3, 2, None]) == 2
    assert best_index([-5, None]) == 0


@pytest.fixture
def run(monkeypatch, capsys, tmp_path):
    monkeypatch.chdir(tmp_path)
    spaces = {"CartPole-v1": DiscreteActions((0, 1)), "Pendulum-v1": ContinuousActions((-2,), (2,))}
    for env, space in spaces.items():
        episodes = record(EnvSpec(id=env), uniform_behaviour(space), 0, 3000)
        write_dataset(join([episodes], space, {"scheme": "random"}), tmp_path / f"{env}.parquet")

    def run(line):
        monkeypatch.setattr(sys, "argv", ["offlens", *line.split()])
        with pytest.raises(SystemExit) as stop:
            main()
        return stop.value.code, *capsys.readouterr()

    return run


def test_a_sweep_trains_from_random_data_and_stays_apart_in_the_scores(run):
    status, _, error = run(
        "train CartPole-v1.parquet --algorithm cql --env CartPole-v1 --updates 600 --hidden 32,32 "
        "--seeds 2 --learning-rate 0.003 --min-q-value-weight 0.1,1000 --set episodes=2 "
        "--set target_period=20 --set td_loss=squared --out model"
    )
    assert status == 0, error
    rows = json.loads(run("evaluate model --episodes 5 --json")[1])
    assert [(row["setting"], row["seed"]) for row in rows] == [
        (f"min_q_value_weight={weight}", seed) for weight in (0.1, 1000) for seed in (0, 1)
    ]
    assert min(row["mean_return"] for row in rows[:2]) > 100  # The data's own return is 22.
    assert "min_q_value_weight=1000" in run("evaluate model --episodes 2")[1]


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("CartPole-v1.parquet --algorithm sac", "sac does not take discrete actions"),
        ("Pendulum-v1.parquet --algorithm dqn", "dqn does not take continuous actions"),
        ("CartPole-v1.parquet --algorithm cqll", "did you mean cql?"),
        ("CartPole-v1.parquet --algorithm bc --env Pendulum-v1", "shaped (4,), but Pendulum-v1"),
        ("CartPole-v1.parquet --algorithm bc --env Nothing-v0", "Nothing-v0"),
        ("CartPole-v1.parquet --algorithm bc --min-q-value-weight 1", "conservative: unknown"),
        ("CartPole-v1.parquet --algorithm cql --min-q-value-weight 0", "greater than 0"),
        ("CartPole-v1.parquet --algorithm bc --learning-rate nan", "learning_rate"),
        ("CartPole-v1.parquet --algorithm bc --hidden 64,wide", "hidden.1"),
        ("CartPole-v1.parquet --algorithm bc --updates 0", "updates"),
    ],
)
def test_bad_requests_are_refused_before_any_work(run, tmp_path, line, message):
    status, _, error = run(f"train {line} --out model")
    assert (status, message in error.splitlines()[-1]) == (2, True), error
    assert not (tmp_path / "model").exists()


def test_not_even_force_replaces_a_folder_of_other_files(run, tmp_path):
    line = "train CartPole-v1.parquet --algorithm bc --updates 1 --set evaluations=1 --out"
    assert [run(f"{line} {out}")[0] for out in ("m", "m", "m --force", ". --force")] == [0, 2, 0, 2]
    assert (tmp_path / "CartPole-v1.parquet").exists()
