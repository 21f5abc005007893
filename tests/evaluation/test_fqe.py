"""Fitted Q evaluation against values that are known exactly."""

import json
from dataclasses import replace

import numpy as np
import pytest
import torch

import offlens
from measured import offlens_command  # noqa: F401
from offlens import Dataset
from offlens.algorithms import find_algorithm
from offlens.data.spaces import ContinuousActions, DiscreteActions
from offlens.evaluation.fqe import log
from offlens.evaluation.fqe.corrections import Corrector
from offlens.evaluation.fqe.estimator import FQE
from offlens.formats.native.parquet import write_dataset
from offlens.learning.algorithm import BaseOptions
from offlens.learning.architecture import Architecture
from offlens.learning.config import NetworkConfig
from offlens.policies.matching import plain_encoding
from offlens.policies.stack import Policies
from offlens.training import population as offline
from offlens.training.checkpoints import Scratch
from training_kit import make_job, noise_dataset

DISCOUNT = 0.9
# [state, action]: the chance of each next state, the rest being the chance of the end.
MOVES = np.array(
    [
        [[0.7, 0.2, 0.0], [0.0, 0.9, 0.0]],
        [[0.8, 0.0, 0.1], [0.0, 0.1, 0.8]],
        [[0.0, 0.6, 0.0], [0.1, 0.0, 0.7]],
    ]
)
REWARDS = np.array([[0.2, 0.0], [0.0, -0.5], [0.0, 2.0]])
CHANCES = np.array([[1, 1, 1], [0, 0, 0], [0.2, 0.9, 0.7]])  # Of action 1, per policy and state.


def exact_value(chances):
    policy = np.stack([1 - chances, chances], 1)
    moves = (policy[..., None] * MOVES).sum(1)
    return np.linalg.solve(np.eye(3) - DISCOUNT * moves, (policy * REWARDS).sum(1))[0]


def mdp_log(chance=0.5, episodes=4000, blur=0.0, limit=8, seed=0):
    """The time limit is short, so that a value is wrong unless it looks past it."""
    rng, rows = np.random.default_rng(seed), []
    thresholds = MOVES.cumsum(-1)
    for _ in range(episodes):
        state = 0
        for step in range(1, limit + 1):
            action = int(rng.random() < chance)
            after = int((thresholds[state, action] <= rng.random()).sum())
            rows.append((state, action, REWARDS[state, action], after, after == 3, step == limit))
            if (state := after) == 3:
                break
    states, actions, rewards, afters, ends, limits = map(np.array, zip(*rows, strict=True))
    seen = np.eye(4, 3)[np.stack([states, afters])] + blur * rng.normal(size=(2, len(rows), 3))
    going_on = np.flatnonzero(~ends & ~limits)
    seen[1, going_on] = seen[0, going_on + 1]
    return Dataset.from_arrays(
        seen[0], actions, rewards, terminals=ends, timeouts=limits, next_observations=seen[1]
    )


def linear_policy(dataset, weight, bias=0.0, space=None):
    weight = torch.tensor(weight, dtype=torch.float32)[None]
    tensors = {
        "shift": torch.zeros(1, 1, weight.shape[2]),
        "scale": torch.ones(1, 1, weight.shape[2]),
        "policy.head.weight": weight,
        "policy.head.bias": torch.full((1, weight.shape[1]), bias),
    }
    space = space or dataset.action_space
    form = find_algorithm("bc", space), NetworkConfig(hidden=()), plain_encoding(dataset), space
    return Policies(Architecture(*form), [BaseOptions()], tensors)


def table_policy(dataset, chances, values=(0, 1)):
    logits = np.log(np.stack([1 - chances, chances]) + 1e-9)
    return linear_policy(dataset, logits, space=DiscreteActions(values))


def judge(dataset, updates=400):
    return FQE(dataset, plain_encoding(dataset), DISCOUNT, updates)


