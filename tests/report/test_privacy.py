"""No row of a log can be read back from a report."""

import json
import re
from dataclasses import replace

import numpy as np
import polars as pl
import pytest

from offlens import Dataset
from offlens.measures import measure
from offlens.report import page
from offlens.report.datasets import write_dataset_report
from offlens.report.results import StudyResults
from offlens.report.study import write_report
from offlens.report.views import state_views
from synthetic_results import make_dataset


@pytest.fixture
def report_on(tmp_path, monkeypatch):
    """The page's text, without the drawing library and its thousands of numbers."""
    monkeypatch.setattr(page.vl_convert, "javascript_bundle", str)

    def write(dataset):
        found = measure(dataset, dataset, min_return=0, max_return=1)
        write_dataset_report([dataset], [found], tmp_path / "page.html")
        return (tmp_path / "page.html").read_text(encoding="utf-8")

    return write


def numbers(text):
    return np.array([float(n.replace(",", "")) for n in re.findall(r"\d+(?:,\d{3})*\.\d+", text)])


def one_step_log(rows, columns, **changes):
    rng = np.random.default_rng(0)
    log = {
        "observations": rng.uniform(2000, 9000, (rows, columns)),
        "actions": rng.uniform(20_000, 90_000, (rows, 1)),
        "rewards": rng.uniform(200_000, 900_000, rows),
        "terminals": np.ones(rows, bool),
    }
    return Dataset.from_arrays(**log | changes)


@pytest.mark.parametrize("rows", [1, 2, 9, 11, 201])
@pytest.mark.parametrize("columns", [1, 2, 5])
def test_no_number_on_the_page_is_a_rows_value(report_on, rows, columns):
    log = one_step_log(rows, columns)
    text = report_on(log)
    values = np.concatenate([log.observations.ravel(), log.actions.ravel(), log.rewards])
    assert not np.isclose(numbers(text)[:, None], values, rtol=2e-6).any()
    assert ("left off this page" in text) == (rows < 10)


@pytest.mark.parametrize("shape", [(1,), (2,), (5,), (3, 3)])
@pytest.mark.parametrize("continuous", [False, True])
def test_a_small_change_to_a_row_leaves_the_view_as_it_was(shape, continuous):
    dataset = make_dataset(shape, continuous=continuous)
    moved = dataset.observations.copy()
    moved[7] += 0.002
    assert state_views([replace(dataset, observations=moved)]) == state_views([dataset])


@pytest.mark.parametrize("part", ["observations", "actions", "rewards"])
def test_the_figures_do_not_tell_how_far_out_a_few_rows_lie(report_on, part):
    def figures(far):
        log = one_step_log(500, 2)
        values = getattr(log, part).copy()
        values[:9] = far
        text = report_on(replace(log, **{part: values}))
        found = re.findall(r'<figure[^>]* id="(?:returns|states_1)".*?</figure>', text, re.DOTALL)
        assert [figure.count('"share"') > 5 for figure in found] == [True, True]
        return found

    assert figures(3e6) == figures(7e8)


def test_a_rare_action_is_not_named(report_on):
    actions = np.array(["Ada Lovelace"] * 9 + ["wait"] * 291)
    text = report_on(one_step_log(300, 2, actions=actions))
    assert '"wait"' in text
    assert "Lovelace" not in text


def test_a_value_that_every_row_shares_is_only_given_roughly():
    same = {"observations": np.full((50, 2), 4871.25), "actions": np.full((50, 1), 0.731)}
    (view,) = state_views([one_step_log(50, 2, **same)])
    assert (view["x"], view["x_width"], view["action"]) == ([4500], 500, [0.75])


def test_a_studys_page_holds_no_single_return(tmp_path):
    log = one_step_log(201, 2)
    row = measure(log).to_dict() | {"env": "mine", "run": 0, "dataset": "mine"}
    scalars = {key: value for key, value in row.items() if not isinstance(value, dict | list)}
    profile = row | {"view": json.loads(json.dumps(state_views([log])[0]))}
    write_report(StudyResults(pl.DataFrame([scalars]), profiles=[profile]), tmp_path)
    assert (tmp_path / "figures" / "states_mine.svg").exists()
    page = (tmp_path / "index.html").read_text()
    assert not [reward for reward in log.rewards.tolist() if repr(reward) in page]
