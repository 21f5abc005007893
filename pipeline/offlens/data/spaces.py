"""What a dataset's actions mean."""

from dataclasses import asdict, dataclass
from typing import Any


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


ActionSpace = DiscreteActions | ContinuousActions


def space_to_json(space: ActionSpace) -> dict[str, Any]:
    return {key: list(values) for key, values in asdict(space).items()}


def space_from_json(record: dict[str, Any]) -> ActionSpace:
    if "values" in record:
        return DiscreteActions(tuple(record["values"]))
    return ContinuousActions(tuple(record["low"]), tuple(record["high"]))