@pytest.mark.parametrize("part", ["network", "_by_cells", "_by_counts"])
def test_each_part_finds_the_exact_values_of_a_small_mdp(part, monkeypatch):
    # Blurred states never repeat, and after few updates the network is still far off.
    dataset = mdp_log(blur=0 if part == "_by_counts" else 0.001)
    if part != "_by_cells":
        monkeypatch.setattr(Corrector, "_by_cells", lambda self, choices, values: values)
    own = judge(dataset, 600 if part == "network" else 60)
    estimates = own.estimate([table_policy(dataset, chances) for chances in CHANCES])
    exact = [exact_value(chances) for chances in CHANCES]
    assert np.diff(np.sort(exact)).min() > 0.4
    np.testing.assert_allclose([found.value for found in estimates], exact, atol=0.2)
    assert own.logged_value == pytest.approx(exact_value(np.full(3, 0.5)), abs=0.06)
    assert max(found.unsupported for found in estimates) < 0.01


def test_intervals_allow_for_the_critics_own_sampling_error():
    misses = []
    for seed in range(12):
        dataset = mdp_log(episodes=300, seed=seed)
        found = judge(dataset, 10).estimate([table_policy(dataset, own) for own in CHANCES])
        for estimate, chances in zip(found, CHANCES, strict=True):
            misses.append(abs(estimate.value - exact_value(chances)) / estimate.standard_error)
    assert np.mean(np.array(misses) < 2) >= 0.95 and np.mean(misses) > 0.2


def test_exact_values_with_continuous_actions():
    # Two steps, each paying 1 - (a - 3)^2 / 4 for an action from 2 to 6.
    rng = np.random.default_rng(0)
    actions = rng.uniform(2, 6, (4000, 1))
    steps = np.arange(4000)[:, None] % 2
    dataset = Dataset.from_arrays(
        steps, actions, 1 - (actions[:, 0] - 3) ** 2 / 4, terminals=steps[:, 0]
    )
    wide = ContinuousActions((0,), (10,))  # The policy's range is not the data's.
    policies = [linear_policy(dataset, [[0]], action / 5 - 1, wide) for action in (3, 5, 9)]
    own = judge(dataset, 600)
    best, poor, outside = own.estimate(policies)
    np.testing.assert_allclose([best.value, poor.value], [1.9, 0], atol=0.1)
    assert own.logged_value == pytest.approx(1.9 * (1 - 7 / 12), abs=0.05)
    assert (best.unsupported, outside.unsupported) == (0, 1)
    assert outside.value < own.logged_value


def test_an_action_that_the_log_lacks_earns_no_credit():
    dataset = mdp_log(chance=1, episodes=1000)
    dataset = replace(
        dataset, actions=np.ones_like(dataset.actions), action_space=DiscreteActions((0, 1))
    )
    own, always = judge(dataset, 100), CHANCES[0]
    policies = [(always, (0, 1)), (1 - always, (1, 0)), (always, (1, 0)), (always, (1, "new"))]
    same, reordered, untried, unknown = own.estimate(
        [table_policy(dataset, *policy) for policy in policies]
    )
    assert same.value == pytest.approx(reordered.value) == pytest.approx(exact_value(always), 0.1)
    assert same.unsupported < 0.001 and min(untried.unsupported, unknown.unsupported) > 0.99
    assert max(untried.value, unknown.value) < 0.1 * same.value
    # Nor does an estimate depend on what else is judged.
    [alone] = own.estimate([table_policy(dataset, always)])
    assert alone.value == pytest.approx(same.value, 1e-3)


def test_a_long_log_is_thinned_by_whole_episodes():
    dataset = replace(noise_dataset(), rewards=np.arange(200.0))
    kept = log.Log.of(dataset, plain_encoding(dataset), DISCOUNT, 120).dataset
    rows = kept.rewards.astype(int)
    assert (np.diff(rows.reshape(12, 10)) == 1).all() and not (rows[::10] % 10).any()
    assert np.array_equal(kept.observations, dataset.observations[rows])


