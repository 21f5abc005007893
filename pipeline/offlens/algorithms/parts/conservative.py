"""The regulariser of Kumar et al. (2020), Conservative Q-Learning."""

import math

import torch
from pydantic import Field, PositiveFloat
from torch import Tensor

from offlens._util.records import Record


class Conservative(Record):
    min_q_value_weight: PositiveFloat = 1.0
    num_sampled_actions: int = Field(default=10, gt=0, le=10_000)  # For continuous actions only.


def conservative_penalty(soft_maximum: Tensor, logged: Tensor, options: Conservative) -> Tensor:
    """Both are [members, batch]: the soft maximum of Q(s, .) and Q at the logged action."""
    return options.min_q_value_weight * (soft_maximum - logged)


def sampled_soft_maximum(
    uniform_values: Tensor, log_volume: float, policy_values: Tensor, policy_log_densities: Tensor
) -> Tensor:
    """Estimates log of the integral of exp Q over the actions, by importance sampling.

    The last axis holds N actions uniform over a range of that volume, or N from the policy.
    """
    terms = torch.cat([uniform_values + log_volume, policy_values - policy_log_densities], -1)
    return terms.logsumexp(-1) - math.log(terms.shape[-1])
