"""Each loss on one transition, against numbers worked out by hand.

A network here is a table: its inputs are one-hot, the state first and then its successor.
"""

from math import exp, log, pi, tanh
from types import SimpleNamespace

import pytest
import torch

from offlens.algorithms import algorithm_module
from offlens.learning.algorithm import stack_options
from offlens.learning.config import NetworkConfig
from offlens.learning.modules import Mlp
from offlens.learning.network import Network


def linear(weight, bias):
    module = Mlp(weight.shape[2], weight.shape[1], NetworkConfig(hidden=()))
    return Network(module, {"head.weight": weight.requires_grad_(), "head.bias": bias})


def table(*columns, target=None):
    weight = torch.tensor([columns], dtype=torch.float32).mT.contiguous()
    network = linear(weight, torch.zeros(1, weight.shape[1]))
    if target:
        network.target = table(*target)
    return network


def loss(key, networks, options=None, action=1, draws=None, turn=0, discount=0.5):
    module = algorithm_module(key)
    continuous = isinstance(action, float)

    def draw(name, *shape):
        return torch.tensor(draws[name]).view(1, *shape)

    batch = SimpleNamespace(
        observations=torch.tensor([[[1.0, 0]]]),
        next_observations=torch.tensor([[[0.0, 1]]]),
        actions=torch.tensor([[[action]]] if continuous else [[action]]),
        next_actions=torch.tensor([[2]]),
        rewards=torch.tensor([[1.0]]),
        discounts=torch.tensor([[discount]]),
        returns=torch.tensor([[2.5]]),
        random=SimpleNamespace(uniform=draw, normal=draw),
        turn=turn,
    )
    stacked = stack_options([module.Options(**(options or {}))], torch.device("cpu"))
    return (module.CONTINUOUS if continuous else module.DISCRETE).loss(networks, batch, stacked)


def near(value):
    return pytest.approx(value, rel=1e-5, abs=1e-6)


def q():
    """Online prefers action 0 in the successor, the target action 1. Q(s, logged) is 2."""
    return table([1, 2, 0], [5, 4, 3], target=([0, 0, 0], [8, 20, 3]))


LOG_SUM_EXP = log(exp(1) + exp(2) + 1)


def test_bc():
    assert loss("bc", {"policy": q()}).item() == near(LOG_SUM_EXP - 2)
    assert loss("bc", {"policy": table([0.25], [9])}, action=-0.5).item() == near(0.75**2)


def test_bve_follows_the_logged_next_action_with_no_target_network():
    assert loss("bve", {"q": table([1, 2, 0], [5, 4, 7])}).item() == near(1 + 3.5 - 2 - 0.5)


def test_mce():
    assert loss("mce", {"q": q()}).item() == near(0.5**2 / 2)


def test_dqn_values_the_online_choice_with_the_target_network():
    assert loss("dqn", {"q": q()}).item() == near(1 + 4 - 2 - 0.5)
    assert loss("dqn", {"q": q()}, {"td_loss": "squared"}).item() == near(3**2 / 2)
    assert loss("dqn", {"q": q()}, discount=0.0).item() == near(0.5)


def test_cql_weights_the_penalty_alone():
    assert loss("cql", {"q": q()}).item() == near(2.5 + 0.1 * (LOG_SUM_EXP - 2))
    assert loss("dqn", {"q": q()}, {"conservative": {}}).item() == near(2.5 + LOG_SUM_EXP - 2)


def test_rem_uses_one_mixture_throughout():
    # Mixed 3:1, the successor's values are [3, 2.5]; on the plain mean action 1 would win.
    network = table([0, 4, 0, 0], [4, 0, 0, 10], target=([0] * 4, [8, 0, 16, 0]))
    draws = {"mixture": [0.25, 0.75]}
    assert loss("rem", {"q": network}, {"heads": 2}, draws=draws).item() == near(1 + 5 - 3 - 0.5)
    penalised = loss("rem", {"q": network}, {"heads": 2, "conservative": {}}, draws=draws)
    assert penalised.item() == near(2.5 + log(1 + exp(3)) - 3)


@pytest.mark.parametrize("conservative", [None, {}])
def test_qrdqn_gradient(conservative):
    # The online mean picks action 1, so the targets are 1 + [1, 6] / 2 = [1.5, 4].
    network = table([2.5, 2, 2.5, 3], [3, 0, 0, 4], target=([0] * 4, [9, 1, 9, 6]))
    loss("qrdqn", {"q": network}, {"quantiles": 2, "conservative": conservative}).backward()
    # Level 1/4, at 2, is 0.5 above one target and 2 below the other; 3/4 is 1.5 above, 1 below.
    low, high = (0.75 * 0.5 - 0.25) / 2, (0.25 - 0.75) / 2
    push = 0 if conservative is None else 0.25  # Equal means: half the softmax, over two quantiles.
    assert network.tensors["head.weight"].grad[0, :, 0].tolist() == near(
        [push, low - push, push, high - push]
    )


