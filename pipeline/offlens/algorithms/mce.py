"""Monte Carlo estimation: regress on the logged return, then act greedily."""

from torch import Tensor

from offlens.algorithms.parts.discrete import act_greedily, pick
from offlens.algorithms.parts.temporal_difference import TdOptions, td_error
from offlens.learning.algorithm import Algorithm, Networks, every_step
from offlens.learning.batches import Batch
from offlens.learning.network import NetworkSpec

Options = TdOptions


def networks(inputs: int, actions: int, options: Options) -> dict[str, NetworkSpec]:
    return {"q": NetworkSpec(inputs, actions)}


def loss(networks: Networks, batch: Batch, options: Options) -> Tensor:
    values = pick(networks["q"](batch.observations), batch.actions)
    return td_error(values, batch.returns, options.td_loss).mean(-1)


DISCRETE = Algorithm(Options, networks, loss, act_greedily, steps=every_step)
