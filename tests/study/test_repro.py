"""A tiny study through the real DVC."""

import json

import numpy as np
import polars as pl
import pytest

from offlens.data.spaces import DiscreteActions
from offlens.envs.making import EnvSpec
from offlens.envs.rollouts import record, uniform_behaviour
from offlens.study.stages import measure
from study_kit import TINY, dvc, new_study, run, stages_run, write_params
from training_kit import noise_dataset

STUDY = {
    "environments": {"cartpole": {"steps": 4000}},
    "datasets": {"logs": {"path": "logs.csv", "env": "cartpole"}},
    "online": TINY["online"]
    | {
        "learning_rate": 0.003,
        "batch_size": 64,
        "hidden": [32, 32],
        "target_period": 20,
        "evaluations": 5,
    },
    "schemes": {"check_episodes": 20},
}


def write_logs(path):
    space = DiscreteActions((0, 1))
    played = record(EnvSpec(id="CartPole-v1"), uniform_behaviour(space), 0, 300)
    lengths = played.lengths[:-1]  # The last episode is cut.
    steps = played.first(lengths.sum()).steps
    columns = {f"obs_{at}": column for at, column in enumerate(steps["observations"].T)}
    episodes = np.repeat(np.arange(len(lengths)), lengths)
    table = pl.DataFrame({"episode": episodes, "action": steps["actions"], **columns})
    table.with_columns(reward=1).write_csv(path)
    return lengths.mean()


def test_a_study_runs_once_and_then_only_what_is_new(tmp_path):
    study = new_study(tmp_path, **STUDY)
    logged_return = write_logs(study / "logs.csv")
    dvc(study, "repro")

    datasets = {
        row["dataset"]: row for row in pl.read_csv(study / "report/datasets.csv").to_dicts()
    }
    assert set(datasets) == {"random", "expert", "mixed", "noisy", "replay", "logs"}
    assert (datasets["random"]["tq"], datasets["replay"]["saco"]) == (0, 1)
    assert datasets["logs"]["mean_return"] == pytest.approx(logged_return, rel=1e-4)
    assert datasets["logs"]["saco"] > 0
    scores = pl.read_csv(study / "report/scores.csv")
    assert set(scores["dataset"]) == set(datasets)
    low, high = datasets["logs"]["min_return"], datasets["logs"]["max_return"]
    expected = (scores["return_best"] - low) / (high - low)
    assert scores["performance"].to_list() == pytest.approx(expected.to_list(), abs=1e-4)
    assert "correlation_tq.bc" in dvc(study, "metrics", "show")
    assert len(json.loads(dvc(study, "plots", "show", "--json"))["data"]) == 3

    assert stages_run(dvc(study, "repro")) == set()

    write_params(study, **STUDY, algorithms={"bc": {}, "sac": {}})
    output = dvc(study, "repro", "evaluate@cartpole")
    assert stages_run(output) == {"train@cartpole-sac", "evaluate@cartpole"}
    assert "skipped, since sac does not take discrete actions" in output
    assert "scoring bc" not in output


def test_an_experiment_with_a_wrong_parameter_stops_before_any_work(tmp_path):
    study = new_study(tmp_path)
    run(study, "git", "add", ".")
    run(study, "git", "commit", "--message", "Start")
    output = dvc(study, "exp", "run", "-S", "train.updates=-5", status=255)
    assert "params.yaml: train.updates: input should be greater than 0, not -5" in output
    assert stages_run(output) == set()


def test_an_agent_that_did_not_learn_gives_no_scale_and_a_reason():
    agent = {
        "learned": False,
        "max_return": 99,
        "fresh": {"best": {"mean": 2}, "random": {"mean": 1}},
    }
    scale, reason = measure.return_range(agent, noise_dataset())
    assert scale == {}
    assert "did not beat random by three standard errors (2 against 1" in reason
