"""What each algorithm learns where the answer is known.

In state 0, action 0 ends with reward 0.6 and action 1 leads on to state 1. There, action 0 ends
with 0 and action 1 with 1. The log is uniform, and the discount 0.9.
"""

import numpy as np
import pytest
import torch

import offlens
from offlens import Dataset

STATES = np.array([[0], [1]], np.float32)
OPTIMAL = [[0.6, 0.9], [0, 1]]
OF_THE_LOG = [[0.6, 0.45], [0, 1]]


def fit(key, dataset=None, updates=600, **options):
    episodes = [(0, 0, 0.6, 1)] * 2 + [(0, 1, 0, 0), (1, 0, 0, 1), (0, 1, 0, 0), (1, 1, 1, 1)]
    states, actions, rewards, ends = zip(*episodes, strict=True)
    dataset = dataset or Dataset.from_arrays(STATES[list(states)], actions, rewards, terminals=ends)
    training = {"hidden": [16], "batch_size": 256, "target_period": 20, "target_rate": 0.05}
    options.setdefault("learning_rate", 0.005)
    return offlens.train(
        dataset,
        key,
        discount=0.9,
        updates=updates,
        options=options,
        evaluations=1,
        precision="float32",
        schedule="cosine",  # Or the last batches would leave their noise in the values.
        **training,
    )


def values(policy, name="q"):
    actor = policy.stack.actor()
    inputs = ((torch.from_numpy(STATES) - actor.shift) * actor.scale).float()
    return actor.networks[name](inputs).view(2, -1, 2).mean(1).numpy()


@pytest.mark.parametrize(
    ("key", "options", "expected"),
    [
        ("dqn", {}, OPTIMAL),
        ("qrdqn", {"quantiles": 8}, OPTIMAL),
        ("rem", {"heads": 8}, OPTIMAL),
        ("bcq", {}, OPTIMAL),
        ("crr", {}, OPTIMAL),
        ("cql", {"conservative": {"min_q_value_weight": 0.001}}, OPTIMAL),
        ("bve", {}, OF_THE_LOG),
        ("mce", {}, OF_THE_LOG),
    ],
)
def test_known_values(key, options, expected):
    policy = fit(key, **options)
    np.testing.assert_allclose(values(policy), expected, atol=0.04)
    assert policy.act(STATES).tolist() == np.argmax(expected, 1).tolist()


def test_iql_backs_up_the_expectile():
    # The 0.8 expectile of 0 and 1 is 0.8.
    learned = values(fit("iql", expectile=0.8), "q1")
    np.testing.assert_allclose(learned, [[0.6, 0.72], [0, 1]], atol=0.04)


def test_bc_clones_the_log_and_top_bc_its_best_episodes():
    np.testing.assert_allclose(fit("bc", updates=200).probabilities(STATES), 0.5, atol=0.06)
    assert fit("top_bc", updates=200, share=0.25).probabilities(STATES)[:, 1].min() > 0.97


def test_a_time_limit_is_bootstrapped_through():
    # Either state leads to the other with reward 1, for ever, so every value is 10.
    states = STATES[[0, 0, 1, 1]]
    dataset = Dataset.from_arrays(
        states, [0, 1, 0, 1], np.ones(4), timeouts=np.ones(4), next_observations=1 - states
    )
    # With no noise in the targets, Adam at the usual rate rings around the answer.
    policy = fit("dqn", dataset, updates=3000, learning_rate=0.001)
    np.testing.assert_allclose(values(policy), 10, atol=0.1)


def test_the_next_episode_is_never_taken_for_a_successor():
    # State 0 only ever times out with no final observation: nothing is known of what follows.
    dataset = Dataset.from_arrays(
        STATES[[0, 1, 1]], [0, 0, 1], [50, 1, 1], terminals=[0, 1, 1], timeouts=[1, 0, 0]
    )
    learned = values(fit("dqn", dataset, td_loss="squared"))
    np.testing.assert_allclose(learned[1], 1, atol=0.04)
    assert learned[0, 0] < 5


@pytest.mark.parametrize("unit", [1e-6, 1, 1e6])
def test_a_rare_large_loss_counts_in_any_unit(unit):
    # Action 1 mostly pays more, but one time in ten it loses 300: it is worth -12 against 10.
    actions, rewards = [0] * 10 + [1] * 10, np.array([10] * 10 + [20] * 9 + [-300])
    dataset = Dataset.from_arrays(np.zeros((20, 1)), actions, unit * rewards, terminals=np.ones(20))
    assert fit("dqn", dataset, updates=300).act(STATES[0]) == 0
