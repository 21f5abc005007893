import csv
import json
from xml.etree import ElementTree

import polars as pl
import pytest

from offlens.report.export import write_csv
from offlens.report.results import StudyResults
from offlens.report.study import write_report
from synthetic_results import awkward_results, make_results


def contents(folder):
    return {path.relative_to(folder): path.read_bytes() for path in folder.rglob("*.*")}


def test_every_figure_is_a_valid_svg_and_a_png(report):
    names = {path.stem for path in (report / "figures").iterdir()}
    assert names >= {"tq_saco", "iqm", "returns", "correlations", "sweep", "datasets", "online"}
    assert names >= {"offline", "occupancy", "coverage", "states_cartpole", "states_1_1"}
    for name in names:
        assert ElementTree.parse(report / "figures" / f"{name}.svg").getroot().tag.endswith("svg")
        assert (report / "figures" / f"{name}.png").read_bytes().startswith(b"\x89PNG")


def test_the_tables_keep_every_row_column_and_digit(report):
    results = awkward_results()
    datasets, scores = (pl.read_csv(report / f"{name}.csv") for name in ("datasets", "scores"))
    assert datasets["transition_entropy", "tq"].equals(results.datasets["transition_entropy", "tq"])
    assert scores["performance"].equals(results.scores["performance"])
    assert "'=1+1" in datasets["dataset"]
    assert "'=1+1" in scores["env"]


def test_dvc_gets_metrics_and_plots(report):
    metrics = json.loads((report / "metrics.json").read_text())
    assert list(metrics["performance"]) == ["bc", "cql", "iql"]
    assert metrics["correlation_tq"]["bc"] > 0.95
    assert metrics["correlation_saco"]["cql"] > 0.8
    assert metrics["peak_gap"] == pytest.approx(0.1)
    points = pl.read_csv(report / "plots" / "performance.csv")
    assert points.columns == ["env", "dataset", "algorithm", "tq", "saco", "performance"]
    assert len(points) == 3 * 20 - 4  # Two environments have a TQ, and four policies diverged.
    learning = pl.read_csv(report / "plots" / "learning.csv")
    assert learning.columns == ["algorithm", "progress", "performance"]
    assert learning["progress"].is_between(0, 1).all()


def test_the_smallest_study_gives_the_same_bytes_twice(tmp_path):
    for name in "ab":
        write_report(make_results(("e",), 1, ("bc",), points=1), tmp_path / name)
    assert contents(tmp_path / "a") == contents(tmp_path / "b")
    assert "Only one run was scored" in (tmp_path / "a" / "index.html").read_text(encoding="utf-8")


def test_a_study_without_policies_describes_its_datasets(tmp_path):
    write_report(StudyResults(make_results(("e",), 1).datasets), tmp_path)
    assert "No policy was trained" in (tmp_path / "index.html").read_text(encoding="utf-8")
    assert "performance" in pl.read_csv(tmp_path / "scores.csv").columns
    assert json.loads((tmp_path / "metrics.json").read_text())["peak_gap"] is None


def test_undefined_metrics_are_null(tmp_path):
    key = {"env": "mine", "run": 0, "dataset": "mine"}
    policy = key | {"algorithm": "bc", "estimated_value": 3.0}
    write_report(StudyResults(pl.DataFrame([key]), pl.DataFrame([policy])), tmp_path)
    metrics = json.loads((tmp_path / "metrics.json").read_text())
    assert metrics["performance"] == metrics["correlation_tq"] == {"bc": None}


@pytest.mark.parametrize("text", ["=1+1", "+1", "-1", "@SUM(A1)", " =1", "\t1", "\r1"])
def test_text_never_becomes_a_formula_and_numbers_stay_numbers(tmp_path, text):
    write_csv(pl.DataFrame({text: [text, "a=b"], "x": [-1.5, None]}), tmp_path / "table.csv")
    with (tmp_path / "table.csv").open(newline="") as file:
        assert [*csv.reader(file)] == [[f"'{text}", "x"], [f"'{text}", "-1.5"], ["a=b", ""]]
