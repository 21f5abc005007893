import re
from dataclasses import replace

import numpy as np
import polars as pl
import pytest
from scipy import stats

from offlens.report import curves, summary, tables
from offlens.report.analysis import analyse
from offlens.report.results import StudyResults
from synthetic_results import awkward_results, make_results, score_columns

KEY = {"env": "e", "run": 0, "dataset": "random"}


def sweep(*policies):
    """One dataset with returns from 10 to 30, and a policy per (setting, scores)."""
    dataset = KEY | {"tq": 0.0, "saco": 1.0, "min_return": 10, "max_return": 30}
    rows = [KEY | {"algorithm": "cql", "setting": name} | scores for name, scores in policies]
    return StudyResults(pl.DataFrame([dataset]), pl.DataFrame(rows))


def test_a_setting_is_chosen_by_its_mean_peak_and_scored_on_fresh_episodes():
    results = sweep(
        ("lucky seed", {"performance_peak": 1.0, "performance": 0.9}),
        ("lucky seed", {"performance_peak": 0.2, "performance": 0.7}),
        ("steady", {"performance_peak": 0.7, "performance": 0.4}),
        ("steady", {"performance_peak": 0.7, "performance": 0.6}),
        ("diverged", {"diverged": True}),
    )
    analysis = analyse(results)
    assert analysis.chosen["setting", "performance"].rows() == [("steady", 0.5)]
    assert analysis.iqm["value"].to_list() == [0.5, 0.5]
    assert analysis.peak_gap["value"][0] == pytest.approx(0.2)
    assert tables.best_settings(results, analysis).frame["Setting"].to_list() == ["steady"]


def test_without_a_tq_the_peak_return_chooses_the_setting():
    results = sweep(("a", {"return_peak": -9.0}), ("b", {"return_peak": -3.0}))
    assert analyse(results).chosen["setting"].to_list() == ["b"]


def test_a_score_that_is_not_finite_counts_as_missing():
    results = sweep(*(("", score_columns(value)) for value in (np.nan, np.inf, 0.25)))
    assert analyse(results).chosen["performance"].to_list() == [0.25]


def test_correlations_are_over_datasets_with_seed_means():
    results = make_results(algorithms=("dqn",), seeds=3)
    noisy = results.scores.with_columns(performance_peak=pl.col("performance") ** 3)
    table = analyse(replace(results, scores=noisy)).correlations
    for score in ("performance", "performance_peak"):
        means = noisy[score].to_numpy().reshape(30, 3).mean(axis=1)
        row = table.row(
            by_predicate=pl.all_horizontal(
                pl.col("score") == score, pl.col("measure") == "saco", pl.col("method") == "pearson"
            ),
            named=True,
        )
        assert row["value"] == pytest.approx(stats.pearsonr(results.datasets["saco"], means)[0])
        assert row["low"] < row["value"] < row["high"]
        assert row["datasets"] == 30


def test_the_studys_algorithms_come_first():
    results = make_results(("e",), 1, ("sac", "crr", "iql", "bc"))
    assert results.algorithms == ["bc", "crr", "sac", "iql"]


def test_the_summary_names_what_the_results_hold():
    results = make_results(algorithms=("bc", "dqn"))
    text = " ".join(summary.findings(results, analyse(results)))
    assert "DQN did best on random data (" in text
    assert re.search(r"BC did best on [^;]*expert data \(0\.\d\d\)", text)
    assert "rises with quality (TQ) for BC (0.99)." in text
    assert "rises with coverage (SACo) for DQN (" in text
    assert "overstate performance by 0.10" in text


def test_algorithms_scored_on_different_datasets_are_not_ranked_together():
    results = awkward_results()
    text = " ".join(summary.findings(results, analyse(results)))
    assert "among the 2 scored on every one" in text
    assert summary.caveats(results, analyse(results))[0].startswith("4 policies diverged (IQL: 4)")


def test_progress_follows_the_chosen_setting_in_units_of_performance():
    results = sweep(("good", score_columns(0.9)), ("bad", score_columns(0.1)))
    lines = pl.concat(
        pl.DataFrame(KEY | {"algorithm": "cql", "setting": name} | line)
        for name, line in {
            "good": {"update": [0, 400], "mean_return": [10, 30]},
            "bad": {"update": [0, 400], "mean_return": [0, 0]},
        }.items()
    )
    results = replace(results, offline_curves=lines)
    found = curves.progress(results, analyse(results).chosen)
    assert found["progress"][-1] == 1
    assert found["performance"].to_numpy() == pytest.approx(found["progress"].to_numpy())


def test_thinning_averages_neighbours_and_leaves_short_lines_alone():
    x = [*range(6), 0, 1]
    frame = pl.DataFrame({"line": [0] * 6 + [1] * 2, "x": x, "y": [2.0 * value for value in x]})
    expected = [(0, 0.5, 1), (0, 2.5, 5), (0, 4.5, 9), (1, 0, 0), (1, 1, 2)]
    assert curves.thin(frame, ["line"], "x", "y", points=3).rows() == expected
