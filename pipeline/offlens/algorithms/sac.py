"""Soft actor-critic (Haarnoja et al., 2018): twin critics, a tanh policy, a learned temperature."""

import math

import torch
from torch import Tensor

from offlens.algorithms.parts.conservative import conservative_penalty, sampled_soft_maximum
from offlens.algorithms.parts.continuous import (
    CRITICS,
    lower_target_value,
    pairs,
    tanh_gaussian,
    twin_critics,
)
from offlens.algorithms.parts.temporal_difference import (
    QLearningOptions,
    TdLoss,
    bootstrap,
    td_error,
)
from offlens.learning.algorithm import Algorithm, Networks
from offlens.learning.batches import Batch
from offlens.learning.network import NetworkSpec


class Options(QLearningOptions):
    td_loss: TdLoss = "squared"


def networks(inputs: int, actions: int, options: Options) -> dict[str, NetworkSpec]:
    return twin_critics(inputs, actions) | {
        "policy": NetworkSpec(inputs, 2 * actions),
        "temperature": NetworkSpec(1, 1, linear=True),  # Its bias is the log temperature.
    }


def critic_losses(
    networks: Networks, batch: Batch, policy: Tensor, targets: Tensor, options: Options
) -> Tensor:
    """`policy` is the policy network's output at the batch's observations."""
    observations, actions = batch.observations[:, :, None], batch.actions[:, :, None]
    members, rows, _, size = actions.shape
    if conservative := options.conservative:
        count = conservative.num_sampled_actions
        uniform = 2 * batch.random.uniform("uniform", rows, count, size) - 1
        noise = batch.random.normal("sampled", rows, count, size)
        sampled, log_densities = tanh_gaussian(policy[:, :, None], noise)
        actions = torch.cat([actions, uniform, sampled], 2)
    inputs = pairs(observations.expand(-1, -1, actions.shape[2], -1), actions).flatten(1, 2)
    losses = torch.zeros_like(targets)
    for name in CRITICS:
        values = networks[name](inputs).view(members, rows, -1)
        losses = losses + td_error(values[..., 0], targets, options.td_loss)
        if conservative:
            at_uniform, at_sampled = values[..., 1:].chunk(2, -1)
            # Both densities are over [-1, 1]; other units would only add a constant.
            log_volume = size * math.log(2)
            soft_maximum = sampled_soft_maximum(at_uniform, log_volume, at_sampled, log_densities)
            losses = losses + conservative_penalty(soft_maximum, values[..., 0], conservative)
    return losses


def loss(networks: Networks, batch: Batch, options: Options) -> Tensor:
    _, rows, size = batch.actions.shape
    log_temperature = networks["temperature"](torch.zeros_like(batch.actions[:, :1, :1]))[..., 0]
    temperature = log_temperature.detach().exp()
    with torch.no_grad():
        after = batch.next_observations
        noise = batch.random.normal("next", rows, size)
        next_actions, next_log_density = tanh_gaussian(networks["policy"](after), noise)
        next_values = lower_target_value(networks, pairs(after, next_actions))
        targets = bootstrap(batch, next_values - temperature * next_log_density)
    policy = networks["policy"](batch.observations)
    actions, log_density = tanh_gaussian(policy, batch.random.normal("own", rows, size))
    inputs = pairs(batch.observations, actions)
    values = torch.minimum(*(networks[name].frozen(inputs) for name in CRITICS)).squeeze(-1)
    actor = temperature * log_density - values
    tuning = log_temperature * (size - log_density.detach())  # Aims at an entropy of -size.
    critics = critic_losses(networks, batch, policy.detach(), targets, options)
    return (critics + actor + tuning).mean(-1)


def act(networks: Networks, inputs: Tensor, options: Options) -> Tensor:
    return networks["policy"](inputs).chunk(2, -1)[0].tanh()


CONTINUOUS = Algorithm(Options, networks, loss, act)