def test_training_without_an_environment_keeps_the_best_checkpoint(tmp_path, monkeypatch):
    dataset = mdp_log(episodes=300)
    # So high a rate makes the policy wander, and its last checkpoint is then not its best.
    job = make_job("dqn", dataset, {"learning_rate": 0.3}, updates=60, evaluations=4, seeds=4)
    sources = [offline.TrainingSet("log", 0, 0, dataset)]
    model = offline.train_population(job, sources, "")
    assert (model.card.selected_by, model.card.checkpoints) == ("fitted_q", (15, 30, 45, 60))
    again = FQE(dataset, job.encoding, DISCOUNT, 60, refit=False).estimate(
        [model.best.select([place]) for place in range(4)]
    )
    for member, estimate in zip(model.card.members, again, strict=True):
        assert estimate.value == pytest.approx(max(member.curve), 1e-3)
    assert any(member.curve[-1] < max(member.curve) - 1 for member in model.card.members)

    # Stopped after two checkpoints, it ends as it would have.
    monkeypatch.setenv("OFFLENS_CHECKPOINT_SECONDS", "0")
    advance, calls = offline.Learner.advance, []

    def stop_once(learner, updates):
        calls.append(learner.updates)
        if len(calls) == 3:
            raise InterruptedError
        advance(learner, updates)

    monkeypatch.setattr(offline.Learner, "advance", stop_once)
    with pytest.raises(InterruptedError):
        offline.train_population(job, sources, "", Scratch(tmp_path))
    assert offline.train_population(job, sources, "", Scratch(tmp_path)).card == model.card
    assert calls[:4] == [0, 15, 30, 30]


@pytest.mark.parametrize(("rewards", "evaluations"), [(None, 5), (np.ones(200), 1)])
def test_the_last_checkpoint_is_kept_where_none_can_or_need_be_chosen(rewards, evaluations):
    dataset = replace(noise_dataset(), rewards=rewards)
    policy = offlens.train(dataset, "bc", hidden=[8], updates=5, evaluations=evaluations)
    assert (policy.card.selected_by, policy.member.curve) == ("last", ())


def test_the_command(offlens_command, tmp_path):  # noqa: F811
    dataset = replace(mdp_log(episodes=1000), origin={"observation_columns": ["a", "b", "c"]})
    small = {"hidden": [16], "updates": 300, "evaluations": 1, "discount": DISCOUNT}
    policy = offlens.train(dataset, "dqn", out="q", options={"learning_rate": 0.01}, **small)
    turned = replace(
        dataset,
        observations=dataset.observations[:, ::-1],
        final_observations=dataset.final_observations[:, ::-1],
        origin={"observation_columns": ["c", "b", "a"]},
    )
    write_dataset(turned, tmp_path / "turned.parquet")
    status, out, error = offlens_command("evaluate", "q", "--data", "turned.parquet", "--json")
    [row] = json.loads(out)
    exact = exact_value(policy.act(np.eye(3)))
    assert status == 0 and "warning" not in error
    assert row["interval_low"] < exact < row["interval_high"] < 1.3 * exact
    assert row["estimated_value"] > 2 * row["logged_value"]
    assert (row["algorithm"], row["seed"], row["held_out_episodes"]) == ("dqn", 0, 200)

    narrow = mdp_log(chance=0, episodes=5)
    limited = replace(dataset, action_space=DiscreteActions(("left", "right")))
    for name, data in {
        "narrow": narrow,
        "words": limited,
        "wider": noise_dataset(),
        "silent": replace(dataset, rewards=None),
        "renamed": replace(dataset, origin={"observation_columns": ["a", "b", "z"]}),
    }.items():
        write_dataset(data, tmp_path / f"{name}.parquet")
    status, out, error = offlens_command("evaluate", "q", "--data", "narrow.parquet")
    assert status == 0 and "  ! " in out and "logged behaviour's value" in out
    assert "cannot vouch for 1" in error and "no intervals" in error
    for arguments, cause in [
        ([], "pass --env or --data"),
        (["--data", "words.parquet"], "none of the actions"),
        (["--data", "wider.parquet"], "shaped (5,)"),
        (["--data", "silent.parquet"], "no rewards"),
        (["--data", "renamed.parquet"], "observation columns"),
        (["--data", "turned.parquet", "--discount", 1], "below 1"),
        (["--data", "turned.parquet", "--discount", "nan"], "from 0 to 1"),
        (["--data", "turned.parquet", "--env", "cartpole"], "not both"),
    ]:
        status, _, error = offlens_command("evaluate", "q", *arguments)
        assert status == 2 and cause in error
