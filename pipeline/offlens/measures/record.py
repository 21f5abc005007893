"""The measures of one dataset."""

from dataclasses import asdict, dataclass
from typing import Any

_HEADLINES = "mean_return", "tq", "saco", "entropy"


@dataclass(frozen=True, kw_only=True)
class Measures:
    """None stands where a measure is undefined. docs/measures.md has the definitions."""

    name: str
    steps: int
    episodes: int  # Whole ones: terminated, or ended by a time limit.

    mean_return: float | None
    return_std: float | None
    return_min: float | None
    return_q1: float | None
    return_median: float | None
    return_q3: float | None
    return_max: float | None
    tq: float | None
    tq_low: float | None  # With tq_high, a 95% confidence interval over episodes.
    tq_high: float | None
    tq_min_return: float | None  # The return at which TQ is 0.
    tq_max_return: float | None  # The return at which TQ is 1.

    unique_states: int
    unique_state_actions: int
    saco: float | None
    log_saco: float | None
    saco_matched: float | None  # With the longer dataset thinned to the shorter one's length.
    unseen_mass: float  # The chance that one more step would show a new pair.
    revisited_share: float  # Of the steps, those whose state is seen more than once.
    action_variety: float | None  # The chance that two visits to a state differ in action.

    entropy: float  # Of pairs, in nats like the rest, by the plug-in estimator.
    entropy_miller_madow: float
    entropy_chao_shen: float
    state_entropy: float
    outcome_entropy: float | None  # Of (reward, successor) given the pair.
    transition_entropy: float | None  # entropy + outcome_entropy

    discount: float
    resolution: str  # When two rows counted as the same, in words.
    notes: list[str]  # Why a measure is absent or should be read with care.
    coverage_curve: dict[str, list[float]]  # rows, and the pairs expected in that many.
    occupancy_curve: dict[str, list[float]]  # rank, and the share of steps of the pair there.

    def __repr__(self) -> str:
        shown = {name: getattr(self, name) for name in _HEADLINES}
        figures = [f"{name}={value:.4g}" for name, value in shown.items() if value is not None]
        head = f"{self.name!r}: {self.steps:,} steps, {self.episodes:,} whole episodes"
        return "\n".join([f"<Measures {head}; {', '.join(figures)}>", *self.notes])

    def to_dict(self) -> dict[str, Any]:
        """Plain JSON values; `Measures(**values)` is the way back."""
        return asdict(self)
