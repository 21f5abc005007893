"""Quantile regression DQN (Dabney et al., 2018), with a double target on the mean."""

import torch
from pydantic import Field
from torch import Tensor

from offlens.algorithms.parts.conservative import (
    conservative_penalty,
)
from offlens.algorithms.parts.discrete import best, greedy
from offlens.algorithms.parts.temporal_difference import QLearningOptions, TdLoss
from offlens.learning.algorithm import Algorithm, Networks
from offlens.learning.batches import Batch
from offlens.learning.network import NetworkSpec


class Options(QLearningOptions):
    quantiles: int = Field(default=50, gt=0, le=1000)


def networks(inputs: int, actions: int, options: Options) -> dict[str, NetworkSpec]:
    return {"q": NetworkSpec(inputs, options.quantiles * actions, target="hard")}


@torch.no_grad()
def quantile_loss_slope(predicted: Tensor, targets: Tensor, kind: TdLoss) -> Tensor:
    """The gradient of the quantile loss, summed over predictions and averaged over targets.

    All three are [members, quantiles, batch]. Taking the gradient directly needs five passes
    over the pairs of quantiles, where differentiating the loss needs about twenty.
    """
    count = predicted.shape[1]
    levels = (torch.arange(count, device=predicted.device)[:, None] + 0.5) / count
    # Stacking makes the compiler store both, rather than work them out anew for every pair.
    both = torch.stack([predicted, targets], 1)
    excess = both[:, 0, None] - both[:, 1, :, None]
    if kind == "huber":
        excess.clamp_(-1, 1)
    total, above = excess.sum(1), excess.relu_().sum(1)
    return (levels * (total - above) + (1 - levels) * above) / count


def quantiles_of(outputs: Tensor, actions: Tensor, count: int) -> Tensor:
    """[members, batch, quantiles x actions] -> the action's [members, quantiles, batch]."""
    by_quantile = outputs.mT.unflatten(1, (count, -1))
    return by_quantile.gather(2, actions[:, None, None].expand(-1, count, 1, -1)).squeeze(2)


def loss(networks: Networks, batch: Batch, options: Options) -> Tensor:
    """Has the quantile loss's gradient, not its value."""
    q, count = networks["q"], options.quantiles
    with torch.no_grad():
        next_actions = best(q.averaged(count)(batch.next_observations))
        after = quantiles_of(q.target(batch.next_observations), next_actions, count)
        targets = batch.rewards[:, None] + batch.discounts[:, None] * after
    outputs = q(batch.observations)
    predicted = quantiles_of(outputs, batch.actions, count)
    losses = (predicted * quantile_loss_slope(predicted, targets, options.td_loss)).sum(1)
    if options.conservative:
        soft_maximum = outputs.unflatten(-1, (count, -1)).mean(2).logsumexp(-1)
        losses = losses + conservative_penalty(
            soft_maximum, predicted.mean(1), options.conservative
        )
    return losses.mean(-1)


def act(networks: Networks, inputs: Tensor, options: Options) -> Tensor:
    return greedy(networks["q"].averaged(options.quantiles)(inputs))


DISCRETE = Algorithm(Options, networks, loss, act)
