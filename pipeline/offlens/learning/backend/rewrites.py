"""Faster ways to work some operations out on a CPU, which a recording takes in their place."""

import math
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, nn

from offlens.learning.backend.devices import is_exporting
from offlens.learning.backend.recording import aten, is_recording

Rewrites = dict[Any, Callable[..., Any]]

_LOG2_E = 1 / math.log(2)
_SELU_SCALE, _SELU_ALPHA = 1.0507009873554805, 1.6732632423543772
_FEW_COLUMNS = 16


def _narrow_product(left: Tensor, right: Tensor) -> Any:
    """BLAS is about three times faster with a few outputs as rows than as columns."""
    if left.is_cpu and 1 < right.shape[2] <= _FEW_COLUMNS < left.shape[1]:
        rows = torch.bmm(right.transpose(1, 2), left.transpose(1, 2))
        return rows.transpose(1, 2).clone(memory_format=torch.contiguous_format)
    return NotImplemented


def _times_one(tensor: Tensor, factor: float) -> Any:
    """Operations made of others scale by their default of one, and only read the result."""
    return tensor.detach() if factor == 1 and tensor.is_floating_point() else NotImplemented


def _elu_by_exp2(
    inputs: Tensor, alpha: float = 1, scale: float = 1, input_scale: float = 1
) -> Tensor:
    """torch's goes through expm1, which on a CPU is up to 70 times slower than exp2."""
    curve = inputs.clamp_max(0).mul_(_LOG2_E * input_scale).exp2_().sub_(1)
    return inputs.relu_().add_(curve, alpha=alpha).mul_(scale)


class Elu(nn.Module):
    """ELU, or SELU if `scaled`. It spares a call that is not recorded the slow expm1 too."""

    def __init__(self, scaled: bool) -> None:
        super().__init__()
        self.scaled = scaled

    def forward(self, inputs: Tensor) -> Tensor:
        if not inputs.is_cpu or torch.is_grad_enabled() or is_recording() or is_exporting():
            return torch.selu_(inputs) if self.scaled else nn.functional.elu_(inputs)
        return _elu_by_exp2(inputs, *((_SELU_ALPHA, _SELU_SCALE) if self.scaled else ()))


def _elu_in_one_loop(
    inputs: Tensor, alpha: float = 1, scale: float = 1, input_scale: float = 1
) -> Any:
    """On a CPU, torch's expm1 takes longer than the product before it."""
    if not inputs.is_cpu:
        return NotImplemented
    sums = inputs.float()
    powers = sums * input_scale
    curve = powers.exp() if inputs.dtype == torch.float32 else rough_exp(powers)
    return inputs.copy_(torch.where(sums > 0, scale * sums, (curve - 1) * (scale * alpha)))


def rough_exp(powers: Tensor) -> Tensor:
    """For powers up to zero, and far finer than bfloat16: a series at a sixteenth, squared up."""
    small = torch.where(powers < -12, -12, powers) * (1 / 16)
    result = 1 + small * (1 + small * (1 / 2 + small * (1 / 6)))
    return result.square().square().square().square()


# These give the same bits as a network that acts.
EXACT: Rewrites = {aten.mul.Scalar: _times_one, aten.elu_.default: _elu_by_exp2}
FOR_KERNELS: Rewrites = EXACT | {aten.bmm.default: _narrow_product}
FOR_COMPILER: Rewrites = {aten.bmm.default: _narrow_product, aten.elu_.default: _elu_in_one_loop}
