"""Behaviour cloning (Pomerleau, 1991): predict the logged action."""

from dataclasses import replace

from torch import Tensor

from offlens.algorithms.parts.continuous import (
    act_within_bounds,
)
from offlens.algorithms.parts.discrete import (
    act_by_sampling,
    cross_entropy,
)
from offlens.learning.algorithm import Algorithm, BaseOptions, Networks, every_step
from offlens.learning.batches import Batch
from offlens.learning.network import NetworkSpec

Options = BaseOptions


def networks(inputs: int, actions: int, options: Options) -> dict[str, NetworkSpec]:
    return {"policy": NetworkSpec(inputs, actions)}


def discrete_loss(networks: Networks, batch: Batch, options: Options) -> Tensor:
    return cross_entropy(networks["policy"](batch.observations), batch.actions).mean(-1)


def continuous_loss(networks: Networks, batch: Batch, options: Options) -> Tensor:
    return (networks["policy"](batch.observations) - batch.actions).square().mean((1, 2))


DISCRETE = Algorithm(
    Options,
    networks,
    discrete_loss,
    act_by_sampling,
    samples=True,
    steps=every_step,
    needs_rewards=False,
)
CONTINUOUS = replace(DISCRETE, loss=continuous_loss, act=act_within_bounds, samples=False)
