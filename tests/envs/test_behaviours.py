"""The actions that uniform and noisy behaviours take."""

import numpy as np
import pytest

from offlens.data.spaces import ContinuousActions, DiscreteActions
from offlens.envs.rollouts import Behaviour, uniform_behaviour, with_noise

COUNT = 20_000


def actions_of(behaviour):
    uniforms = np.random.default_rng(0).random((1, COUNT, behaviour.draws))
    return behaviour.choose(np.zeros((1, COUNT, 1)), uniforms)[0]


def test_uniform_actions_fill_the_range_of_each_axis_independently():
    actions = actions_of(uniform_behaviour(ContinuousActions((-2, 1), (2, 2))))
    quantiles = np.quantile(actions, [0, 0.25, 0.5, 1], axis=0).T
    np.testing.assert_allclose(quantiles, [[-2, -1, 0, 2], [1, 1.25, 1.5, 2]], atol=0.06)
    assert abs(np.corrcoef(actions.T)[0, 1]) < 0.05


def test_noise_is_spread_evenly_over_all_actions():
    steady = Behaviour(lambda _, uniforms: np.full(uniforms.shape[:2], 5))
    actions = actions_of(with_noise(steady, DiscreteActions((3, 4, 5, 6)), 0.4))
    shares = [(actions == value).mean() for value in (3, 4, 5, 6)]
    assert shares == pytest.approx([0.1, 0.1, 0.7, 0.1], abs=0.015)
