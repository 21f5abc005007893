"""TD3+BC (Fujimoto and Gu, 2021): TD3 whose policy is also pulled toward the logged action."""

import torch
from pydantic import NonNegativeFloat, PositiveFloat
from torch import Tensor

from offlens.algorithms.parts.continuous import (
    CRITICS,
    lower_target_value,
    pairs,
    twin_critics,
)
from offlens.algorithms.parts.temporal_difference import (
    TdLoss,
    TdOptions,
    bootstrap,
    td_error,
)
from offlens.learning.algorithm import Algorithm, Networks
from offlens.learning.batches import Batch
from offlens.learning.network import NetworkSpec


class Options(TdOptions):
    td_loss: TdLoss = "squared"
    alpha: PositiveFloat = 2.5  # The weight of the value against the cloning term.
    policy_noise: NonNegativeFloat = 0.2
    noise_clip: NonNegativeFloat = 0.5


def networks(inputs: int, actions: int, options: Options) -> dict[str, NetworkSpec]:
    return twin_critics(inputs, actions) | {"policy": NetworkSpec(inputs, actions, target="soft")}


def loss(networks: Networks, batch: Batch, options: Options) -> Tensor:
    with torch.no_grad():
        noise = options.policy_noise * batch.random.normal("next", batch.actions[0].numel())
        noise = noise.clamp(-options.noise_clip, options.noise_clip).view_as(batch.actions)
        after = batch.next_observations
        next_actions = (networks["policy"].target(after).tanh() + noise).clamp(-1, 1)
        targets = bootstrap(batch, lower_target_value(networks, pairs(after, next_actions)))
    logged = pairs(batch.observations, batch.actions)
    first, second = (
        td_error(networks[name](logged).squeeze(-1), targets, options.td_loss) for name in CRITICS
    )
    if batch.turn == 0:  # The policy learns at every second update.
        return (first + second).mean(-1)
    actions = act(networks, batch.observations, options)
    values = networks["q1"].frozen(pairs(batch.observations, actions)).squeeze(-1)
    weight = options.alpha / values.detach().abs().mean(-1, keepdim=True).clamp(min=1e-8)
    actor = (actions - batch.actions).square().mean(-1) - weight * values
    return (first + second + actor).mean(-1)


def act(networks: Networks, inputs: Tensor, options: Options) -> Tensor:
    return networks["policy"](inputs).tanh()


CONTINUOUS = Algorithm(Options, networks, loss, act, cycle=2)
