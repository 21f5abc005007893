"""A study's report: the page, its figures and tables as files, and what DVC compares."""

from pathlib import Path
from typing import Any

import polars as pl
import polars.selectors as cs

from offlens._util.files import write_json, write_text
from offlens.report import curves, page, profiles, summary, tables
from offlens.report.analysis import Analysis, analyse
from offlens.report.charts import datasets as dataset_charts
from offlens.report.charts import learning as learning_charts
from offlens.report.charts import scores as score_charts
from offlens.report.charts.style import Spec
from offlens.report.export import write_csv, write_figure
from offlens.report.page import Figure, Section, Table
from offlens.report.results import StudyResults, in_order

_INTERVALS = "95% bootstrap intervals over environments and runs"


def write_report(results: StudyResults, folder: Path) -> None:
    """Write index.html, figures/, plots/, metrics.json and the CSV tables into `folder`."""
    analysis = analyse(results)
    sections = [
        Section("Which algorithm suits which data", _main(results, analysis)),
        Section("Performance", _performance(results, analysis)),
        Section("Correlations", _correlations(results, analysis)),
        Section("Best settings", _sweep(results, analysis)),
        Section("Offline estimates", tables.estimates(results, analysis)),
        Section("The datasets", _datasets(results)),
        Section("Where the data lies (first run)", _where(results)),
        Section("Learning curves", _learning(results, analysis)),
        Section("How it was made", tables.provenance(results.provenance)),
    ]
    html = page.render(
        "Offline RL study",
        summary.scope(results),
        sections,
        summary.findings(results, analysis),
        [*results.notes, *summary.caveats(results, analysis)],
    )
    write_text(folder / "index.html", html)
    for section in sections:
        for block in section.blocks:
            if isinstance(block, Figure):
                write_figure(block, folder / "figures")
    write_csv(results.datasets, folder / "datasets.csv")
    write_csv(results.scores, folder / "scores.csv")
    for name, frame in _derived_tables(results, analysis).items():
        write_csv(frame.with_columns(cs.float().round_sig_figs(6)), folder / f"{name}.csv")
    write_json(folder / "metrics.json", _metrics(results, analysis))


def _main(results: StudyResults, analysis: Analysis) -> list[Figure]:
    placed = analysis.scored.drop_nulls(["tq", "saco"])
    if placed.is_empty():
        return []
    caption = (
        "Each point is a dataset, placed by its coverage (SACo: distinct observation-action pairs, "
        "relative to the replay dataset) and its quality (TQ: mean return, from random actions at "
        "0 to the best online return at 1). Its colour is the performance that the algorithm "
        "reached from it, on the same scale as TQ, as the mean over seeds."
    )
    chart = score_charts.tq_saco(placed, results.algorithms, results.schemes)
    return [Figure("tq_saco", caption, chart, in_order(placed["env"], first=results.envs))]


def _performance(results: StudyResults, analysis: Analysis) -> list[Figure | Table]:
    blocks: list[Figure | Table] = []
    if len(analysis.scored):
        caption = f"Interquartile mean (IQM) of performance by kind of dataset, with {_INTERVALS}."
        chart = score_charts.interquartile_means(analysis.iqm, results.algorithms, results.schemes)
        blocks += [
            Figure("iqm", caption, chart),
            tables.performance(results, analysis),
            tables.overall(analysis),
        ]
    if len(played := analysis.chosen.drop_nulls("return_best")):
        caption = (
            "Return of the best checkpoint on fresh episodes. A dot is one run's mean over seeds, "
            "and the black tick is the mean over runs. An algorithm to the right of the solid line "
            "improved on its data."
        )
        blocks.append(Figure("returns", caption, _returns(results, played, by_setting=False)))
    return blocks


