"""Fitting an advisor to a table, and testing it on one whole unseen environment at a time."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
import polars as pl
from numpy.typing import NDArray

from offlens.advice.advisor import Advisor, Line, Rule, Spread
from offlens.advice.table import algorithms
from offlens.advice.traits import MEASURES, SIZES

Floats = NDArray[np.float64]

MAX_MEASURES = 3
REQUIRED_GAIN = 0.02  # A measure must remove this share of the squared error that is left.
RIDGE = 0.1  # On standardised measures.
DATA_OPTIONS = {"more varied": "saco", "better": "tq"}


@dataclass(frozen=True)
class Cases:
    table: pl.DataFrame
    outcomes: Floats  # [datasets, options]

    def where(self, kept: NDArray[np.bool_]) -> "Cases":
        return Cases(self.table.filter(kept), self.outcomes[kept])

    def columns(self, names: Sequence[str]) -> Floats:
        return np.array([self.table[name] for name in names]).reshape(-1, len(self.table)).T

    def regret(self, expected: Floats) -> float:
        chosen = np.take_along_axis(self.outcomes, expected.argmax(1)[:, None], 1)
        return float(self.outcomes.max(1).mean() - chosen.mean())


def _slopes(cases: Cases, measures: Sequence[str], ridge: float) -> Floats:
    """[measures, options]"""
    centred = (inputs := cases.columns(measures)) - inputs.mean(0)
    products = centred.T @ centred
    penalised = products + ridge * np.diag(products.diagonal())
    return np.linalg.pinv(penalised) @ centred.T @ cases.outcomes


def _linear(known: Cases, new: Cases, measures: Sequence[str], ridge: float = RIDGE) -> Floats:
    seen = known.columns(measures)
    inputs = new.columns(measures).clip(seen.min(0), seen.max(0)) - seen.mean(0)
    return known.outcomes.mean(0) + inputs @ _slopes(known, measures, ridge)


def _left_out(cases: Cases, predict: Callable[[Cases, Cases], Floats]) -> Floats:
    """Each environment's outcomes, as predicted from all the others."""
    envs = cases.table["env"].to_numpy()
    expected = np.empty_like(cases.outcomes)
    for env in set(envs):
        expected[envs == env] = predict(cases.where(envs != env), cases.where(envs == env))
    return expected


def choose_measures(cases: Cases) -> list[str]:
    """Adds the most useful measure for as long as one helps in environments that are left out."""

    def error(measures: list[str]) -> float:
        expected = _left_out(cases, lambda known, new: _linear(known, new, measures))
        return float(np.square(expected - cases.outcomes).mean())

    chosen: list[str] = []
    while len(chosen) < MAX_MEASURES:
        longer = min(([*chosen, name] for name in MEASURES if name not in chosen), key=error)
        if error(longer) >= (1 - REQUIRED_GAIN) * error(chosen):
            break
        chosen = longer
    return chosen


def validate(cases: Cases) -> dict[str, Floats]:
    """What the advisor and each baseline expect of every dataset."""
    return {
        "advisor": _left_out(cases, lambda known, new: _linear(known, new, choose_measures(known))),
        "best_on_average": _left_out(cases, lambda known, new: _linear(known, new, [])),
        "tq_and_saco": _left_out(cases, lambda known, new: _linear(known, new, ["tq", "saco"], 0)),
        "best_in_hindsight": _linear(cases, cases, []),
    }


def _fit_rule(cases: Cases, options: Sequence[str]) -> Rule:
    expected = validate(cases)
    regrets = {name: round(cases.regret(own), 4) for name, own in expected.items()}
    # The other two baselines need what a user lacks: an expert's return, or hindsight.
    measures = choose_measures(cases) if regrets["advisor"] < regrets["best_on_average"] else []
    errors = Cases(
        cases.table, cases.outcomes - expected["advisor" if measures else "best_on_average"]
    )

    def covered(known: Cases, new: Cases) -> Floats:
        low, high = np.quantile(known.outcomes, [0.1, 0.9], axis=0)
        return ((low <= new.outcomes) & (new.outcomes <= high)).astype(float)

    bases = cases.outcomes.mean(0).round(4).tolist()
    slopes = _slopes(cases, measures, RIDGE).T.round(4).tolist()
    bounds = np.quantile(errors.outcomes, [0.1, 0.9], axis=0).T.round(4).tolist()
    return Rule(
        measures=tuple(measures),
        options={
            name: Line(base=base, slopes=dict(zip(measures, own, strict=True)), errors=ends)
            for name, base, own, ends in zip(options, bases, slopes, bounds, strict=True)
        },
        regrets=regrets,
        interval_coverage=round(float(_left_out(errors, covered).mean()), 4),
    )


def relative_performance(table: pl.DataFrame) -> Cases:
    """The level of performance does not carry over between environments; differences may."""
    scores = table.select(algorithms(table)).to_numpy()
    return Cases(table, scores - scores.mean(1, keepdims=True))


def _gains_from_other_data(table: pl.DataFrame) -> Cases:
    """The best score on the same run's dataset with the most coverage, or return, less its own."""
    best = pl.max_horizontal(algorithms(table))
    gains = {
        option: best.get(pl.col(column).arg_max()).over("env", "run") - best
        for option, column in DATA_OPTIONS.items()
    }
    return Cases(table, table.select(**gains).to_numpy())


def fit_advisor(table: pl.DataFrame) -> Advisor:
    algorithm = _fit_rule(relative_performance(table), algorithms(table))
    data = _fit_rule(_gains_from_other_data(table), list(DATA_OPTIONS))

    def spread(name: str) -> Spread:
        values = table[name].to_numpy()
        medians = table.group_by("dataset", maintain_order=True).agg(pl.col(name).median().round(4))
        mean = round(float(values.mean()), 4)
        return Spread(
            least=values.min(), mean=mean, most=values.max(), by_scheme=dict(medians.rows())
        )

    return Advisor(
        environments=tuple(table["env"].unique(maintain_order=True)),
        datasets=len(table),
        algorithm=algorithm,
        data=data,
        study={name: spread(name) for name in (*algorithm.measures, *data.measures, *SIZES)},
    )