def test_bcq_leaves_unlikely_actions_out_of_the_target():
    policy = table([0, log(3), 0], [log(0.29), log(0.31), 0])
    cloning = -log(3 / 5) + 0.01 * log(3) ** 2 / 3
    assert loss("bcq", {"q": q(), "policy": policy}).item() == near(1 + 10 - 2 - 0.5 + cloning)


@pytest.mark.parametrize(
    ("uniforms", "baseline", "clones"),
    [
        ([0.1, 0.3, 0.5, 0.9], "mean", True),  # Values 1, 2, 2, 0 against the logged 2.
        ([0.1, 0.3, 0.5, 0.9], "max", False),
        ([0.3, 0.3, 0.5, 0.7], "mean", False),  # Only the logged action: no advantage.
        ([0.1, 0.1, 0.9, 0.9], "max", True),
    ],
)
def test_crr(uniforms, baseline, clones):
    policy = table([0, log(3), 0], [9, 0, 0], target=([0, 0, 0], [0, 0, log(2)]))
    critic = 1 + (8 + 20 + 2 * 3) / 4 / 2 - 2 - 0.5
    value = loss(
        "crr", {"q": q(), "policy": policy}, {"baseline": baseline}, draws={"actions": uniforms}
    )
    assert value.item() == near(critic - clones * log(3 / 5))


def twins():
    """Q = the state's entry + the last entry x the action."""
    return {
        "q1": table([1], [0], [2], target=([3], [4], [2])),
        "q2": table([2], [0], [-1], target=([2], [6], [0])),
    }


def test_iql():
    networks = twins() | {"value": table([1.5], [4]), "policy": table([0], [0])}
    critics = (3 - 2) ** 2 / 2 + (3 - 1.5) ** 2 / 2
    expected = 0.7 * 0.5**2 + critics + exp(3 * 0.5) * 0.5**2
    assert loss("iql", networks, action=0.5).item() == near(expected)

    networks = {"q1": q(), "q2": q(), "value": table([1], [4]), "policy": q()}
    assert loss("iql", networks).item() == near(0.3 + 2 * 0.5 + exp(-3) * (LOG_SUM_EXP - 2))


def test_iql_caps_the_weight_of_an_advantage():
    networks = twins() | {"value": table([1.5], [4]), "policy": table([0], [0])}
    free, capped = (loss("iql", networks, {"max_weight": cap}, action=0.5) for cap in (100, 2))
    assert (free - capped).item() == near((exp(3 * 0.5) - 2) * 0.5**2)


def test_td3_bc_moves_its_policy_every_second_update():
    networks = twins() | {"policy": table([0.3], [0], target=([0], [0]))}
    arguments = {"action": 0.5, "draws": {"next": [4.0]}}  # Noise 0.8, clipped to 0.5.
    critics = (3.5 - 2) ** 2 / 2 + (3.5 - 1.5) ** 2 / 2
    assert loss("td3_bc", networks, **arguments).item() == near(critics)
    actor = (tanh(0.3) - 0.5) ** 2 - 2.5
    assert loss("td3_bc", networks, turn=1, **arguments).item() == near(critics + actor)


def sac_loss(key, options=None):
    temperature = linear(torch.zeros(1, 1, 1), torch.full((1, 1), log(0.2)))
    networks = twins() | {"policy": table([0, 0], [0, 0]), "temperature": temperature}
    draws = {"next": [0.0], "own": [1.0], "uniform": [0.25], "sampled": [0.0]}
    return loss(key, networks, options, action=0.5, draws=draws).item()


AT_MEAN = -log(2 * pi) / 2  # The policy's log density at its mean, where tanh has slope 1.


def test_sac():
    target = 1 + (4 - 0.2 * AT_MEAN) / 2
    critics = (target - 2) ** 2 / 2 + (target - 1.5) ** 2 / 2
    log_density = AT_MEAN - 0.5 - log(1 - tanh(1) ** 2)
    actor = 0.2 * log_density - (2 - tanh(1))
    assert sac_loss("sac") == near(critics + actor + log(0.2) * (1 - log_density))


def test_cql_sac_adds_the_penalty_and_becomes_sac_as_its_weight_vanishes():
    def penalty(at_uniform, at_mean, logged):
        return log((exp(at_uniform) / 0.5 + exp(at_mean) / exp(AT_MEAN)) / 2) - logged

    for weight in (3, 1e-9):
        options = {"conservative": {"min_q_value_weight": weight, "num_sampled_actions": 1}}
        expected = sac_loss("sac") + weight * (penalty(0, 1, 2) + penalty(2.5, 2, 1.5))
        assert sac_loss("cql_sac", options) == near(expected)
