"""Critic-regularised regression (Wang et al., 2020): clone the actions that beat the policy."""

from typing import Literal

import torch
from pydantic import Field
from torch import Tensor

from offlens.algorithms.parts.discrete import act_by_sampling, cross_entropy, pick
from offlens.algorithms.parts.temporal_difference import TdOptions, bootstrap, td_error
from offlens.learning.algorithm import Algorithm, Networks
from offlens.learning.batches import Batch
from offlens.learning.network import NetworkSpec


class Options(TdOptions):
    baseline: Literal["mean", "max"] = "mean"
    sampled_actions: int = Field(default=4, gt=0, le=1000)


def networks(inputs: int, actions: int, options: Options) -> dict[str, NetworkSpec]:
    return {name: NetworkSpec(inputs, actions, target="hard") for name in ("q", "policy")}


@torch.no_grad()
def beats_policy(values: Tensor, logits: Tensor, batch: Batch, options: Options) -> Tensor:
    """Whether the logged action's advantage over actions sampled from the policy is positive."""
    uniforms = batch.random.uniform("actions", options.sampled_actions, values.shape[1])
    cumulative = logits.mT.softmax(1).cumsum(1)[:, :-1]
    sampled = (cumulative[:, :, None] <= uniforms[:, None]).sum(1)
    # Differences first: a mean of equal values can round to just below them.
    gains = pick(values, batch.actions)[:, None] - values.mT.gather(1, sampled)
    return (gains.mean(1) if options.baseline == "mean" else gains.amin(1)) > 0


def loss(networks: Networks, batch: Batch, options: Options) -> Tensor:
    q, policy = networks["q"], networks["policy"]
    with torch.no_grad():
        chances = policy.target(batch.next_observations).mT.softmax(1)
        targets = bootstrap(batch, (chances * q.target(batch.next_observations).mT).sum(1))
    values, logits = q(batch.observations), policy(batch.observations)
    cloning = beats_policy(values, logits, batch, options) * cross_entropy(logits, batch.actions)
    return (td_error(pick(values, batch.actions), targets, options.td_loss) + cloning).mean(-1)


DISCRETE = Algorithm(Options, networks, loss, act_by_sampling, samples=True)
