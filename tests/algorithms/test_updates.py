"""Which networks a loss trains, from which steps, and how fast targets follow."""

import numpy as np
import pytest
import torch

import offlens
from offlens import Dataset

STATE = np.zeros(1)


def fit(dataset, key, options=None, **training):
    training = {"hidden": [16], "batch_size": 64, "updates": 300, "discount": 0.9} | training
    options = {"learning_rate": 0.01} | (options or {})
    return offlens.train(
        dataset, key, options=options, evaluations=1, precision="float32", **training
    )


def one_state(**endings):
    """Every action from -1 to 1 pays 1."""
    actions = np.linspace(-1, 1, 100)[:, None]
    return Dataset.from_arrays(np.zeros((100, 1)), actions, np.ones(100), **endings)


def values_of_own_action(policy):
    inputs = torch.tensor([[[0, policy.act(STATE)[0]]]], dtype=torch.float32)
    return [policy.stack.actor().networks[name](inputs).item() for name in ("q1", "q2")]


@pytest.mark.parametrize("key", ["td3_bc", "sac", "iql"])
def test_the_actors_loss_does_not_train_the_critics(key):
    # If it did, it would raise the value of the policy's action above the reward.
    policy = fit(one_state(terminals=np.ones(100)), key)
    assert values_of_own_action(policy) == pytest.approx([1, 1], abs=0.1)


@pytest.mark.parametrize("rate", [0.005, 0.02])
def test_a_soft_target_follows_at_the_target_rate(rate):
    # Each update, the target closes `rate` x (1 - discount) of its gap to the true value of 10.
    endless = one_state(timeouts=np.ones(100), next_observations=np.zeros((100, 1)))
    policy = fit(endless, "td3_bc", target_rate=rate)
    target = 10 * (1 - (1 - 0.1 * rate) ** 300)
    assert values_of_own_action(policy) == pytest.approx([1 + 0.9 * target] * 2, abs=1)


def test_top_bc_does_not_take_a_cut_episode_for_the_best():
    # Every step costs 1, so the episode that was cut after one step has lost the least.
    dataset = Dataset.from_arrays(
        np.zeros((6, 1)),
        ["slow"] * 3 + ["fast"] * 2 + ["cut"],
        -np.ones(6),
        terminals=[0, 0, 1, 0, 1, 0],
    )
    assert fit(dataset, "top_bc", updates=100).act(STATE) == "fast"


def test_bve_invents_no_next_action_after_a_time_limit():
    # In state 1, action 0 is worth 1. From state 0, action 1 pays 0.5 and ends. Action 0 either
    # pays nothing and ends, or times out in state 1, where the log never says what came next.
    rows = [(1, 0, 1, True), (0, 1, 0.5, True), (0, 0, 0, True), *[(0, 0, 0, False)] * 9]
    states, actions, rewards, ends = map(np.array, zip(*rows, strict=True))
    dataset = Dataset.from_arrays(
        states[:, None],
        actions,
        rewards,
        terminals=ends,
        timeouts=~ends,
        next_observations=np.ones((12, 1)),
    )
    assert fit(dataset, "bve").act(STATE) == 1
