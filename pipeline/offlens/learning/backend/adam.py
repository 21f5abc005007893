"""torch's fused Adam kernel, called directly: torch.optim takes a second to import its compiler."""

from collections.abc import Sequence
from itertools import groupby

import torch
from torch import Tensor


class FusedAdam:
    """`rates` is on the device, and members whose `full_rates` are equal stay equal in it."""

    def __init__(
        self,
        full_rates: Sequence[float],
        rates: Tensor,
        betas: tuple[float, float],
        epsilon: float,
        weight_decay: float,
    ) -> None:
        self._options = {
            "beta1": betas[0],
            "beta2": betas[1],
            "eps": epsilon,
            "weight_decay": weight_decay,
            "amsgrad": False,
            "maximize": False,
        }
        # The kernel takes one rate, so neighbours with the same rate go together.
        self._groups = []
        for _, same in groupby(range(len(full_rates)), full_rates.__getitem__):
            members = list(same)
            self._groups.append((slice(members[0], members[-1] + 1), rates[members[0]]))

    def __call__(self, rows: list[tuple[Tensor, Tensor, Tensor, Tensor]], steps: Tensor) -> None:
        """A row is a weight, its gradient and its two moments. `steps` counts this one."""
        # The kernel walks through memory, so all four must be laid out alike.
        rows = [(own, _laid_out_as(own, gradient), *rest) for own, gradient, *rest in rows]  # type: ignore[misc]
        columns = list(map(list, zip(*rows, strict=True)))
        for members, rate in self._groups:
            own = columns
            if len(self._groups) > 1:
                own = [[tensor[members] for tensor in column] for column in columns]
            torch._fused_adamw_(*own, [], [steps] * len(rows), lr=rate, **self._options)  # type: ignore[call-overload]


def _laid_out_as(weight: Tensor, gradient: Tensor) -> Tensor:
    if gradient.stride() == weight.stride():
        return gradient
    return torch.empty_like(weight).copy_(gradient)
