"""Random ensemble mixture (Agarwal et al., 2020): DQN on a random convex mixture of heads."""

from pydantic import Field
from torch import Tensor

from offlens.algorithms.parts.discrete import greedy
from offlens.algorithms.parts.temporal_difference import QLearningOptions, double_q_loss
from offlens.learning.algorithm import Algorithm, Networks
from offlens.learning.batches import Batch
from offlens.learning.network import NetworkSpec


class Options(QLearningOptions):
    heads: int = Field(default=200, gt=0, le=10_000)


def networks(inputs: int, actions: int, options: Options) -> dict[str, NetworkSpec]:
    return {"q": NetworkSpec(inputs, options.heads * actions, target="hard")}


def loss(networks: Networks, batch: Batch, options: Options) -> Tensor:
    weights = 1 - batch.random.uniform("mixture", options.heads)  # Never all zero.
    mixture = weights / weights.sum(-1, keepdim=True)
    q = networks["q"]
    return double_q_loss(q.mixed(mixture), q.target.mixed(mixture), batch, options)


def act(networks: Networks, inputs: Tensor, options: Options) -> Tensor:
    return greedy(networks["q"].averaged(options.heads)(inputs))


DISCRETE = Algorithm(Options, networks, loss, act)
