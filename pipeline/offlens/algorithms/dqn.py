"""Double DQN (van Hasselt et al., 2016)."""

from torch import Tensor

from offlens.algorithms.parts.discrete import act_greedily
from offlens.algorithms.parts.temporal_difference import QLearningOptions, double_q_loss
from offlens.learning.algorithm import Algorithm, Networks
from offlens.learning.batches import Batch
from offlens.learning.network import NetworkSpec

Options = QLearningOptions


def networks(inputs: int, actions: int, options: Options) -> dict[str, NetworkSpec]:
    return {"q": NetworkSpec(inputs, actions, target="hard")}


def loss(networks: Networks, batch: Batch, options: Options) -> Tensor:
    return double_q_loss(networks["q"], networks["q"].target, batch, options)


DISCRETE = Algorithm(Options, networks, loss, act_greedily)
