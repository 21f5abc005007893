"""From a row per policy to the tables that the report's claims rest on."""

from dataclasses import dataclass
from functools import partial
from itertools import product

import polars as pl

from offlens.report import statistics
from offlens.report.results import DATASET_KEY, PERFORMANCES, RETURNS, StudyResults
from offlens.report.statistics import Estimate, Floats

_LEARNER = (*DATASET_KEY, "algorithm")
_ESTIMATE = dict.fromkeys(Estimate._fields, float) | {"datasets": int}


@dataclass(frozen=True, eq=False)
class Analysis:
    settings: pl.DataFrame  # means over seeds, per dataset, algorithm and setting; measures
    chosen: pl.DataFrame  # the best setting's row for each dataset and algorithm
    correlations: pl.DataFrame  # algorithm, score, measure, method and an estimate
    iqm: pl.DataFrame  # algorithm, dataset (null for all of them) and an estimate
    peak_gap: pl.DataFrame  # algorithm (null for all of them) and an estimate

    @property
    def scored(self) -> pl.DataFrame:
        return self.chosen.drop_nulls("performance")

    @property
    def swept(self) -> pl.DataFrame:
        """The settings among which a choice was made."""
        return self.settings.filter(((pl.len() > 1) & pl.col("chosen").any()).over(_LEARNER))


def analyse(results: StudyResults) -> Analysis:
    measures = results.datasets.select(*DATASET_KEY, "mean_return", "tq", "saco", "max_return")
    settings = _settings(results.scores).join(
        measures, on=DATASET_KEY, how="left", maintain_order="left"
    )
    chosen = settings.filter("chosen").drop("chosen")
    return Analysis(
        settings,
        chosen,
        _correlations(chosen, results.algorithms),
        _interquartile_means(chosen, results.algorithms, results.schemes),
        _peak_gaps(chosen, results.algorithms),
    )


def _settings(scores: pl.DataFrame) -> pl.DataFrame:
    means = scores.group_by(*_LEARNER, "setting", maintain_order=True).agg(
        pl.len().alias("seeds"),
        pl.col("diverged").sum(),
        pl.col(*PERFORMANCES, *RETURNS, "estimated_value", "logged_value").mean(),
    )
    # The peak comes from the selection episodes, so the fresh ones stay unused by the choice.
    # Within a dataset the return ranks settings as performance does, and exists without a TQ.
    peak = pl.coalesce("performance_peak", "return_peak")
    place = peak.rank("ordinal", descending=True).over(_LEARNER)
    return means.with_columns(chosen=(place == 1).fill_null(pl.len().over(_LEARNER) == 1))


def _resamples(rows: pl.DataFrame) -> Floats:
    return statistics.resample(rows["env"].to_list(), rows["run"].to_list())


def _correlations(chosen: pl.DataFrame, algorithms: list[str]) -> pl.DataFrame:
    records = []
    scores, measures = ("performance", "performance_peak"), ("tq", "saco")
    for algorithm, score, measure in product(algorithms, scores, measures):
        rows = chosen.filter(algorithm=algorithm).drop_nulls([score, measure])
        x, y, resamples = rows[measure].to_numpy(), rows[score].to_numpy(), _resamples(rows)
        for method in ("pearson", "spearman"):
            found = statistics.correlation(method, x, y, resamples)
            records.append((algorithm, score, measure, method, *found, len(rows)))
    keys = dict.fromkeys(("algorithm", "score", "measure", "method"), str)
    return pl.DataFrame(records, schema=keys | _ESTIMATE, orient="row")


def _interquartile_means(
    chosen: pl.DataFrame, algorithms: list[str], schemes: list[str]
) -> pl.DataFrame:
    records = []
    for scheme, algorithm in product([None, *schemes], algorithms):
        rows = chosen.filter(algorithm=algorithm).drop_nulls("performance")
        rows = rows if scheme is None else rows.filter(dataset=scheme)
        if len(rows):
            statistic = partial(statistics.interquartile_mean, rows["performance"].to_numpy())
            found = statistics.estimate(statistic, _resamples(rows))
            records.append((algorithm, scheme, *found, len(rows)))
    keys = {"algorithm": str, "dataset": str}
    return pl.DataFrame(records, schema=keys | _ESTIMATE, orient="row")


def _peak_gaps(chosen: pl.DataFrame, algorithms: list[str]) -> pl.DataFrame:
    gap = pl.col("performance_peak") - pl.col("performance")
    gaps = chosen.with_columns(gap=gap).drop_nulls("gap")
    records = []
    for algorithm in [None, *algorithms]:
        rows = gaps if algorithm is None else gaps.filter(algorithm=algorithm)
        if len(rows):
            statistic = partial(statistics.mean, rows["gap"].to_numpy())
            found = statistics.estimate(statistic, _resamples(rows))
            records.append((algorithm, *found, rows.n_unique(DATASET_KEY)))
    return pl.DataFrame(records, schema={"algorithm": str} | _ESTIMATE, orient="row")
