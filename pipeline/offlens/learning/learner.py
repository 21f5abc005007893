"""The one training loop."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import torch
from torch import Tensor

from offlens._util.seeding import derive_seed
from offlens.learning.adam import Adam
from offlens.learning.algorithm import Algorithm, BaseOptions, stack_options
from offlens.learning.backend.devices import Replayed, choose_kernels, fast_products
from offlens.learning.batches import Batch, Transitions
from offlens.learning.config import NetworkConfig
from offlens.learning.layers import Lessons
from offlens.learning.network import LearningNetwork, Network, initial_weights
from offlens.learning.random import RandomStreams


class Learner:
    """A population of one algorithm. `options` and `seeds` have an entry per member.

    `planned_updates` tells whether compiling would pay.
    """

    def __init__(
        self,
        algorithm: Algorithm,
        options: Sequence[BaseOptions],
        seeds: Sequence[int],
        transitions: Transitions,
        action_size: int,
        config: NetworkConfig,
        planned_updates: int = 0,
    ) -> None:
        table = transitions.observations
        device, dtype = table.rows.device, table.dtype
        self.algorithm, self.transitions, self.config = algorithm, transitions, config
        self.options = stack_options(options, device)
        self.updates = 0
        self._draws = RandomStreams(seeds, device)
        self._loss_sums = torch.zeros(len(seeds), device=device)
        self._rates = [member.learning_rate for member in options]

        kernels = choose_kernels(config, device, planned_updates)
        self._specs = algorithm.networks(table.size, action_size, options[0])
        self.networks: dict[str, LearningNetwork] = {}
        for name, spec in self._specs.items():
            own_seeds = [derive_seed(seed, name) for seed in seeds]
            tensors = [own.to(device) for own in initial_weights(spec, config.hidden, own_seeds)]
            network = LearningNetwork(tensors, dtype, kernels, Adam(self._rates, device))
            if spec.target:
                network.target = Network([own.detach().clone() for own in tensors], dtype, kernels)
            self.networks[name] = network

        weights = (tensor for network in self.networks.values() for tensor in network.tensors)
        self._largest_product = config.batch_size * max(map(Tensor.numel, weights))
        self._turns: list[Callable[[], None]] = [
            partial(self._update, kernels.accelerated(partial(self._study, turn)))
            for turn in range(algorithm.cycle)
        ]
        if device.type == "cuda":
            self._turns = [Replayed(turn) for turn in self._turns]

    def advance(self, updates: int) -> None:
        with fast_products(self._largest_product):
            for _ in range(updates):
                self._draws.seek(self.updates)
                self._turns[self.updates % len(self._turns)]()
                self.updates += 1
                if self.updates % self.config.target_period == 0:
                    self._move_targets("hard", 1)

    def _study(self, turn: int) -> tuple[Tensor, list[Lessons]]:
        """A batch's losses, and each network's lessons from it."""
        self._draws.rewind()  # Compiling runs one update more than once.
        batch = Batch(self.transitions, self.config.batch_size, self._draws, turn)
        with torch.enable_grad():
            losses = self.algorithm.loss(self.networks, batch, self.options)
            losses.sum().backward()
        return losses.detach(), [network.take_lessons() for network in self.networks.values()]

    def _update(self, study: Callable[[], tuple[Tensor, list[Lessons]]]) -> None:
        losses, lessons = study()
        self._loss_sums.add_(losses, alpha=1e-30)  # Finite for as long as the losses are.
        for network, own in zip(self.networks.values(), lessons, strict=True):
            network.learn(own)
        self._move_targets("soft", self.config.target_rate)

    def _move_targets(self, kind: str, rate: float) -> None:
        for name, network in self.networks.items():
            if self._specs[name].target == kind:
                network.target.follow(network, rate)

    def slow_down(self, share: float) -> None:
        """Set every learning rate to this share of its first value."""
        for network in self.networks.values():
            network.adam.rates.copy_(torch.tensor(self._rates) * share)

    def diverged(self) -> list[bool]:
        return (~self._loss_sums.isfinite()).tolist()

    def weights(self) -> dict[str, Tensor]:
        """A copy on the host."""
        return {
            f"{name}.{index}": tensor.detach().to("cpu", copy=True)
            for name, network in self.networks.items()
            for index, tensor in enumerate(network.tensors)
        }

    def state(self) -> dict[str, Any]:
        tensors = [tensor for network in self.networks.values() for tensor in network.state()]
        return {"updates": self.updates, "tensors": [*tensors, self._loss_sums]}

    @torch.no_grad()
    def restore(self, state: dict[str, Any]) -> None:
        self.updates = state["updates"]
        for tensor, saved in zip(self.state()["tensors"], state["tensors"], strict=True):
            tensor.copy_(saved)
        for name, network in self.networks.items():
            network.refresh()
            if self._specs[name].target:
                network.target.refresh()
