"""What an algorithm gives the training loop."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal, TypeVar

import numpy as np
import torch
from numpy.typing import NDArray
from pydantic import Field, PositiveFloat
from torch import Tensor

from offlens._util.records import Record
from offlens.data.dataset import Dataset, Ending
from offlens.learning.batches import Batch
from offlens.learning.config import NetworkOptions
from offlens.learning.network import Network, NetworkSpec

Networks = Mapping[str, Network]
ActionKind = Literal["discrete", "continuous"]


class BaseOptions(Record):
    """In `loss` and `act`, every float option arrives as a [members, 1] tensor."""

    learning_rate: PositiveFloat = 3e-4
    networks: dict[str, NetworkOptions] = Field(default_factory=dict)  # By the network's name.


def every_step(dataset: Dataset, options: Any) -> NDArray[np.bool_]:
    return np.ones(dataset.steps, bool)


def steps_with_outcome(dataset: Dataset, options: Any) -> NDArray[np.bool_]:
    """Those that terminate or have a known successor."""
    steps = every_step(dataset, options)
    steps[dataset.episode_stops - 1] = dataset.has_final | (dataset.endings == Ending.TERMINATED)
    return steps


@dataclass(frozen=True)
class Algorithm:
    """An algorithm for one kind of action.

    networks: (input size, number of actions or action dimensions, options) -> specs by name.
    loss: -> [members], or such terms by name, which are added up.
        Every network that it sends a gradient to takes an Adam step.
    act: (networks, inputs, options) -> probabilities [members, n, actions], or for continuous
        actions a vector in [-1, 1].
    samples: whether the policy draws from those probabilities or takes the likeliest.
    steps: which steps of a dataset it learns from.
    cycle: `batch.turn` counts updates modulo this, for parts that learn less often.
    name: what a model's card calls it, where it was given as an object and not by a key.
    """

    options: type[BaseOptions]
    networks: Callable[[int, int, Any], dict[str, NetworkSpec]]
    loss: Callable[[Networks, Batch, Any], Tensor | Mapping[str, Tensor]]
    act: Callable[[Networks, Tensor, Any], Tensor]
    samples: bool = False
    steps: Callable[[Dataset, Any], NDArray[np.bool_]] = steps_with_outcome
    needs_rewards: bool = True
    cycle: int = 1
    name: str = "own"


R = TypeVar("R", bound=Record)


def stack_options(members: Sequence[R], device: torch.device) -> R:
    """One record whose floats are [members, 1] tensors. Members agree on everything else."""
    stacked: dict[str, Any] = {}
    for name, first in members[0]:
        values = [getattr(member, name) for member in members]
        if isinstance(first, float):
            stacked[name] = torch.tensor(values, device=device)[:, None]
        elif isinstance(first, Record):
            stacked[name] = stack_options(values, device)
    return members[0].model_copy(update=stacked)
