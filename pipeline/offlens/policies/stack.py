"""A stack of trained policies: from raw observations to the user's own action values."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from offlens.data.spaces import ActionSpace, DiscreteActions
from offlens.learning.algorithm import Algorithm, BaseOptions, Networks, stack_options
from offlens.learning.architecture import Architecture
from offlens.learning.backend.devices import CPU
from offlens.learning.features import Encoding, as_tensor, rescale

Array = NDArray[Any]


@dataclass(frozen=True)
class Actor:
    """Networks ready to act. `shift` and `scale` are [members, 1, features] on the host."""

    algorithm: Algorithm
    options: BaseOptions
    networks: Networks
    encoding: Encoding
    space: ActionSpace
    shift: Tensor
    scale: Tensor
    device: torch.device = CPU

    def outputs(self, observations: Tensor) -> Tensor:
        """[members, n, *shape] -> probabilities, or continuous actions in [-1, 1]."""
        inputs = rescale(self.encoding.features(observations), self.shift, self.scale)
        return self.algorithm.act(self.networks, inputs.to(self.device), self.options)

    @property
    def draws(self) -> int:
        """How many uniform numbers `choose` needs per observation."""
        return int(self.algorithm.samples)

    @torch.no_grad()
    def choose(self, observations: Array, uniforms: Array) -> Array:
        """With no `uniforms`, a policy that samples takes its likeliest action."""
        shaped = observations.reshape(*uniforms.shape[:2], *self.encoding.shape)
        outputs = self.outputs(as_tensor(shaped)).cpu().numpy()
        if not isinstance(self.space, DiscreteActions):
            # A member that has just diverged must not break the environment for the others.
            return self.space.from_unit(np.nan_to_num(outputs))
        if self.algorithm.samples and uniforms.size:
            return np.array(self.space.values)[(outputs.cumsum(-1)[..., :-1] <= uniforms).sum(-1)]
        return np.array(self.space.values)[outputs.argmax(-1)]


@dataclass(frozen=True)
class Policies:
    """Plain data, to be stored or sent to a worker. Each tensor's first axis is the member.

    `tensors` holds "shift", "scale", and each network's parameters and buffers as NETWORK.NAME.
    """

    architecture: Architecture
    options: Sequence[BaseOptions]
    tensors: dict[str, Tensor]

    @property
    def encoding(self) -> Encoding:
        return self.architecture.encoding

    @property
    def space(self) -> ActionSpace:
        return self.architecture.space

    def actor(self) -> Actor:
        algorithm = self.architecture.algorithm
        networks = self.architecture.stored_networks(self.options[0], self.tensors)
        options = stack_options(self.options, CPU)
        shift, scale = self.tensors["shift"], self.tensors["scale"]
        return Actor(algorithm, options, networks, self.encoding, self.space, shift, scale)

    def select(self, members: Sequence[int]) -> "Policies":
        return replace(
            self,
            options=[self.options[member] for member in members],
            tensors={name: tensor[list(members)] for name, tensor in self.tensors.items()},
        )


def concatenate(parts: Sequence[Policies]) -> Policies:
    return replace(
        parts[0],
        options=[options for part in parts for options in part.options],
        tensors={
            name: torch.cat([own.tensors[name] for own in parts]) for name in parts[0].tensors
        },
    )
