"""The measures behind the advice, its fit and validation, and the command."""

import json
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import polars as pl
import pytest

from measured import cloud, make, offlens_command  # noqa: F401
from offlens.advice.advising import advise
from offlens.advice.advisor import SHIPPED, read_advisor
from offlens.advice.regression import fit_advisor, relative_performance, validate
from offlens.advice.table import read_table
from offlens.advice.traits import MEASURES, Traits
from offlens.formats.native.parquet import write_dataset

TABLE = Path(__file__).parents[2] / "docs" / "results" / "advice.csv"


def test_measures_of_a_log_that_can_be_stitched():
    # Both episodes pass through state 1. One earns 1 before it, and the other 2 after it.
    traits = Traits(make([[0], [1], [0], [1]], [0, 0, 1, 1], [1, 0, 0, 2], stops=[2, 4]))
    gain, spread = (1 + 0.99 * 2) / 2, (0.99 * 2 - 1) / 2
    assert traits.stitching_gain == pytest.approx(gain / (gain + spread))
    assert (traits.unseen_mass, traits.untried_actions, traits.relative_action_variety) == (1, 0, 1)
    assert traits.headroom == 0.5


def test_measures_of_a_log_that_never_varies():
    states, rewards = [[0], [1]] * 4 + [[2]], [0, 0] * 3 + [0, 10, 0]
    traits = Traits(make(states, [0, 1] * 4 + [0], rewards, stops=[2, 4, 6, 8, 9]))
    assert (traits.stitching_gain, traits.relative_action_variety, traits.untried_actions) == (
        0,
        0,
        1,
    )
    assert (traits.unseen_mass, traits.headroom) == pytest.approx((1 / 9, 0.8))


def test_relative_action_variety_sees_through_continuous_states():
    uniform = cloud(3, rows=5000)
    fixed = replace(uniform, actions=(uniform.observations.sum(1) > 0).astype(np.int64))
    assert (
        Traits(uniform).relative_action_variety > 0.9
        and Traits(fixed).relative_action_variety < 0.1
    )


