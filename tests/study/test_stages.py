"""The stages' work functions on a tiny study, without DVC."""

import numpy as np
import pytest

from offlens._util import layout
from offlens._util.files import read_json, write_json
from offlens.formats.native.parquet import read_dataset
from offlens.study.stages import collect, evaluate, measure, prepare, report, train
from study_kit import TINY, write_params


def plan(*names):
    return read_json(layout.PLANS / layout.plan_path(*names))


def train_and_evaluate():
    """The rows of the scores file."""
    train.run(plan("train", "cartpole", "bc"))
    evaluate.run(plan("evaluate", "cartpole"))
    [model] = read_json(layout.SCORES / "cartpole.json")["models"]
    return model["scores"]


@pytest.fixture
def study(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_params(tmp_path, runs=2)
    prepare.run()
    collect.run(plan("collect", "cartpole"))
    return tmp_path


@pytest.mark.usefixtures("study")
@pytest.mark.parametrize("scheme", ["random", "replay"])
def test_runs_are_independent(scheme):
    first, second = (
        read_dataset(layout.dataset_path(layout.DATA / "cartpole", run, scheme)) for run in (0, 1)
    )
    assert not np.array_equal(first.observations[0], second.observations[0])


def test_a_retrained_model_is_scored_again(study):
    assert {row["best_update"] for row in train_and_evaluate()} <= {10, 20}
    before = plan("evaluate", "cartpole")
    write_params(study, runs=2, train=TINY["train"] | {"updates": 6})
    prepare.run()
    assert plan("evaluate", "cartpole") == before  # So only the model's files tell.
    assert {row["best_update"] for row in train_and_evaluate()} <= {3, 6}


@pytest.mark.usefixtures("study")
def test_each_return_becomes_its_own_performance_on_the_scale_of_its_run():
    measure.run(plan("measure", "cartpole"))
    train_and_evaluate()
    paths = [home / "cartpole.json" for home in (layout.MEASURES, layout.SCORES)]
    measured, scored = map(read_json, paths)
    for row in measured["datasets"]:
        row |= {"min_return": 10, "max_return": (20, 110)[row["run"]]}
    for row in scored["models"][0]["scores"]:
        row |= {"return_best": 20, "return_last": 15, "return_peak": 30}
    for path, content in zip(paths, (measured, scored), strict=True):
        write_json(path, content)
    scores = report.gather(plan("report")).scores
    rows = scores["run", "performance", "performance_last", "performance_peak"].rows()
    assert set(rows) == {(0, 1, 0.5, 2), (1, 0.1, 0.05, 0.2)}
