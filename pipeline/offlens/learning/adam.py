"""Adam over stacked tensors, with a learning rate per member."""

from collections.abc import Sequence
from itertools import groupby

import torch
from torch import Tensor

BETAS, EPSILON = (0.9, 0.999), 1e-8

Moments = tuple[Tensor, Tensor]


class Adam:
    """Calls torch's fused kernel directly: torch.optim takes a second to import its compiler."""

    def __init__(self, rates: Sequence[float], device: torch.device) -> None:
        self.rates = torch.tensor(rates, device=device)
        self.steps = torch.zeros((), device=device)
        # The kernel takes one rate, so neighbours with the same rate go together.
        self._groups = []
        for _, same in groupby(range(len(rates)), rates.__getitem__):
            members = list(same)
            self._groups.append((slice(members[0], members[-1] + 1), self.rates[members[0]]))

    def apply(self, tensors: list[Tensor], gradients: list[Tensor], moments: list[Moments]) -> None:
        """Update in place. The caller has already counted this step in `steps`."""
        columns = [tensors, gradients, *map(list, zip(*moments, strict=True))]
        for members, rate in self._groups:
            own = columns
            if len(self._groups) > 1:
                own = [[tensor[members] for tensor in column] for column in columns]
            torch._fused_adam_(  # type: ignore[call-overload]
                *own,
                [],
                [self.steps] * len(tensors),
                lr=rate,
                beta1=BETAS[0],
                beta2=BETAS[1],
                weight_decay=0.0,
                eps=EPSILON,
                amsgrad=False,
                maximize=False,
            )
