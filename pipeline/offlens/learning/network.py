"""A stack of independent MLPs, one per member."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import pairwise
from typing import Any, Literal

import torch
from torch import Tensor

from offlens.learning.adam import Adam
from offlens.learning.layers import Kernels, Layer, Lessons


@dataclass(frozen=True)
class NetworkSpec:
    inputs: int
    outputs: int
    target: Literal["hard", "soft"] | None = None
    linear: bool = False  # No hidden layers.


def initial_weights(spec: NetworkSpec, hidden: Sequence[int], seeds: Sequence[int]) -> list[Tensor]:
    """Weight, bias, weight, ...: normal with variance 1/fan-in, as SELU assumes, and zero."""
    generators = [torch.Generator().manual_seed(seed) for seed in seeds]
    tensors = []
    for inputs, outputs in pairwise([spec.inputs, *(() if spec.linear else hidden), spec.outputs]):
        weight = torch.stack([torch.randn(outputs, inputs, generator=own) for own in generators])
        tensors += [weight / inputs**0.5, torch.zeros(len(seeds), 1, outputs)]
    return tensors


class Network:
    """Maps [members, batch, inputs] to [members, batch, outputs].

    The last layer always works in float32: a large value must still show a small action gap.
    """

    target: "Network"

    def __init__(
        self,
        tensors: list[Tensor],
        dtype: torch.dtype = torch.float32,
        kernels: Kernels | None = None,
    ) -> None:
        self.tensors, self.dtype, self.kernels = tensors, dtype, kernels or Kernels()
        *hidden, head = zip(tensors[::2], tensors[1::2], strict=True)
        self.hidden = [Layer(weight, bias, dtype) for weight, bias in hidden]
        self.head = Layer(*head)

    def __call__(self, inputs: Tensor) -> Tensor:
        return self._with_head(self.head.weight, self.head.bias, inputs)

    def frozen(self, inputs: Tensor) -> Tensor:
        """Gradients reach the inputs, but this network does not learn from them."""
        return self._with_head(self.head.weight.detach(), self.head.bias.detach(), inputs)

    def mixed(self, mixture: Tensor) -> Callable[[Tensor], Tensor]:
        """This network with its outputs, laid out [heads, n], mixed by [members, heads] into [n].

        The weights are mixed instead of the outputs, so a batch costs one head rather than all.
        """
        weight, bias = (
            torch.bmm(mixture[:, None], tensor.view(*mixture.shape, -1))
            for tensor in (self.head.weight, self.head.bias)
        )
        return partial(self._with_head, weight.view(len(mixture), bias.shape[-1], -1), bias)

    def averaged(self, heads: int) -> Callable[[Tensor], Tensor]:
        return self.mixed(self.head.bias.new_full((len(self.head.bias), heads), 1 / heads))

    def _with_head(self, weight: Tensor, bias: Tensor, inputs: Tensor) -> Tensor:
        if torch.is_grad_enabled() and (weight.requires_grad or inputs.requires_grad):
            return _Backpropagation.apply(inputs, weight, bias, self)
        return _read_out(self.activations(inputs)[-1].float(), weight, bias)

    def activations(self, inputs: Tensor) -> list[Tensor]:
        activations = [inputs.to(self.dtype)]
        for layer in self.hidden:
            activations.append(self.kernels.forward(layer, activations[-1]))
        return activations

    def refresh(self) -> None:
        for layer in self.hidden:
            layer.refresh()

    @torch.no_grad()
    def follow(self, leader: "Network", rate: float) -> None:
        if rate == 1:
            torch._foreach_copy_(self.tensors, leader.tensors)
        else:
            torch._foreach_lerp_(self.tensors, leader.tensors, rate)
        self.refresh()


class LearningNetwork(Network):
    """A backward pass leaves each layer's deltas here, for `take_lessons` and then `learn`.

    Hidden weight gradients are left to the kernels, which may fuse them with Adam.
    """

    def __init__(
        self, tensors: list[Tensor], dtype: torch.dtype, kernels: Kernels, adam: Adam
    ) -> None:
        super().__init__(tensors, dtype, kernels)
        self.adam = adam
        # For each use of the network, each hidden layer's delta and inputs.
        self.passes: list[list[tuple[Tensor, Tensor]]] = []
        for layer in [*self.hidden, self.head]:
            for tensor in (layer.weight, layer.bias):
                layer.moments.append((torch.zeros_like(tensor), torch.zeros_like(tensor)))
        self.head.weight.requires_grad_()
        self.head.bias.requires_grad_()

    @torch.no_grad()
    def take_lessons(self) -> Lessons:
        """Empty if no gradient has reached this network since the last call."""
        weight, bias = self.head.weight, self.head.bias
        if weight.grad is None or bias.grad is None:
            return []
        lessons = []
        for uses in zip(*self.passes, strict=True):
            joined = (torch.cat(parts, 1) for parts in zip(*uses, strict=True))
            lessons.append(self.kernels.lesson(*(joined if len(uses) > 1 else uses[0])))
        lessons.append((weight.grad, bias.grad))
        weight.grad = bias.grad = None
        self.passes.clear()
        return lessons

    @torch.no_grad()
    def learn(self, lessons: Lessons) -> None:
        if lessons:
            self.adam.steps += 1
            self.kernels.learn([*self.hidden, self.head], lessons, self.adam)

    def state(self) -> list[Tensor]:
        """Every tensor that training changes."""
        layers = [*self.hidden, self.head]
        moments = [moment for layer in layers for pair in layer.moments for moment in pair]
        target = self.target.tensors if hasattr(self, "target") else []
        return [*self.tensors, *moments, self.adam.steps, *target]


def _read_out(features: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
    # BLAS is about three times faster with a few outputs as rows than as columns. Many outputs
    # are left that way round, since their users reduce over them with the batch innermost.
    outputs = torch.baddbmm(bias.mT, weight, features.mT).mT
    return outputs.contiguous() if weight.shape[1] <= 32 else outputs


class _Backpropagation(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, inputs: Tensor, weight: Tensor, bias: Tensor, network: Network) -> Tensor:
        activations = network.activations(inputs)
        ctx.network = network
        ctx.save_for_backward(weight, *activations)
        return _read_out(activations[-1].float(), weight, bias)

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
        network, kernels = ctx.network, ctx.network.kernels
        weight, *activations = ctx.saved_tensors
        wants_inputs, learns = ctx.needs_input_grad[:2]
        head_delta = gradient.to(network.dtype)
        below = torch.bmm(head_delta, weight.to(network.dtype))
        passes: list[tuple[Tensor, Tensor]] = []
        if network.hidden:
            delta = kernels.through_selu(below, activations[-1])
            for depth, layer in reversed(list(enumerate(network.hidden))):
                passes.insert(0, (delta, activations[depth]))
                if depth:
                    delta = kernels.backward(layer, delta, activations[depth])
                elif wants_inputs:
                    below = torch.bmm(delta, layer.working_weight)
        to_inputs = below if wants_inputs else None
        if not learns:
            return to_inputs, None, None, None
        network.passes.append(passes)
        to_weight = torch.bmm(head_delta.mT, activations[-1])
        return to_inputs, to_weight, gradient.sum(1, keepdim=True), None
