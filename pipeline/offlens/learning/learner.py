"""The one training loop."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack
from functools import partial
from typing import Any, Self

import torch
from torch import Tensor

from offlens._util.errors import InputError
from offlens.learning.algorithm import BaseOptions, stack_options
from offlens.learning.architecture import Architecture
from offlens.learning.backend.devices import choose_kernels, fast_products
from offlens.learning.backend.updates import Update, accelerate
from offlens.learning.batches import Batch, Transitions
from offlens.learning.checks import check_loss, check_module
from offlens.learning.network import Network, Tensors
from offlens.learning.optimiser import Optimiser
from offlens.learning.random import RandomStreams

Gradients = tuple[Tensor, list[Tensors]]  # The members' losses, and each network's gradients.


class Learner:
    """A population of one algorithm. `options` and `seeds` have an entry per member.

    Leaving it as a context frees what it holds of a GPU. `planned_updates` is the length of the
    schedules, and with the number of `cohorts` like this one tells whether compiling would pay.
    """

    def __init__(
        self,
        architecture: Architecture,
        options: Sequence[BaseOptions],
        seeds: Sequence[int],
        transitions: Transitions,
        planned_updates: int,
        cohorts: int = 1,
    ) -> None:
        self.algorithm, self.config = architecture.algorithm, architecture.config
        self.transitions, table = transitions, transitions.observations
        device = table.rows.device
        self.options = stack_options(options, device)
        self.updates, self._planned = 0, max(planned_updates, 1)
        self._random = RandomStreams(seeds, device)
        self._loss_sums = torch.zeros(len(seeds), device=device)

        self._plans = architecture.networks(options[0])
        self.networks: dict[str, Network] = {}
        self._optimisers = []
        for name, plan in self._plans.items():
            tensors = {key: own.to(device) for key, own in plan.initial_tensors(seeds).items()}
            stack = partial(Network, ensemble=bool(plan.spec.ensemble), dtype=table.dtype)
            network = self.networks[name] = stack(plan.template(), tensors, random=self._random)
            check_module(name, network, plan.spec)
            if plan.spec.target:
                copies = {key: own.detach().clone() for key, own in tensors.items()}
                network.target = stack(plan.template(), copies)
            rates = [plan.learning_rate(own) for own in options]
            self._optimisers.append(Optimiser(network, rates, plan.config))

        sizes = [
            own.numel() for network in self.networks.values() for own in network.tensors.values()
        ]
        self._largest_product = self.config.batch_size * max(sizes)
        work = self.config.batch_size * sum(sizes)
        self._kernels = choose_kernels(self.config, device, work, planned_updates * cohorts)
        self._turns: list[Callable[[], object]] = []
        self._initial: dict[str, Any] | None = self._copy_of_state()
        self._resources = ExitStack()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._resources.close()
        self._turns.clear()

    def advance(self, updates: int) -> None:
        with fast_products(self.transitions.observations.precision, self._largest_product):
            if updates > 0 and not self._turns:
                self._prepare()
            for _ in range(updates):
                self._random.seek(self.updates)
                for optimiser in self._optimisers:
                    optimiser.schedule(min(self.updates / self._planned, 1))
                self._turns[self.updates % len(self._turns)]()
                self.updates += 1
                if self.updates % self.config.target_period == 0:
                    self._move_targets("hard", 1)

    def _losses(self, turn: int) -> Tensor:
        self._random.rewind()  # Preparing an update runs it more than once.
        batch = Batch(self.transitions, self.config.batch_size, self._random, turn)
        terms = self.algorithm.loss(self.networks, batch, self.options)
        named = terms if isinstance(terms, Mapping) else {"loss": terms}
        for name, term in named.items():
            if (shape := getattr(term, "shape", None)) != self._loss_sums.shape:
                raise InputError(f"{name} must hold one value per member, but has shape {shape}")
        first, *others = named.values()
        return sum(others, first)

    def _gradients(self, turn: int) -> Gradients:
        weights = {
            (index, name): network.working[name]
            for index, network in enumerate(self.networks.values())
            for name in network.learned
        }
        with torch.enable_grad():
            losses = self._losses(turn)
            found = torch.autograd.grad(losses.sum(), list(weights.values()), allow_unused=True)
        gradients: list[Tensors] = [{} for _ in self.networks]
        for (index, name), gradient in zip(weights, found, strict=True):
            if gradient is not None:
                gradients[index][name] = gradient
        return losses.detach(), gradients

    def _step(self, gradients: Gradients, pointwise: bool) -> None:
        self._loss_sums.add_(gradients[0], alpha=1e-30)  # Finite for as long as the losses are.
        for optimiser, own in zip(self._optimisers, gradients[1], strict=True):
            optimiser.step(own, pointwise)
        self._move_targets("soft", self.config.target_rate)

    def _move_targets(self, kind: str, rate: float) -> None:
        for name, network in self.networks.items():
            if self._plans[name].spec.target == kind:
                network.target.follow(network, rate)

    def _prepare(self) -> None:
        """Always from the initial weights, so that a resumed run comes to the same decisions.

        The gradients of trained weights may also be no larger than their rounding.
        """
        assert self._initial is not None, "this learner has been closed"
        present = self._copy_of_state()
        self.restore(self._initial)
        self._turns = [self._accelerated(turn) for turn in range(self.algorithm.cycle)]
        self.restore(present)
        self._initial = None

    def _accelerated(self, turn: int) -> Callable[[], object]:
        update = Update(
            partial(self._gradients, turn),
            self._step,
            self._state(),
            lambda later: self._random.seek(turn + later),
        )
        with update.trial():
            check_loss(partial(self._losses, turn), self.networks.values())
        return accelerate(update, self._kernels, self._planned, self._resources)

    def diverged(self) -> list[bool]:
        return (~self._loss_sums.isfinite()).tolist()

    def weights(self) -> Tensors:
        """A copy on the host."""
        return {
            f"{name}.{key}": own.detach().to(
                "cpu", copy=True, memory_format=torch.contiguous_format
            )
            for name, network in self.networks.items()
            for key, own in network.tensors.items()
        }

    def _state(self) -> list[list[Tensor]]:
        """Every tensor that an update changes."""
        online = list(self.networks.values())
        targets = [own.target for own in online if hasattr(own, "target")]
        parts: list[Network | Optimiser] = [*online, *targets, *self._optimisers]
        return [[self._loss_sums], *(group for part in parts for group in part.state() if group)]

    def state(self) -> dict[str, Any]:
        tensors = [own.detach() for group in self._state() for own in group]
        return {"updates": self.updates, "tensors": tensors}

    def _copy_of_state(self) -> dict[str, Any]:
        state = self.state()
        return state | {"tensors": [own.to("cpu", copy=True) for own in state["tensors"]]}

    def restore(self, state: dict[str, Any]) -> None:
        self.updates = state["updates"]
        for tensor, saved in zip(self.state()["tensors"], state["tensors"], strict=True):
            tensor.copy_(saved)
