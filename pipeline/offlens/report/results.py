"""What a study hands to the report, and the order in which its names are shown."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any

import polars as pl
import polars.selectors as cs

from offlens.collection.schemes import DISPLAY_ORDER

ALGORITHMS = ("bc", "bve", "mce", "dqn", "qrdqn", "rem", "bcq", "cql", "crr")
DATASET_KEY = ("env", "run", "dataset")
PERFORMANCES = ("performance", "performance_last", "performance_peak")
RETURNS = ("return_best", "return_last", "return_peak")

_RUN = {"env": str, "run": int}
_TRAINED = _RUN | {"dataset": str, "algorithm": str}
_COLUMNS: dict[str, dict[str, type]] = {
    "datasets": _RUN
    | {"dataset": str, "steps": int, "episodes": int, "mean_return": float}
    | {"unique_states": int, "unique_state_actions": int}
    | dict.fromkeys(("entropy", "tq", "saco", "log_saco", "min_return", "max_return"), float),
    "scores": _TRAINED
    | {"seed": int, "setting": str}
    | dict.fromkeys((*PERFORMANCES, *RETURNS, "estimated_value", "logged_value"), float)
    | {"diverged": bool},
    "online_curves": _RUN | {"step": int, "mean_return": float},
    "offline_curves": _TRAINED | {"setting": str, "update": int, "mean_return": float},
}


@dataclass(frozen=True, eq=False)
class StudyResults:
    """Everything that the report shows. docs/report.md describes the columns.

    An absent column and a value that is not finite both become nulls; further columns are kept.
    """

    datasets: pl.DataFrame  # a row per dataset
    scores: pl.DataFrame = field(default_factory=pl.DataFrame)  # a row per trained policy
    online_curves: pl.DataFrame = field(default_factory=pl.DataFrame)
    offline_curves: pl.DataFrame = field(default_factory=pl.DataFrame)  # averaged over seeds
    # env, run, dataset, entropy, occupancy_curve, coverage_curve and view (see views.py)
    profiles: list[dict[str, Any]] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    provenance: dict[str, Any] = field(default_factory=dict)  # parameters, versions, hardware

    def __post_init__(self) -> None:
        for name, columns in _COLUMNS.items():
            object.__setattr__(self, name, _conform(getattr(self, name), columns))

    @property
    def envs(self) -> list[str]:
        return in_order(self.datasets["env"])

    @property
    def schemes(self) -> list[str]:
        return in_order(self.datasets["dataset"], first=DISPLAY_ORDER)

    @property
    def algorithms(self) -> list[str]:
        return in_order(self.scores["algorithm"], first=ALGORITHMS)


def in_order(names: Iterable[str], first: Sequence[str] = ()) -> list[str]:
    """The distinct names: those in `first` in its order, then the others as they came."""
    seen = dict.fromkeys(names)
    return [name for name in first if name in seen] + [name for name in seen if name not in first]


def _conform(frame: pl.DataFrame, columns: dict[str, type]) -> pl.DataFrame:
    empty = pl.DataFrame(schema=columns)
    typed = frame.cast({name: kind for name, kind in empty.schema.items() if name in frame.columns})
    whole = pl.concat([empty, typed], how="diagonal")
    return whole.with_columns(
        pl.when(cs.float().is_finite()).then(cs.float()),
        cs.by_name("setting", require_all=False).fill_null(""),
    )
