"""Bootstrapped targets, and the loss that pulls values toward them."""

from collections.abc import Callable
from typing import Literal

import torch
from torch import Tensor
from torch.nn.functional import huber_loss

from offlens.algorithms.parts.conservative import Conservative, conservative_penalty
from offlens.algorithms.parts.discrete import best, pick
from offlens.learning.algorithm import BaseOptions
from offlens.learning.batches import Batch

TdLoss = Literal["huber", "squared"]


class TdOptions(BaseOptions):
    td_loss: TdLoss = "huber"


class QLearningOptions(TdOptions):
    conservative: Conservative | None = None


def bootstrap(batch: Batch, next_values: Tensor) -> Tensor:
    return torch.addcmul(batch.rewards, batch.discounts, next_values)


def td_error(values: Tensor, targets: Tensor, kind: TdLoss) -> Tensor:
    """Huber with threshold 1, or half the squared error, per element."""
    if kind == "huber":
        return huber_loss(values, targets, reduction="none")
    return (values - targets).square() / 2


def double_q_loss(
    online: Callable[[Tensor], Tensor],
    target: Callable[[Tensor], Tensor],
    batch: Batch,
    options: QLearningOptions,
) -> Tensor:
    """The online network picks the next action and the target network values it."""
    with torch.no_grad():
        after = batch.next_observations
        targets = bootstrap(batch, pick(target(after), best(online(after))))
    values = online(batch.observations)
    logged = pick(values, batch.actions)
    losses = td_error(logged, targets, options.td_loss)
    if options.conservative:
        losses = losses + conservative_penalty(values.logsumexp(-1), logged, options.conservative)
    return losses.mean(-1)
