"""Every algorithm learns a good policy on a problem of two steps.

Each step shows a cue, which names the right action. The second step's cue is shown negated, so that
random weights are not right by luck. Nothing is paid until that step, so the first action can only
be learned by passing value back. A perfect policy scores 1, and the best that ignores the cues 0.
"""

import numpy as np
import pytest

import offlens
from offlens import Dataset
from offlens.algorithms import algorithm_module
from training_kit import VARIANTS

SEEDS = 3
EPISODES = 1000
# A learner that gets only one of the two steps right scores 0.5.
GOOD = 0.75
TRAINING = {
    "hidden": [32, 32],
    "batch_size": 64,
    "target_period": 20,
    "target_rate": 0.05,
    "precision": "float32",
    "evaluations": 1,
    "seeds": SEEDS,
    "options": {"learning_rate": 0.005},
}


class Discrete:
    cues = (-1, 0, 1)

    def right(self, cues):
        return np.array([7, 3, 5])[cues.astype(int) + 1]

    def uniform(self, rng):
        return rng.choice([3, 5, 7], EPISODES)

    def merit(self, cues, actions):
        return np.where(actions == self.right(cues), 1, -0.5)


class Continuous:
    """Actions run from 2 to 6, and the right ones are not at either end."""

    cues = (-1, 1)

    def right(self, cues):
        return 4 + 1.2 * cues[:, None]

    def uniform(self, rng):
        return rng.uniform(2, 6, (EPISODES, 1))

    def merit(self, cues, actions):
        return 1 - ((actions - self.right(cues))[:, 0] / 1.2) ** 2


def play(problem, act, rng):
    """Observations and actions by episode and step, and each episode's return."""
    observations, actions, earned = [], [], np.zeros(EPISODES)
    for step in range(2):
        cues = rng.choice(problem.cues, EPISODES)
        observations.append(np.stack([np.full(EPISODES, step), (-1) ** step * cues, earned], 1))
        actions.append(act(observations[-1]))
        earned = earned + problem.merit(cues, actions[-1]) / 2
    return np.stack(observations, 1), np.stack(actions, 1), earned


def log_of(problem, expert_share):
    rng = np.random.default_rng(0)

    def behave(observations):
        actions, expert = problem.uniform(rng), rng.random(EPISODES) < expert_share
        step, shown, _ = observations.T
        actions[expert] = problem.right((-1) ** step * shown)[expert]
        return actions

    observations, actions, returns = play(problem, behave, rng)
    last = np.tile([False, True], EPISODES)
    return Dataset.from_arrays(
        np.concatenate(observations),
        np.concatenate(actions),
        np.repeat(returns, 2) * last,
        terminals=last,
    )


@pytest.mark.parametrize(("key", "kind"), VARIANTS)
def test_every_seed_learns_a_good_policy(key, kind, tmp_path):
    problem = Discrete() if kind == "discrete" else Continuous()
    # Uniform play leaves nothing to copy, so only an algorithm blind to rewards is shown more.
    reads_rewards = getattr(algorithm_module(key), kind.upper()).needs_rewards
    dataset = log_of(problem, expert_share=0 if reads_rewards else 0.9)

    def scores(updates):
        folder = tmp_path / str(updates)
        offlens.train(dataset, key, updates=updates, out=folder, **TRAINING)
        policies = [offlens.load_policy(folder, seed=seed) for seed in range(SEEDS)]
        return [play(problem, own.act, np.random.default_rng(1))[2].mean() for own in policies]

    assert np.mean(scores(1)) < 0.5
    assert min(scores(600)) > GOOD
