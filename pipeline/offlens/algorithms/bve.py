"""Behaviour value estimation (Gulcehre et al., 2021): SARSA on the log, then act greedily."""

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from offlens.algorithms.parts.discrete import act_greedily, pick
from offlens.algorithms.parts.temporal_difference import TdOptions, bootstrap, td_error
from offlens.data.dataset import Dataset, Ending
from offlens.learning.algorithm import Algorithm, Networks, every_step
from offlens.learning.batches import Batch
from offlens.learning.network import NetworkSpec

Options = TdOptions


def networks(inputs: int, actions: int, options: Options) -> dict[str, NetworkSpec]:
    return {"q": NetworkSpec(inputs, actions)}


def steps(dataset: Dataset, options: Options) -> NDArray[np.bool_]:
    """An episode's last step has no next action, which only a termination can do without."""
    usable = every_step(dataset, options)
    usable[dataset.episode_stops - 1] = dataset.endings == Ending.TERMINATED
    return usable


def loss(networks: Networks, batch: Batch, options: Options) -> Tensor:
    q = networks["q"]
    with torch.no_grad():
        targets = bootstrap(batch, pick(q(batch.next_observations), batch.next_actions))
    return td_error(pick(q(batch.observations), batch.actions), targets, options.td_loss).mean(-1)


DISCRETE = Algorithm(Options, networks, loss, act_greedily, steps=steps)
