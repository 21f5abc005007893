"""Small datasets for the tests of measures, and a way to run their commands."""

import sys
from dataclasses import replace

import numpy as np
import pytest

from offlens.cli import main
from offlens.data.dataset import Dataset
from offlens.data.spaces import ContinuousActions, DiscreteActions


def make(observations, actions=None, rewards=None, *, stops=None, **fields):
    """Terminated episodes without final observations; one, unless `stops` says otherwise."""
    observations = np.asarray(observations)
    actions = np.zeros(len(observations), np.int64) if actions is None else np.asarray(actions)
    if actions.ndim == 1:
        space = DiscreteActions(tuple(range(actions.max() + 1)))
    else:
        space = ContinuousActions(tuple(actions.min(0).tolist()), tuple(actions.max(0).tolist()))
    stops = np.array([len(actions)] if stops is None else stops)
    dataset = Dataset(
        observations=observations,
        actions=actions,
        rewards=None if rewards is None else np.asarray(rewards, float),
        episode_stops=stops,
        endings=np.zeros(len(stops), np.uint8),
        final_observations=np.zeros((len(stops), *observations.shape[1:]), observations.dtype),
        has_final=np.zeros(len(stops), bool),
        action_space=space,
    )
    return replace(dataset, **fields)


def cloud(dimensions, rows=20_000, scale=1.0, shift=0.0, seed=0):
    random = np.random.default_rng(seed)
    observations = random.standard_normal((rows, dimensions)) * scale + shift
    actions, rewards = random.integers(2, size=rows), random.random(rows)
    return make(observations, actions, rewards, stops=np.arange(50, rows + 1, 50))


@pytest.fixture
def offlens_command(monkeypatch, capsys, tmp_path):
    """Runs the command in `tmp_path`, giving its exit status, stdout and stderr."""
    monkeypatch.chdir(tmp_path)

    def run(*arguments):
        monkeypatch.setattr(sys, "argv", ["offlens", *map(str, arguments)])
        with pytest.raises(SystemExit) as stop:
            main()
        return stop.value.code, *capsys.readouterr()

    return run