def made_up_table(signal=1.0, envs=4):
    """`bold` wins where actions vary and `timid` where they do not."""
    rng, count = np.random.default_rng(0), envs * 20
    columns = {name: rng.random(count) for name in ("tq", "saco", *MEASURES)}
    lead = signal * (columns["relative_action_variety"] - 0.5)
    level = np.repeat(rng.normal(size=envs), 20)
    return pl.DataFrame(
        {
            "env": np.repeat([f"env{number}" for number in range(envs)], 20),
            "run": np.arange(count) // 4,
            "dataset": np.tile(list("abcd"), count // 4),
            **{"steps": 1000, "actions": 2, "continuous_axes": 0} | columns,
            "bold": level + lead + 0.02 * rng.normal(size=count),
            "timid": level - lead + 0.1,
        }
    )


def coin_log(varied, steps=1000):
    rng = np.random.default_rng(0)
    states = rng.integers(5, size=(steps, 1))
    actions = rng.integers(2, size=steps) if varied else states[:, 0] % 2
    return make(states, actions, rng.random(steps), stops=np.arange(10, steps + 1, 10))


def test_the_fit_keeps_only_the_measure_that_matters():
    advisor = fit_advisor(made_up_table())
    regrets = advisor.algorithm.regrets
    assert advisor.algorithm.measures == ("relative_action_variety",)
    assert (
        regrets["advisor"] < 0.01 < 0.15 < min(regrets["tq_and_saco"], regrets["best_on_average"])
    )
    varied, fixed = (advise(coin_log(kind), advisor) for kind in (True, False))
    assert [varied.ranking[0].algorithm, fixed.ranking[0].algorithm] == ["bold", "timid"]
    best = varied.ranking[0]
    assert best.low < best.expected < best.high and best.expected == pytest.approx(0.4, abs=0.05)
    assert varied.reason.startswith("bold leads because the log tries many actions")


def test_with_nothing_to_find_the_baseline_is_shipped_and_says_so():
    advice = advise(coin_log(True), fit_advisor(made_up_table(signal=0)))
    assert advice.ranking[0].algorithm == "timid" and "same for every dataset" in advice.reason


def test_an_environments_scores_never_reach_its_own_predictions():
    table = made_up_table(signal=0)
    own = pl.col("env") == "env0"
    # Enough to change both the choice of measures and their slopes, if it leaked.
    changed = table.with_columns(bold=pl.col("bold") + own * 50 * pl.col("headroom"))
    before, after = (validate(relative_performance(each)) for each in (table, changed))
    for name in ("advisor", "best_on_average", "tq_and_saco"):
        np.testing.assert_array_equal(before[name][:20], after[name][:20])
        assert not np.allclose(before[name][20:], after[name][20:])


@pytest.mark.parametrize(("column", "verdict"), [("tq", "better"), ("saco", "more varied")])
def test_it_names_the_kind_of_data_that_raised_scores(column, verdict):
    table = made_up_table(signal=0).with_columns(pl.col("bold", "timid") + pl.col(column))
    assert advise(coin_log(True), fit_advisor(table)).helps_most == verdict


@pytest.mark.parametrize(
    ("dataset", "cause"),
    [
        (coin_log(True, steps=100), "number of steps is 100"),
        (replace(coin_log(True), rewards=None), "no rewards"),
        (make(np.zeros((9, 1)), np.linspace(0, 1, 9)[:, None], np.ones(9)), "continuous"),
        (cloud(12, rows=1000), "continuous axes is 12"),
    ],
)
def test_no_numbers_outside_what_was_validated(dataset, cause):
    advice = advise(dataset, fit_advisor(made_up_table()))
    assert cause in advice.outside[0] and advice.helps_most is None
    assert all(ranked.expected is None for ranked in advice.ranking)


def test_the_shipped_model_is_the_fit_to_the_published_table():
    assert read_advisor(SHIPPED) == fit_advisor(read_table(TABLE))


def test_refitting_from_a_study(offlens_command, tmp_path):  # noqa: F811
    rows = []
    for env in "xyz":
        for name, varied in {"random": True, "expert": False}.items():
            write_dataset(coin_log(varied), tmp_path / f"study/data/{env}/run0/{name}.parquet")
            common = {"env": env, "run": 0, "dataset": name, "tq": 1.0 - varied, "saco": 1.0}
            rows.append(common | {"algorithm": "bc", "performance": 1.0 - varied})
            rows.append(common | {"algorithm": "mine", "performance": 0.8 if varied else None})
    (tmp_path / "study/report").mkdir()
    pl.DataFrame(rows).write_csv("study/report/performance.csv")
    status, out, _ = offlens_command("advise", "study", "--refit", "m.json", "--table", "t.csv")
    assert status == 0 and "the fitted rule 0.000" in " ".join(out.split())
    assert offlens_command("advise", "t.csv", "--refit", "again.json")[0] == 0
    assert Path("m.json").read_bytes() == Path("again.json").read_bytes()
    data = "study/data/x/run0/random.parquet"
    advice = json.loads(offlens_command("advise", data, "--model", "m.json", "--json")[1])
    assert (advice["ranking"][0]["algorithm"], advice["most_like"]) == ("mine", "random")

    pl.read_csv("t.csv").head(4).write_csv("two.csv")
    pl.read_csv("t.csv").with_columns(bc=float("nan")).write_csv("nan.csv")
    for arguments, cause in [
        (["study", "--refit", "m.json"], "already exists"),
        (["t.csv", "--refit", "t.csv", "--force"], "different paths"),
        (["two.csv", "--refit", "n.json"], "has 2 in 2"),
        (["nan.csv", "--refit", "n.json"], "empty or infinite"),
        (["study/data", "--refit", "n.json"], "not a finished study"),
        ([data, "--refit", "n.json"], "not a finished study"),
        ([data, "--model", "t.csv"], "not a model"),
    ]:
        status, _, error = offlens_command("advise", *arguments)
        assert status == 2 and cause in error and error.count("\n") == 1


def test_the_base_install_is_enough(tmp_path):
    write_dataset(cloud(3, rows=40_000), tmp_path / "log.parquet")
    absent = "import sys; sys.modules.update(torch=None, scipy=None, gymnasium=None)"
    code = f"{absent}; from offlens.cli import main; main()"
    command = [sys.executable, "-c", code, "advise", tmp_path / "log.parquet"]
    assert "leads because" in subprocess.run(command, capture_output=True, text=True).stdout
