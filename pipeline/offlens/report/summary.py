"""The sentences that open the report, computed from the results."""

from collections.abc import Sequence

import polars as pl

from offlens.report.analysis import Analysis
from offlens.report.page import cell, with_interval
from offlens.report.results import DATASET_KEY, StudyResults

_CLEAR_CORRELATION = 0.3


def counted(number: int, noun: str, plural: str = "") -> str:
    return f"{number:,} {noun if number == 1 else plural or noun + 's'}"


def scope(results: StudyResults) -> str:
    datasets = f"{counted(len(results.datasets), 'dataset')}"
    if results.scores.is_empty():
        return datasets
    policies = counted(len(results.scores), "policy", "policies")
    return (
        f"{policies} from {counted(len(results.algorithms), 'algorithm')}, trained on {datasets} "
        f"from {counted(len(results.envs), 'environment')}"
    )


def findings(results: StudyResults, analysis: Analysis) -> list[str]:
    if results.scores.is_empty():
        return ["No policy was trained, so this report describes the datasets alone."]
    if analysis.scored.is_empty():
        return [
            "No policy has a performance, which needs an environment and a defined TQ. "
            "Any returns and offline estimates are shown below."
        ]
    sentences = [
        _best_by_scheme(analysis, results.schemes),
        _best_overall(analysis),
        _follows(analysis, "tq", "quality (TQ)"),
        _follows(analysis, "saco", "coverage (SACo)"),
        _peak(analysis),
    ]
    return [sentence for sentence in sentences if sentence]


def divergence(results: StudyResults) -> list[str]:
    diverged = results.scores.filter("diverged")["algorithm"].to_list()
    if not diverged:
        return []
    names = [f"{name}: {diverged.count(name)}" for name in results.algorithms if name in diverged]
    return [
        f"{counted(len(diverged), 'policy', 'policies')} diverged ({', '.join(names)}). "
        "Means are over the other seeds, which flatters those algorithms."
    ]


def _listed(items: Sequence[str]) -> str:
    return " and ".join(filter(None, [", ".join(items[:-1]), items[-1]]))


def _leaders(rows: pl.DataFrame) -> tuple[str, float]:
    """Whichever algorithms tie for the highest value, as it is printed."""
    best = max(rows["value"])
    names = [
        n for n, value in rows.select("algorithm", "value").rows() if cell(value) == cell(best)
    ]
    return _listed(names) if len(names) <= 3 else f"{len(names)} algorithms alike", best


def _best_by_scheme(analysis: Analysis, schemes: Sequence[str]) -> str:
    alone = analysis.scored["algorithm"].n_unique() == 1
    parts = []
    for scheme in schemes:
        if len(rows := analysis.iqm.filter(dataset=scheme)):
            names, value = _leaders(rows)
            place = f"on {scheme} data"
            parts.append(f"{cell(value)} {place}" if alone else f"{names} {place} ({cell(value)})")
    opening = f"{analysis.scored['algorithm'][0]} reached" if alone else "The best algorithm was"
    return (
        f"{opening} {'; '.join(parts)}. These are interquartile means of performance, on which "
        "random actions score 0 and the online agent's best evaluation scores 1."
    )


def _best_overall(analysis: Analysis) -> str | None:
    overall = analysis.iqm.filter(pl.col("dataset").is_null())
    # Algorithms that were scored on different datasets cannot be ranked by an average.
    total = analysis.scored.n_unique(DATASET_KEY)
    ranked = overall.filter(datasets=total).sort("value", descending=True, maintain_order=True)
    if len(ranked) < 2 or total < 2:
        return None
    name, _, value, low, high, _ = ranked.row(0)
    top = pl.col("performance") == pl.col("performance").max().over(DATASET_KEY)
    wins = len(analysis.scored.filter(top).filter(algorithm=name))
    among = "" if len(ranked) == len(overall) else f", among the {len(ranked)} scored on every one"
    return (
        f"Over all datasets{among}, {name} leads with {with_interval(value, low, high)}, and "
        f"{ranked['algorithm'][1]} is next with {cell(ranked['value'][1])}. "
        f"{name} is best, or tied for best, on {wins} of the {total} datasets."
    )


def _follows(analysis: Analysis, measure: str, title: str) -> str | None:
    rows = (
        analysis.correlations.filter(score="performance", measure=measure, method="pearson")
        .drop_nulls("value")
        .sort("value", descending=True, maintain_order=True)
    )
    if rows.is_empty():
        return None
    clear = rows.filter(pl.col("value") >= _CLEAR_CORRELATION, pl.col("low").fill_null(1) > 0)
    named = [f"{n} (r = {cell(r)})" for n, r in rows.select("algorithm", "value").rows()]
    if clear.is_empty():
        return f"No algorithm clearly gains from {title}; the closest is {named[0]}."
    kept = [
        text for text, n in zip(named, rows["algorithm"], strict=True) if n in clear["algorithm"]
    ]
    return f"Performance rises with {title} for {_listed(kept)}."


def _peak(analysis: Analysis) -> str | None:
    if analysis.peak_gap.is_empty():
        return None
    _, value, low, high, _ = analysis.peak_gap.row(0)
    return (
        "The peak of the learning curve, minus the best checkpoint's score on fresh episodes, "
        f"averages {with_interval(value, low, high)}: that is how much reporting the peak overstates."
    )
