"""The transitions of a whole population, resident on the device, and batches of them."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from offlens.data.dataset import Dataset, Ending
from offlens.data.spaces import ActionSpace, DiscreteActions
from offlens.learning.backend.devices import choose_precision, require_room
from offlens.learning.config import NetworkConfig
from offlens.learning.features import Encoding
from offlens.learning.observations import ObservationTable
from offlens.learning.random import RandomStreams

_OTHER_ROW_BYTES = 24  # Its action, reward, discount, successor and number.


@dataclass
class Transitions:
    """Member m samples uniformly from the rows `eligible[starts[m] : starts[m] + counts[m]]`."""

    observations: ObservationTable
    successors: Tensor
    actions: Tensor
    rewards: Tensor
    discounts: Tensor  # Zero where the episode terminated.
    eligible: Tensor
    starts: Tensor  # [members, 1]
    counts: Tensor  # [members, 1]
    make_returns: Callable[[], Tensor] | None = None

    @cached_property
    def returns(self) -> Tensor:
        assert self.make_returns is not None, "only whole datasets have returns"
        return self.make_returns()


class Batch:
    """Tensors shaped [members, batch, ...]. Only those that a loss asks for are gathered."""

    def __init__(self, source: Transitions, size: int, random: RandomStreams, turn: int) -> None:
        self._source = source
        self.random = random
        self.turn = turn  # The update's place in the algorithm's cycle.
        indices = source.starts + random.integers("rows", size) % source.counts
        self.rows = _take(source.eligible, indices)

    @cached_property
    def _next_rows(self) -> Tensor:
        return _take(self._source.successors, self.rows)

    @cached_property
    def observations(self) -> Tensor:
        return self._source.observations.inputs(self.rows)

    @cached_property
    def next_observations(self) -> Tensor:
        return self._source.observations.inputs(self._next_rows)

    @cached_property
    def actions(self) -> Tensor:
        """Indices, or vectors in [-1, 1]."""
        return _take(self._source.actions, self.rows)

    @cached_property
    def next_actions(self) -> Tensor:
        return _take(self._source.actions, self._next_rows)

    @cached_property
    def rewards(self) -> Tensor:
        return _take(self._source.rewards, self.rows)

    @cached_property
    def discounts(self) -> Tensor:
        return _take(self._source.discounts, self.rows)

    @cached_property
    def returns(self) -> Tensor:
        """Discounted, to the episode's recorded end."""
        return _take(self._source.returns, self.rows)


def _take(column: Tensor, rows: Tensor) -> Tensor:
    return column.index_select(0, rows.view(-1)).view(*rows.shape, *column.shape[1:])


def network_actions(actions: NDArray[Any], space: ActionSpace) -> NDArray[Any]:
    """Discrete indices as they are; continuous actions scaled to [-1, 1]."""
    return actions if isinstance(space, DiscreteActions) else space.to_unit(actions)


def discounted_returns(dataset: Dataset, discount: float) -> NDArray[np.float64]:
    """Each step's return, in log(longest episode) passes that each double the steps summed."""
    assert dataset.rewards is not None
    returns = dataset.rewards.copy()
    steps_left = np.repeat(dataset.episode_stops, dataset.episode_lengths) - np.arange(len(returns))
    reach = 1
    while reach < dataset.episode_lengths.max():
        returns[:-reach] += discount**reach * returns[reach:] * (steps_left[:-reach] > reach)
        reach *= 2
    return returns


def reward_unit(dataset: Dataset) -> float:
    """The largest reward, unless rewards are already near one.

    The Huber loss takes errors beyond one for outliers, so in the user's own units a rare large
    penalty would be all but ignored.
    """
    largest = 0 if dataset.rewards is None else float(np.abs(dataset.rewards).max())
    return largest if largest > 1 or 0 < largest < 0.1 else 1


def load_transitions(
    datasets: Sequence[Dataset],
    eligible: Sequence[NDArray[np.bool_]],
    encoding: Encoding,
    scaling: tuple[Tensor, Tensor],
    *,
    discount: float,
    config: NetworkConfig,
    device: torch.device,
    huber: bool = False,
) -> Transitions:
    """`datasets`, `eligible` and `scaling` have an entry per member.

    Members with the same Dataset object share one copy of it, and so must share its scaling.
    Those with the same `eligible` array too share their list of rows.
    """
    distinct = list(dict.fromkeys(datasets))
    # Each dataset takes a row per step and then a row per final observation.
    sizes = [dataset.steps + len(dataset.endings) for dataset in distinct]
    offsets = dict(zip(distinct, np.cumsum([0, *sizes]).tolist(), strict=False))
    shift, scale = scaling
    source = encoding.feature_type(distinct[0].observations)
    precision = choose_precision(config, device, source, distinct[0].action_space)
    row_bytes = ObservationTable.row_bytes(source, encoding.size, precision) + _OTHER_ROW_BYTES
    for dataset, size in zip(distinct, sizes, strict=True):
        require_room(dataset.name, int(size * row_bytes), device)
    scales = {
        dataset: config.reward_scale or (1 / reward_unit(dataset) if huber else 1)
        for dataset in distinct
    }
    table = ObservationTable(sum(sizes), source, shift.to(device), scale.to(device), precision)
    for dataset, row in offsets.items():
        member = datasets.index(dataset)
        for part in (dataset.observations, dataset.final_observations):
            for block in encoding.blocks(part):
                table.rows[row : row + len(block)] = table.pack(block, shift[member], scale[member])
                row += len(block)

    def column(per_step: Callable[[Dataset], NDArray[Any]]) -> Tensor:
        parts = []
        for dataset in distinct:
            values = per_step(dataset)
            parts += [values, np.zeros((len(dataset.endings), *values.shape[1:]), values.dtype)]
        joined = torch.from_numpy(np.concatenate(parts))
        return (joined.float() if joined.is_floating_point() else joined).to(device)

    def successors(dataset: Dataset) -> NDArray[Any]:
        rows = np.arange(1, dataset.steps + 1)
        rows[dataset.episode_stops - 1] = dataset.steps + np.arange(len(dataset.endings))
        return (rows + offsets[dataset]).astype(np.int32)

    def discounts(dataset: Dataset) -> NDArray[Any]:
        values = np.full(dataset.steps, discount, np.float32)
        values[dataset.episode_stops[dataset.endings == Ending.TERMINATED] - 1] = 0
        return values

    def rewards(dataset: Dataset) -> NDArray[Any]:
        return scales[dataset] * (
            np.zeros(dataset.steps) if dataset.rewards is None else dataset.rewards
        )

    keys = [(dataset, id(mask)) for dataset, mask in zip(datasets, eligible, strict=True)]
    rows = {
        key: (np.flatnonzero(mask) + offsets[key[0]]).astype(np.int32)
        for key, mask in dict(zip(keys, eligible, strict=True)).items()
    }
    starts = dict(zip(rows, accumulate(map(len, rows.values()), initial=0), strict=False))
    return Transitions(
        observations=table,
        successors=column(successors),
        actions=column(lambda dataset: network_actions(dataset.actions, dataset.action_space)),
        rewards=column(rewards),
        discounts=column(discounts),
        eligible=torch.from_numpy(np.concatenate(list(rows.values()))).to(device),
        starts=torch.tensor([[starts[key]] for key in keys], device=device),
        counts=torch.tensor([[len(rows[key])] for key in keys], device=device),
        make_returns=lambda: column(lambda data: scales[data] * discounted_returns(data, discount)),
    )
