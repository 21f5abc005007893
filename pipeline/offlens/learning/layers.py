"""Stacked SELU layers in PyTorch operations: forward, backward and the weight update."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import TypeVar

import torch
from torch import Tensor

from offlens.learning.adam import Adam, Moments

SELU_SCALE, SELU_ALPHA = 1.0507009873554805, 1.6732632423543772
_LOG2_E = 1 / math.log(2)
_SELU_FLOOR = torch.tensor(-SELU_SCALE * SELU_ALPHA)


@dataclass
class Layer:
    """Master weights in float32, and the copies that the arithmetic uses."""

    weight: Tensor  # [members, outputs, inputs]
    bias: Tensor  # [members, 1, outputs]
    dtype: torch.dtype = torch.float32
    moments: list[Moments] = field(default_factory=list)  # The weight's, then the bias's.

    def __post_init__(self) -> None:
        self.working_weight = self.weight.to(self.dtype)
        self.working_bias = self.bias.to(self.dtype)

    def refresh(self) -> None:
        if self.dtype != torch.float32:
            self.working_weight.copy_(self.weight)
            self.working_bias.copy_(self.bias)


# What a step needs, for each layer from the first to the head: the gradients of its weight and its
# bias, or for a hidden layer whatever `Kernels.lesson` gives instead.
Lessons = list[tuple[Tensor, Tensor]]
Result = TypeVar("Result")


class Kernels:
    """Activations are [members, batch, width]; a delta is the gradient before the SELU."""

    def forward(self, layer: Layer, inputs: Tensor) -> Tensor:
        bias, weight = layer.working_bias, layer.working_weight.mT
        if not inputs.is_cpu or torch.compiler.is_exporting():
            return torch.selu_(torch.baddbmm(bias, inputs, weight))
        # On a CPU torch's SELU goes through expm1, which is up to 70 times slower than exp2.
        scaled = torch.baddbmm(bias, inputs, weight, beta=_LOG2_E, alpha=_LOG2_E)
        # A float's sign is its bits' sign, and integers are clamped with no conversion.
        bits = scaled.view(torch.int32 if scaled.dtype == torch.float32 else torch.int16)
        curve = bits.clamp_max(0).view(scaled.dtype).exp2_()
        bits.clamp_min_(0)
        torch.add(_SELU_FLOOR, curve, alpha=SELU_SCALE * SELU_ALPHA, out=curve)
        return curve.add_(scaled, alpha=SELU_SCALE / _LOG2_E)

    def through_selu(self, gradient: Tensor, outputs: Tensor) -> Tensor:
        return torch.ops.aten.elu_backward.default(
            gradient, SELU_ALPHA, SELU_SCALE, 1, True, outputs
        )

    def backward(self, layer: Layer, delta: Tensor, inputs: Tensor) -> Tensor:
        """The delta of the layer below, whose outputs were `inputs`."""
        return self.through_selu(torch.bmm(delta, layer.working_weight), inputs)

    def lesson(self, delta: Tensor, inputs: Tensor) -> tuple[Tensor, Tensor]:
        return torch.bmm(delta.mT, inputs).float(), delta.sum(1, keepdim=True).float()

    def learn(self, layers: list[Layer], lessons: Lessons, adam: Adam) -> None:
        """One Adam step for a whole network."""
        tensors = [tensor for layer in layers for tensor in (layer.weight, layer.bias)]
        gradients = [gradient for pair in lessons for gradient in pair]
        adam.apply(tensors, gradients, [pair for layer in layers for pair in layer.moments])
        for layer in layers:
            layer.refresh()

    def accelerated(self, function: Callable[[], Result]) -> Callable[[], Result]:
        """For a function that changes nothing, and whose tensors change only in place."""
        return function
