"""Discrete batch-constrained Q-learning (Fujimoto et al., 2019): only likely actions count."""

import math

import torch
from pydantic import Field, NonNegativeFloat
from torch import Tensor

from offlens.algorithms.parts.discrete import best, cross_entropy, greedy, pick
from offlens.algorithms.parts.temporal_difference import TdOptions, bootstrap, td_error
from offlens.learning.algorithm import Algorithm, Networks
from offlens.learning.batches import Batch
from offlens.learning.network import NetworkSpec


class Options(TdOptions):
    threshold: float = Field(default=0.3, ge=0, lt=1)
    logit_penalty: NonNegativeFloat = 0.01


def networks(inputs: int, actions: int, options: Options) -> dict[str, NetworkSpec]:
    return {
        "q": NetworkSpec(inputs, actions, target="hard"),
        "policy": NetworkSpec(inputs, actions),
    }


def eligible_values(networks: Networks, inputs: Tensor, options: Options) -> Tensor:
    logits = networks["policy"](inputs)
    relative = (logits - logits.amax(-1, keepdim=True)).exp()
    threshold = torch.as_tensor(options.threshold)[..., None]
    return networks["q"](inputs).masked_fill(relative <= threshold, -math.inf)


def loss(networks: Networks, batch: Batch, options: Options) -> Tensor:
    q = networks["q"]
    with torch.no_grad():
        next_actions = best(eligible_values(networks, batch.next_observations, options))
        targets = bootstrap(batch, pick(q.target(batch.next_observations), next_actions))
    logits = networks["policy"](batch.observations)
    cloning = cross_entropy(logits, batch.actions) + options.logit_penalty * logits.square().mean(
        -1
    )
    values = pick(q(batch.observations), batch.actions)
    return (td_error(values, targets, options.td_loss) + cloning).mean(-1)


def act(networks: Networks, inputs: Tensor, options: Options) -> Tensor:
    return greedy(eligible_values(networks, inputs, options))


DISCRETE = Algorithm(Options, networks, loss, act)
