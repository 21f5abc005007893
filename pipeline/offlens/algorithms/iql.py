"""Implicit Q-learning (Kostrikov et al., 2022): it never values an action outside the data."""

from collections.abc import Callable

import torch
from pydantic import Field, NonNegativeFloat, PositiveFloat
from torch import Tensor

from offlens.algorithms.parts.continuous import CRITICS, act_within_bounds, pairs, twin_critics
from offlens.algorithms.parts.discrete import cross_entropy, greedy, pick
from offlens.algorithms.parts.temporal_difference import (
    TdLoss,
    TdOptions,
    bootstrap,
    td_error,
)
from offlens.learning.algorithm import Algorithm, Networks
from offlens.learning.batches import Batch
from offlens.learning.network import Network, NetworkSpec


class Options(TdOptions):
    td_loss: TdLoss = "squared"
    expectile: float = Field(default=0.7, gt=0, lt=1)
    inverse_temperature: NonNegativeFloat = 3.0
    max_weight: PositiveFloat = 100.0


def discrete_networks(inputs: int, actions: int, options: Options) -> dict[str, NetworkSpec]:
    critics = {name: NetworkSpec(inputs, actions, target="soft") for name in CRITICS}
    return critics | {"value": NetworkSpec(inputs, 1), "policy": NetworkSpec(inputs, actions)}


def continuous_networks(inputs: int, actions: int, options: Options) -> dict[str, NetworkSpec]:
    return discrete_networks(inputs, actions, options) | twin_critics(inputs, actions)


def implicit_loss(
    networks: Networks,
    batch: Batch,
    logged_value: Callable[[Network], Tensor],
    cloning: Tensor,
    options: Options,
) -> Tensor:
    """`logged_value` gives a critic's value of the logged action; `cloning` is the policy's
    error on it, [members, batch]."""
    with torch.no_grad():
        lower = torch.minimum(*(logged_value(networks[name].target) for name in CRITICS))
        targets = bootstrap(batch, networks["value"](batch.next_observations).squeeze(-1))
    advantage = lower - networks["value"](batch.observations).squeeze(-1)
    losses = (options.expectile - (advantage < 0).float()).abs() * advantage.square()
    for name in CRITICS:
        losses = losses + td_error(logged_value(networks[name]), targets, options.td_loss)
    weights = (options.inverse_temperature * advantage.detach()).exp().clamp(max=options.max_weight)
    return (losses + weights * cloning).mean(-1)


def discrete_loss(networks: Networks, batch: Batch, options: Options) -> Tensor:
    cloning = cross_entropy(networks["policy"](batch.observations), batch.actions)
    return implicit_loss(
        networks, batch, lambda q: pick(q(batch.observations), batch.actions), cloning, options
    )


def continuous_loss(networks: Networks, batch: Batch, options: Options) -> Tensor:
    cloning = (networks["policy"](batch.observations) - batch.actions).square().mean(-1)
    logged = pairs(batch.observations, batch.actions)
    return implicit_loss(networks, batch, lambda q: q(logged).squeeze(-1), cloning, options)


def act_on_likeliest(networks: Networks, inputs: Tensor, options: Options) -> Tensor:
    return greedy(networks["policy"](inputs))


DISCRETE = Algorithm(Options, discrete_networks, discrete_loss, act_on_likeliest)
CONTINUOUS = Algorithm(Options, continuous_networks, continuous_loss, act_within_bounds)
