"""Learning curves, averaged and thinned to what a small panel can show."""

from collections.abc import Sequence

import numpy as np
import polars as pl

from offlens.measures.returns import on_tq_scale
from offlens.report.results import DATASET_KEY, StudyResults

_LINE = ("env", "dataset", "algorithm")


def thin(curves: pl.DataFrame, line: Sequence[str], x: str, y: str, points: int) -> pl.DataFrame:
    """Average neighbouring points until no line has more than `points`."""
    window = (pl.col(x).rank("ordinal").cast(pl.Int64) - 1) * points // pl.len()
    return (
        curves.drop_nulls(y)
        .with_columns(window=window.over(line))
        .group_by(*line, "window", maintain_order=True)
        .agg(pl.col(x, y).mean())
        .drop("window")
    )


def online(results: StudyResults) -> pl.DataFrame:
    return thin(results.online_curves, ("env", "run"), "step", "mean_return", points=60)


def offline(results: StudyResults, chosen: pl.DataFrame) -> pl.DataFrame:
    """The chosen settings' returns, as the mean over runs."""
    return _mean_over_runs(_of_chosen(results, chosen), "mean_return")


def progress(results: StudyResults, chosen: pl.DataFrame) -> pl.DataFrame:
    """Each algorithm's mean performance against the share of its training done."""
    bounds = results.datasets.drop_nulls("tq").select(*DATASET_KEY, "min_return", "max_return")
    low, high = pl.col("min_return"), pl.col("max_return")
    curves = (
        _of_chosen(results, chosen)
        .join(bounds, on=DATASET_KEY, maintain_order="left")
        .with_columns(
            performance=on_tq_scale(pl.col("mean_return"), low, high),
            update=pl.col("update") / pl.col("update").max().clip(1).over(_LINE),
        )
    )
    lines = _mean_over_runs(curves, "performance").sort("update", maintain_order=True)
    # Environments are evaluated at different updates: one grid keeps them all in every mean.
    grid = np.linspace(0, 1, 21)[1:]
    records = []
    for algorithm in results.algorithms:
        own = lines.filter(algorithm=algorithm).partition_by(_LINE)
        if own:
            values = [np.interp(grid, line["update"], line["performance"]) for line in own]
            records += [(algorithm, *pair) for pair in zip(grid, np.mean(values, 0), strict=True)]
    schema = {"algorithm": str, "progress": float, "performance": float}
    return pl.DataFrame(records, schema=schema, orient="row")


def _of_chosen(results: StudyResults, chosen: pl.DataFrame) -> pl.DataFrame:
    key = (*DATASET_KEY, "algorithm", "setting")
    return results.offline_curves.join(chosen, on=key, how="semi", maintain_order="left")


def _mean_over_runs(curves: pl.DataFrame, y: str) -> pl.DataFrame:
    means = curves.group_by(*_LINE, "update", maintain_order=True).agg(pl.col(y).mean())
    return thin(means, _LINE, "update", y, points=25)
