"""A dataset whose wide columns come in batches, so that a file need not fit in memory."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from offlens.data.dataset import Dataset, Episodes
from offlens.data.spaces import ActionSpace, DiscreteActions

if TYPE_CHECKING:
    import polars as pl

# Rows in their cheapest form, only good for telling them apart: a 2-D array or byte strings.
StoredRows: TypeAlias = "NDArray[Any] | pl.DataFrame"

_ARITHMETIC_BATCH = 1 << 20  # Values; their float64 copies stay small.
_HASHING_BATCH = 1 << 27  # Values; enough to occupy every core, yet Ctrl-C is heard soon.


@dataclass(frozen=True)
class RowStream:
    """Rows of equal width, which can be gone through again and again."""

    width: int
    dtype: np.dtype[Any]
    values: Callable[[], Iterator[NDArray[Any]]]  # [rows, width]
    stored: Callable[[], Iterator[StoredRows]]

    @classmethod
    def of(cls, array: NDArray[Any]) -> "RowStream":
        width = math.prod(array.shape[1:])
        return cls(
            width,
            array.dtype,
            values=lambda: _slices(array, _ARITHMETIC_BATCH),
            stored=lambda: _slices(array, _HASHING_BATCH),
        )


@dataclass(frozen=True, eq=False)
class StreamedDataset(Episodes):
    """A Dataset's fields, with a RowStream in place of each wide array."""

    observations: RowStream
    actions: RowStream | NDArray[np.uint32]  # Continuous, or indices.
    rewards: NDArray[np.float64] | None
    episode_stops: NDArray[np.int64]
    endings: NDArray[np.uint8]
    final_observations: RowStream  # Only of the episodes that have one.
    has_final: Callable[[], NDArray[np.bool_]]  # Takes a pass of its own, and is seldom needed.
    action_space: ActionSpace
    shape: tuple[int, ...]  # Of one observation.
    name: str
    origin: dict[str, Any]

    @property
    def steps(self) -> int:
        return int(self.episode_stops[-1])


def streamed(dataset: Dataset | StreamedDataset) -> StreamedDataset:
    if isinstance(dataset, StreamedDataset):
        return dataset
    discrete = isinstance(dataset.action_space, DiscreteActions)
    finals = dataset.final_observations[dataset.has_final]
    return StreamedDataset(
        observations=RowStream.of(dataset.observations),
        actions=dataset.actions.astype(np.uint32) if discrete else RowStream.of(dataset.actions),
        rewards=dataset.rewards,
        episode_stops=dataset.episode_stops,
        endings=dataset.endings,
        final_observations=RowStream.of(finals.astype(dataset.observations.dtype, copy=False)),
        has_final=lambda: dataset.has_final,
        action_space=dataset.action_space,
        shape=dataset.observations.shape[1:],
        name=dataset.name,
        origin=dataset.origin,
    )


def _slices(array: NDArray[Any], values: int) -> Iterator[NDArray[Any]]:
    width = math.prod(array.shape[1:])
    rows = max(1, values // width)
    return (array[at : at + rows].reshape(-1, width) for at in range(0, len(array), rows))
