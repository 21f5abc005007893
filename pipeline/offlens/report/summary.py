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
    datasets = counted(len(results.datasets), "dataset")
    if results.scores.is_empty():
        return datasets
    policies = counted(len(results.scores), "policy", "policies")
    # A user's own file stands in as its own environment.
    envs = results.datasets.filter(pl.col("env") != pl.col("dataset"))["env"].n_unique()
    trained = f"{policies} from {counted(len(results.algorithms), 'algorithm')}"
    places = f" in {counted(envs, 'environment')}" if envs == len(results.envs) else ""
    return f"{trained}, trained on {datasets}{places}"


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


def caveats(results: StudyResults, analysis: Analysis) -> list[str]:
    found = []
    if diverged := results.scores.filter("diverged")["algorithm"].to_list():
        names = [f"{a.upper()}: {diverged.count(a)}" for a in results.algorithms if a in diverged]
        found.append(
            f"{counted(len(diverged), 'policy', 'policies')} diverged ({', '.join(names)}). "
            "Means leave them out, which flatters those algorithms."
        )
    if analysis.scored.n_unique(["env", "run"]) == 1:
        found.append("Only one run was scored, so no statistic has an interval.")
    return found


def _listed(items: Sequence[str]) -> str:
    return " and ".join(filter(None, [", ".join(items[:-1]), items[-1]]))


def _ranked(rows: pl.DataFrame) -> pl.DataFrame:
    named = rows.drop_nulls("value").with_columns(pl.col("algorithm").str.to_uppercase())
    return named.sort("value", descending=True, maintain_order=True)


def _best_by_scheme(analysis: Analysis, schemes: Sequence[str]) -> str:
    won: dict[str, list[str]] = {}
    uneven = False
    for scheme in schemes:
        rows = _ranked(analysis.iqm.filter(dataset=scheme))
        if rows.is_empty():
            continue
        uneven |= rows["datasets"].n_unique() > 1
        best = cell(rows["value"][0])
        tied = [name for name, value in rows["algorithm", "value"].rows() if cell(value) == best]
        names = _listed(tied) if len(tied) <= 3 else f"{len(tied)} algorithms"
        verb = "tied for best" if len(tied) > 1 else "did best"
        claim = f"{names} {verb if analysis.scored['algorithm'].n_unique() > 1 else 'was scored'}"
        won.setdefault(claim, []).append(f"{scheme} data ({best})")
    claims = "; ".join(f"{claim} on {_listed(places)}" for claim, places in won.items())
    return (
        f"{claims}. These are interquartile means of performance, on which random actions score 0 "
        "and the online agent's best evaluation scores 1."
        + (" Not every algorithm was scored on the same datasets." if uneven else "")
    )


def _best_overall(analysis: Analysis) -> str | None:
    overall = analysis.iqm.filter(pl.col("dataset").is_null())
    # Algorithms that were scored on different datasets cannot be ranked by an average.
    total = analysis.scored.n_unique(DATASET_KEY)
    ranked = _ranked(overall.filter(datasets=total))
    if len(ranked) < 2 or total < 2:
        return None
    (first, *lead), (second, *follow) = ranked["algorithm", "value", "low", "high"].head(2).rows()
    top = pl.col("performance") == pl.col("performance").max().over(DATASET_KEY)
    wins = len(analysis.scored.filter(top, pl.col("algorithm").str.to_uppercase() == first))
    among = "" if len(ranked) == len(overall) else f", among the {len(ranked)} scored on every one"
    overlap = (
        "; their 95% intervals overlap" if lead[1] is not None and lead[1] <= follow[2] else ""
    )
    return (
        f"Over all datasets{among}, {first} comes first with {with_interval(*lead)} and {second} "
        f"second with {with_interval(*follow)}{overlap}. "
        f"{first} is best, or tied for best, on {wins} of the {total} datasets."
    )


def _follows(analysis: Analysis, measure: str, title: str) -> str | None:
    pearson = analysis.correlations.filter(score="performance", measure=measure, method="pearson")
    rows = _ranked(pearson)
    if rows.is_empty():
        return None
    clear = rows.filter(pl.col("value") >= _CLEAR_CORRELATION, pl.col("low").fill_null(1) > 0)
    if clear.is_empty():
        name, *found = rows["algorithm", "value", "low", "high"].row(0)
        return (
            f"No algorithm clearly gains from {title}: the highest correlation is {name}'s, "
            f"{with_interval(*found)}."
        )
    named = [f"{name} ({cell(value)})" for name, value in clear["algorithm", "value"].rows()]
    return f"By Pearson's correlation, performance rises with {title} for {_listed(named)}."


def _peak(analysis: Analysis) -> str | None:
    if analysis.peak_gap.is_empty():
        return None
    value, low, high = analysis.peak_gap["value", "low", "high"].row(0)
    verb, gap = "overstate", (value, low, high)
    if value < 0:
        verb, gap = "understate", (-value, high and -high, low and -low)
    return (
        f"Reporting the peak of each learning curve would {verb} performance by "
        f"{with_interval(*gap)} on average, against the best checkpoint's score on fresh episodes."
    )
