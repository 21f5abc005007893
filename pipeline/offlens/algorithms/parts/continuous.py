"""Twin critics and tanh policies. Actions are in [-1, 1]."""

import math
from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import logsigmoid

from offlens.learning.algorithm import Networks
from offlens.learning.network import NetworkSpec

CRITICS = ("q1", "q2")


def twin_critics(inputs: int, actions: int) -> dict[str, NetworkSpec]:
    return {name: NetworkSpec(inputs + actions, 1, target="soft") for name in CRITICS}


def pairs(observations: Tensor, actions: Tensor) -> Tensor:
    return torch.cat([observations, actions.to(observations.dtype)], -1)


def lower_target_value(networks: Networks, inputs: Tensor) -> Tensor:
    return torch.minimum(*(networks[name].target(inputs) for name in CRITICS)).squeeze(-1)


def tanh_gaussian(outputs: Tensor, noise: Tensor) -> tuple[Tensor, Tensor]:
    """Actions and their log densities, from means and log deviations side by side in `outputs`
    [..., 2 x size] and standard normal `noise` [..., size]."""
    mean, log_deviation = outputs.chunk(2, -1)
    log_deviation = log_deviation.clamp(-10, 2)
    raw = mean + log_deviation.exp() * noise
    log_slope = 2 * (math.log(2) - raw + logsigmoid(2 * raw))  # log(1 - tanh^2), finite for all.
    log_density = -noise.square() / 2 - log_deviation - math.log(2 * math.pi) / 2 - log_slope
    return raw.tanh(), log_density.sum(-1)


def act_within_bounds(networks: Networks, inputs: Tensor, options: Any) -> Tensor:
    """For policies fitted by regression. Unlike a tanh, clipping reaches both ends."""
    return networks["policy"](inputs).clamp(-1, 1)
