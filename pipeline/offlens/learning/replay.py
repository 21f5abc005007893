"""The recent transitions of online agents, a ring per member."""

from typing import Any

import torch
from numpy.typing import NDArray
from torch import Tensor

from offlens.data.spaces import ActionSpace, DiscreteActions
from offlens.learning.batches import Transitions
from offlens.learning.observations import ObservationTable


class ReplayBuffer:
    """Each member has `capacity` rows of observations and then as many of successors."""

    def __init__(
        self,
        capacity: int,
        source: torch.dtype,
        scaling: tuple[Tensor, Tensor],
        space: ActionSpace,
        precision: str,
        device: torch.device,
    ) -> None:
        self._capacity, self._scaling, self._added = capacity, scaling, 0
        shift, scale = scaling
        members = len(shift)
        rows = torch.arange(members * 2 * capacity, device=device)
        discrete = isinstance(space, DiscreteActions)
        actions = rows * 0 if discrete else torch.zeros(len(rows), space.size, device=device)
        table = ObservationTable(len(rows), source, shift.to(device), scale.to(device), precision)
        self.transitions = Transitions(
            observations=table,
            successors=rows + capacity,
            actions=actions,
            rewards=torch.zeros(len(rows), device=device),
            discounts=torch.zeros(len(rows), device=device),
            eligible=rows,
            starts=rows[:: 2 * capacity, None].clone(),
            counts=rows.new_zeros(members, 1),
        )
        self._observations = table.rows.view(members, 2, capacity, -1)
        self._columns = [
            column.unflatten(0, (members, -1))
            for column in (actions, self.transitions.rewards, self.transitions.discounts)
        ]

    def add(self, features: Tensor, *columns: NDArray[Any]) -> None:
        """`features` is [members, 2n, size]: n observations and then their successors. `columns`
        are actions, rewards and discounts, each [members, n]. n divides the capacity."""
        count = features.shape[1] // 2
        start = self._added % self._capacity
        packed = self.transitions.observations.pack(features, *self._scaling)
        self._observations[:, :, start : start + count] = packed.unflatten(1, (2, count))
        for column, values in zip(self._columns, columns, strict=True):
            column[:, start : start + count] = torch.from_numpy(values)
        self._added += count
        self.transitions.counts.fill_(min(self._added, self._capacity))
