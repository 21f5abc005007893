"""What a dataset's actions mean."""

from collections.abc import Callable
from dataclasses import asdict, dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray


@dataclass(frozen=True)
class DiscreteActions:
    """Actions are stored as indices into `values`, which holds the user's own numbers or words."""

    values: tuple[int | float | str, ...]

    @property
    def size(self) -> int:
        return len(self.values)

    def describe(self) -> str:
        return f"{self.size} discrete actions"


@dataclass(frozen=True)
class ContinuousActions:
    """Actions are stored as vectors in the user's own units, within finite bounds."""

    low: tuple[float, ...]
    high: tuple[float, ...]

    @property
    def size(self) -> int:
        return len(self.low)

    def describe(self) -> str:
        return f"continuous actions shaped ({self.size},)"

    def to_unit(self, actions: NDArray[Any]) -> NDArray[np.float32]:
        """Scaled to [-1, 1], as networks take them."""
        low, high = np.array(self.low), np.array(self.high)
        return ((2 * actions - low - high) / np.where(high > low, high - low, 1)).astype(np.float32)

    def from_unit(self, units: Any, array: Callable[..., Any] = np.array) -> Any:
        """The way back. `array` makes the bounds of the same library as `units`."""
        low, high = array(self.low), array(self.high)
        return (low + (units + 1) / 2 * (high - low)).clip(low, high)


ActionSpace = DiscreteActions | ContinuousActions


def space_to_json(space: ActionSpace) -> dict[str, Any]:
    return {key: list(values) for key, values in asdict(space).items()}


def space_from_json(record: dict[str, Any]) -> ActionSpace:
    if "values" in record:
        return DiscreteActions(tuple(record["values"]))
    return ContinuousActions(tuple(record["low"]), tuple(record["high"]))
