"""Working with a value or a logit per action. Shapes are [members, batch, actions]."""

from typing import Any

import torch
from torch import Tensor

from offlens.learning.algorithm import Networks


def pick(values: Tensor, actions: Tensor) -> Tensor:
    return values.gather(-1, actions[..., None]).squeeze(-1)


def best(values: Tensor) -> Tensor:
    return values.max(-1).indices  # Faster than argmax on a CPU.


def greedy(values: Tensor) -> Tensor:
    """Probability one for the best action."""
    return (best(values)[..., None] == torch.arange(values.shape[-1], device=values.device)).float()


def cross_entropy(logits: Tensor, actions: Tensor) -> Tensor:
    return logits.logsumexp(-1) - pick(logits, actions)


def act_greedily(networks: Networks, inputs: Tensor, options: Any) -> Tensor:
    return greedy(networks["q"](inputs))


def act_by_sampling(networks: Networks, inputs: Tensor, options: Any) -> Tensor:
    return networks["policy"](inputs).softmax(-1)
