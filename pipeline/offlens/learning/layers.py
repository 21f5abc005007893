"""Stacked SELU layers in PyTorch operations: forward, backward and the weight update."""

import math
from dataclasses import dataclass, field

import torch
from torch import Tensor

from offlens.learning.adam import Adam, Moments
from offlens.learning.products import product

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


# Per hidden layer: the layer, its delta and its inputs.
Passes = list[tuple[Layer, Tensor, Tensor]]


class Kernels:
    """Activations are [members, batch, width]; a delta is the gradient before the SELU."""

    def forward(self, layer: Layer, inputs: Tensor) -> Tensor:
        bias, weight = layer.working_bias, layer.working_weight.mT
        if not inputs.is_cpu or torch.compiler.is_exporting():
            return torch.selu_(torch.baddbmm(bias, inputs, weight))
        # On a CPU torch's SELU goes through expm1, which is up to 70 times slower than exp2.
        scaled = product(inputs, weight, bias, _LOG2_E)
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
        return self.through_selu(product(delta, layer.working_weight), inputs)

    def learn(self, head: Layer, head_gradients: list[Tensor], passes: Passes, adam: Adam) -> None:
        """One Adam step for a whole network."""
        layers, gradients = [head], list(head_gradients)
        for layer, delta, inputs in passes:
            layers.append(layer)
            gradients += [product(delta.mT, inputs).float(), delta.sum(1, keepdim=True).float()]
        tensors = [tensor for layer in layers for tensor in (layer.weight, layer.bias)]
        adam.apply(tensors, gradients, [pair for layer in layers for pair in layer.moments])
        for layer in layers:
            layer.refresh()
