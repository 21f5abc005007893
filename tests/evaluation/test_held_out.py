"""What an offline estimate rests on: episodes that the critic never saw, and the best weights."""

from dataclasses import replace

import numpy as np
import pytest

import offlens
from offlens import Dataset
from offlens.evaluation.estimates import evaluate_on_data
from offlens.evaluation.fqe.estimator import FQE
from offlens.policies.matching import plain_encoding
from offlens.policies.model import read_model

EPISODES = 100


def bandit(actions, rewards):
    return Dataset.from_arrays(
        np.zeros((EPISODES, 1)), actions, rewards, terminals=np.ones(EPISODES), action_count=2
    )


def clone_of(action, folder):
    dataset, options = bandit([action] * EPISODES, None), {"learning_rate": 0.3}
    offlens.train(dataset, "bc", hidden=[], updates=50, options=options, out=folder)
    return read_model(folder)


def test_an_action_seen_only_in_held_out_episodes_is_not_supported(tmp_path):
    dataset = bandit([0] * EPISODES, np.ones(EPISODES))
    held_out = FQE(dataset, plain_encoding(dataset), 0.9, updates=1).log.held_out
    assert held_out.sum() == EPISODES / 5
    dataset = replace(dataset, actions=held_out.astype(np.int64))
    policies = [clone_of(action, tmp_path / str(action)).best for action in (0, 1)]
    fitted, unseen = FQE(dataset, plain_encoding(dataset), 0.9, updates=200).estimate(policies)
    assert [fitted.unsupported, unseen.unsupported] == pytest.approx([0, 1], abs=0.01)


def test_the_estimate_is_of_the_best_checkpoint(tmp_path):
    actions = np.arange(EPISODES) % 2
    poor, good = (clone_of(action, tmp_path / str(action)) for action in (0, 1))
    [[row]] = evaluate_on_data([replace(good, last=poor.last)], bandit(actions, actions), 0.9, "")
    assert row["estimated_value"] == pytest.approx(1, abs=0.05)
