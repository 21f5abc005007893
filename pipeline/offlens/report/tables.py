"""The study's tables as the page shows them. The CSV files hold the full numbers."""

import json
from collections.abc import Iterator
from typing import Any

import polars as pl
import polars.selectors as cs

from offlens.report.analysis import Analysis
from offlens.report.page import Table, with_interval
from offlens.report.results import StudyResults

MEASURE_TITLES = {
    "steps": "Steps",
    "episodes": "Whole episodes",
    "mean_return": "Mean return",
    "tq": "TQ",
    "unique_states": "Distinct states",
    "unique_state_actions": "Distinct pairs",
    "saco": "SACo",
    "log_saco": "log SACo",
    "entropy": "Entropy (nats)",
}
_TITLES = MEASURE_TITLES | {
    "env": "Environment",
    "dataset": "Dataset",
    "algorithm": "Algorithm",
    "setting": "Setting",
    "seeds": "Seeds",
    "diverged": "Diverged",
    "performance": "Performance",
    "return_best": "Return",
    "estimated_value": "Estimated value",
    "logged_value": "Logged value",
}


def measures(results: StudyResults) -> Table:
    means = results.datasets.group_by("env", "dataset").agg(pl.col(*MEASURE_TITLES).mean())
    counts = pl.col("steps", "episodes", "unique_states", "unique_state_actions")
    rows = _sorted(means.with_columns(counts.round().cast(pl.Int64)), results)
    return Table("The datasets' measures, as means over runs.", _titled(rows), labels=2)


def performance(results: StudyResults, analysis: Analysis) -> Table:
    names = [name for name in results.algorithms if name in analysis.scored["algorithm"]]
    score = pl.col("performance")
    rows = analysis.scored.group_by("env", "dataset").agg(
        pl.col("tq").mean().round(2).alias("Data (TQ)"),
        *(score.filter(algorithm=name).mean().round(2).alias(name.upper()) for name in names),
    )
    return Table(
        "Performance, as the mean over seeds and runs, beside the data's own quality on the same "
        "scale. The highest of each row is bold.",
        _titled(_sorted(rows, results)),
        labels=2,
        mark_best=True,
    )


def correlations(analysis: Analysis, score: str, caption: str) -> Table:
    rows: dict[str, dict[str, Any]] = {}
    for found in analysis.correlations.filter(score=score).iter_rows(named=True):
        row = rows.setdefault(found["algorithm"], {"Algorithm": found["algorithm"].upper()})
        row["Datasets"] = max(row.get("Datasets", 0), found["datasets"])
        column = f"{MEASURE_TITLES[found['measure']]}, {found['method'].title()}"
        row[column] = with_interval(found["value"], found["low"], found["high"])
    return Table(caption, pl.DataFrame(list(rows.values())))


def overall(analysis: Analysis) -> Table:
    gaps = {name: with_interval(*gap) for name, *gap, _ in analysis.peak_gap.rows()}
    rows = [
        (name.upper(), datasets, with_interval(value, low, high), gaps.get(name))
        for name, scheme, value, low, high, datasets in analysis.iqm.rows()
        if scheme is None
    ]
    columns = ["Algorithm", "Datasets", "IQM performance", "Peak minus fresh score"]
    return Table(
        "Each algorithm over all its datasets. The last column is how far the peak of the learning "
        "curve, which is picked on the episodes that score it, lies above the score on fresh ones.",
        pl.DataFrame(rows, schema=columns, orient="row"),
    )


def best_settings(results: StudyResults, analysis: Analysis) -> Table:
    best = _sorted(analysis.swept.filter("chosen"), results)
    rows = best.group_by("env", "dataset", "algorithm", "setting", maintain_order=True).agg(
        pl.col("run").cast(pl.String).str.join(", ").alias("Best in runs"),
        pl.col("return_best", "performance").mean(),
        pl.col("diverged").sum(),
    )
    caption = (
        "The best setting for each dataset: the one with the highest peak on the selection "
        "episodes, scored here on fresh ones. The other sections use only these settings."
    )
    return Table(caption, _titled(_sorted(rows, results)), labels=5, folded=len(rows) > 60)


def estimates(results: StudyResults, analysis: Analysis) -> list[Table]:
    rows = _sorted(analysis.settings.drop_nulls("estimated_value"), results)
    if rows.is_empty():
        return []
    labels = ["dataset", "algorithm", *(["setting"] if any(rows["setting"]) else [])]
    caption = (
        "Without an environment, a policy's discounted value is estimated from the data by fitted "
        "Q evaluation (mean over seeds), beside the value of the logged behaviour. An estimate is "
        "unreliable where the policy leaves the data, and enters no other statistic."
    )
    shown = rows.select(*labels, "seeds", "estimated_value", "logged_value")
    return [Table(caption, _titled(shown), labels=len(labels))]


def provenance(record: dict[str, Any]) -> list[Table]:
    tables = []
    for part in ("parameters", "versions", "hardware"):
        if rows := list(_flattened(record.get(part, {}))):
            frame = pl.DataFrame(rows, schema=["Name", "Value"], orient="row")
            tables.append(Table(f"{part.title()}.", frame, labels=2, folded=len(rows) > 15))
    return tables


def _flattened(record: dict[str, Any], prefix: str = "") -> Iterator[tuple[str, str]]:
    for key, value in record.items():
        if isinstance(value, dict) and value:
            yield from _flattened(value, f"{prefix}{key}.")
        else:
            text = value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
            yield f"{prefix}{key}", text


def _sorted(rows: pl.DataFrame, results: StudyResults) -> pl.DataFrame:
    orders = {"env": results.envs, "dataset": results.schemes, "algorithm": results.algorithms}
    keys = [
        pl.col(column).cast(pl.Enum(orders[column])) if column in orders else pl.col(column)
        for column in ("env", "dataset", "run", "algorithm")
        if column in rows.columns
    ]
    return rows.sort(keys, maintain_order=True)


def _titled(rows: pl.DataFrame) -> pl.DataFrame:
    rows = rows.with_columns(cs.by_name("algorithm", require_all=False).str.to_uppercase())
    return rows.rename(_TITLES, strict=False)