def _sweep(results: StudyResults, analysis: Analysis) -> list[Figure | Table]:
    played = analysis.swept.drop_nulls("return_best")
    if played.is_empty():
        return []
    caption = "Return of every setting on fresh episodes: a dot per run, and a tick for their mean."
    return [
        Figure("sweep", caption, _returns(results, played, by_setting=True)),
        tables.best_settings(results, analysis),
    ]


def _returns(results: StudyResults, played: pl.DataFrame, by_setting: bool) -> Spec:
    name = pl.col("algorithm").str.to_uppercase()
    rows = played.with_columns(
        learner=pl.format("{}: {}", name, "setting") if by_setting else name
    ).sort(pl.col("algorithm").cast(pl.Enum(results.algorithms)), maintain_order=True)
    return score_charts.returns(rows, results.envs, results.schemes)


def _correlations(results: StudyResults, analysis: Analysis) -> list[Figure | Table]:
    known = analysis.correlations.filter(score="performance").drop_nulls("value")
    if known.is_empty():
        return []
    peak = "The same for the peak of the learning curve, which is the score in Schweighofer et al."
    return [
        Figure(
            "correlations",
            f"Correlation over datasets between performance and each measure, with {_INTERVALS}.",
            score_charts.correlations(known, results.algorithms),
        ),
        tables.correlations(analysis, "performance", "Correlations with performance."),
        tables.correlations(analysis, "performance_peak", peak),
    ]


def _datasets(results: StudyResults) -> list[Figure | Table]:
    placed = results.datasets.drop_nulls(["tq", "saco"])
    if placed.is_empty():
        return [tables.measures(results)]
    chart = dataset_charts.quality_and_coverage(placed, results.schemes, in_order(placed["env"]))
    caption = "Quality and coverage of each kind of dataset. A point is one run."
    return [Figure("datasets", caption, chart), tables.measures(results)]


def _where(results: StudyResults) -> list[Figure]:
    first_run = dict(results.datasets.group_by("env").agg(pl.col("run").min()).rows())
    shown = [profile for profile in results.profiles if profile["run"] == first_run[profile["env"]]]
    return profiles.by_environment(shown, results.schemes)


def _learning(results: StudyResults, analysis: Analysis) -> list[Figure]:
    figures = []
    if len(online := curves.online(results)):
        caption = "The online agents that made the datasets: evaluation return, a line per run."
        figures.append(Figure("online", caption, learning_charts.online(online, results.envs)))
    if len(offline := curves.offline(results, analysis.chosen)):
        caption = (
            "Offline training: return on the selection episodes, averaged over seeds and runs."
        )
        chart = learning_charts.offline(offline, results.envs, results.algorithms, results.schemes)
        figures.append(Figure("offline", caption, chart))
    return figures


def _derived_tables(results: StudyResults, analysis: Analysis) -> dict[str, pl.DataFrame]:
    points = ("env", "dataset", "algorithm", "tq", "saco", "performance")
    return {
        "settings": analysis.settings,
        "performance": analysis.chosen,
        "correlations": analysis.correlations,
        "iqm": analysis.iqm,
        "peak_gap": analysis.peak_gap,
        "plots/performance": analysis.scored.select(points).drop_nulls(),
        "plots/learning": curves.progress(results, analysis.chosen),
    }


def _metrics(results: StudyResults, analysis: Analysis) -> dict[str, Any]:
    def by_algorithm(rows: pl.DataFrame) -> dict[str, float | None]:
        values = dict(rows.select("algorithm", pl.col("value").round(4)).rows())
        return {algorithm: values.get(algorithm) for algorithm in results.algorithms}

    pearson = analysis.correlations.filter(score="performance", method="pearson")
    return {
        "performance": by_algorithm(analysis.iqm.filter(pl.col("dataset").is_null())),
        "correlation_tq": by_algorithm(pearson.filter(measure="tq")),
        "correlation_saco": by_algorithm(pearson.filter(measure="saco")),
        "peak_gap": analysis.peak_gap["value"].round(4).first(),
    }
