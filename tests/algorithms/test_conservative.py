import math

import numpy as np
import pytest
import torch

import offlens
from offlens import Dataset, InputError
from offlens.algorithms.parts.conservative import sampled_soft_maximum
from offlens.algorithms.parts.continuous import tanh_gaussian
from offlens.training.sweeps import sweep
from training_kit import make_learner, noise_dataset


@pytest.mark.parametrize(("low", "high"), [([-1], [1]), ([0], [5]), ([-2, 1], [2, 1.5])])
def test_sampled_soft_maximum_agrees_with_integration(low, high):
    low, high = torch.tensor(low).double(), torch.tensor(high).double()
    half, size, count = (high - low) / 2, len(low), 200_000

    def q(unit_actions):
        return (torch.sin(2 * (low + half * (unit_actions + 1))) + unit_actions).sum(-1)

    middles = (torch.arange(400).double() + 0.5) / 200 - 1
    grid = torch.cartesian_prod(*[middles] * size).view(-1, size)
    integral = (q(grid).exp().mean() * (high - low).prod()).log()

    generator = torch.Generator().manual_seed(0)
    uniform = 2 * torch.rand(count, size, generator=generator).double() - 1
    outputs = torch.tensor([0.3] * size + [0.1] * size).double()
    sampled, log_density = tanh_gaussian(outputs, torch.randn(count, size, generator=generator))
    in_unit_range = sampled_soft_maximum(q(uniform), size * math.log(2), q(sampled), log_density)
    in_own_range = sampled_soft_maximum(
        q(uniform), (high - low).log().sum().item(), q(sampled), log_density - half.log().sum()
    )
    assert in_own_range.item() == pytest.approx(integral.item(), abs=0.01)
    # Training works in [-1, 1], which shifts the penalty by a constant and its gradient not at all.
    torch.testing.assert_close(in_unit_range + half.log().sum(), in_own_range)


@pytest.mark.parametrize("key", ["dqn", "qrdqn", "rem", "sac"])
def test_a_vanishing_weight_trains_the_plain_agent(key):
    dataset = noise_dataset("continuous" if key == "sac" else "discrete")
    plain = make_learner(key, [dataset], [0])
    faint = make_learner(key, [dataset], [0], {"conservative": {"min_q_value_weight": 1e-12}})
    for learner in (plain, faint):
        learner.advance(20)
    torch.testing.assert_close(faint.weights(), plain.weights(), atol=1e-4, rtol=0)


def test_it_lowers_the_values_of_actions_outside_the_data():
    rng = np.random.default_rng(0)
    actions = rng.uniform(-0.2, 0.2, (500, 1))
    dataset = Dataset.from_arrays(
        np.zeros((500, 1)),
        actions,
        actions[:, 0],
        terminals=np.ones(500),
        action_low=-1,
        action_high=1,
    )

    def outside_minus_inside(key):
        options = {"learning_rate": 0.003}
        policy = offlens.train(
            dataset, key, updates=300, hidden=[32], batch_size=64, evaluations=1, options=options
        )
        outside, inside = policy.stack.actor().networks["q1"](torch.tensor([[[0, 0.9], [0, 0.0]]]))[
            0
        ]
        return (outside - inside).item()

    assert outside_minus_inside("sac") > 0.3  # The reward's slope, carried on past the data.
    assert outside_minus_inside("cql_sac") < -1


@pytest.mark.parametrize(
    "options",
    [
        {"min_q_value_weight": 0},
        {"min_q_value_weight": "1"},
        {"num_sampled_actions": 2.5},
        {"num_sampled_actions": 0},
        {"num_sampled_actions": [1, 2]},
    ],
)
def test_options_are_validated(options):
    with pytest.raises(InputError, match=f"conservative.{next(iter(options))}"):
        sweep("cql_sac", {"conservative": options})
