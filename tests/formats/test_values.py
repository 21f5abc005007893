import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest

from logs import arrays, assert_identical, clean
from offlens import Dataset, InputError
from offlens.data.spaces import ContinuousActions
from offlens.formats.infer.actions import axis_ranges
from offlens.formats.options import ReadOptions


def acting(actions, **options):
    return Dataset.from_arrays(np.arange(len(actions)), actions, horizon=9, **options)


@pytest.mark.parametrize(
    ("key", "change"),
    [
        ("actions", lambda values: values[:, None]),
        ("actions", lambda values: values.astype(np.float32)),
        ("actions", lambda values: values.astype(">f8")[:, None]),
        ("rewards", lambda values: values[:, None].astype(np.float32)),
        ("terminals", lambda values: values[:, None].astype(float)),
        ("observations", np.asfortranarray),
        ("observations", lambda values: values.astype(">f8")),
        ("observations", lambda values: values.tolist()),
    ],
)
def test_other_spellings_give_the_clean_dataset(key, change):
    dataset = Dataset.from_arrays(**arrays() | {key: change(arrays()[key])})
    assert_identical(dataset, clean())
    assert dataset.observations.flags.c_contiguous


@pytest.mark.parametrize(
    "actions",
    [[2, 1, 1], [-1, 0, 1], [3, 0, 2], ["up", "down", "up"], [10**12, 5], [True, False]],
)
def test_discrete_actions_map_back(actions):
    dataset = acting(actions)
    assert dataset.action_space.values == tuple(sorted(set(actions)))
    assert [dataset.action_space.values[index] for index in dataset.actions] == actions


@pytest.mark.parametrize("twin", ["Caf\xe9", "caf\xe9.", "cafe\u0301", "caf\xe9 "])
def test_two_spellings_of_an_action_need_a_word_from_the_user(twin):
    with pytest.raises(InputError, match=r"has both.*action_count=2"):
        acting(["caf\xe9", twin])
    assert acting(["caf\xe9", twin], action_count=2).action_space.size == 2


def test_a_declared_count_wins():
    dataset = acting([3, 0, 2], action_count=5)
    assert dataset.action_space.values == (0, 1, 2, 3, 4)
    assert dataset.actions.tolist() == [3, 0, 2]
    assert acting([-1, 0, 1], action_count=3).action_space.values == (-1, 0, 1)
    with pytest.raises(InputError, match="not among 0 to 1"):
        acting([3, 0, 2], action_count=2)


def test_whole_vectors_are_continuous():
    dataset = acting([[14.0, 6.0], [10.0, 8.0]])
    assert dataset.action_space == ContinuousActions((10, 6), (14, 8))
    assert dataset.actions.tolist() == [[14, 6], [10, 8]]


def test_continuous_actions_keep_their_units():
    assert acting([0, 37.5, 100]).action_space == ContinuousActions((0,), (100,))
    declared = acting([20, 30], action_low=0, action_high=100)
    assert declared.action_space == ContinuousActions((0,), (100,))
    assert declared.actions.tolist() == [[20], [30]]
    with pytest.raises(InputError, match="row 1: action 30 lies outside"):
        acting([20, 30], action_low=0, action_high=25)


def test_many_whole_floats_need_a_word_from_the_user():
    dial = np.arange(101.0)
    with pytest.raises(InputError, match="action_kind="):
        acting(dial)
    assert acting(dial, action_kind="continuous").action_space == ContinuousActions((0,), (100,))
    assert acting(dial, action_kind="discrete").action_space.size == 101


@pytest.mark.parametrize("rows", [1, 256, 700])
def test_axis_ranges_agree_with_numpy(rows):
    values = np.random.default_rng(0).normal(size=(rows, 3))
    np.testing.assert_array_equal(axis_ranges(values), [values.min(0), values.max(0)])


def test_dict_and_tuple_observations_keep_their_numbers_in_a_fixed_order():
    parts = {"z": [1, 2], "mission": ["go", "stop"], "a": (np.eye(2), [5, 6])}
    for observations in (parts, dict(reversed(parts.items()))):
        dataset = Dataset.from_arrays(observations, [0, 1], horizon=2)
        assert dataset.observations.tolist() == [[1, 0, 5, 1], [0, 1, 6, 2]]
    assert dataset.origin["observation_columns"][-1] == "observations/z"
    rows = Dataset.from_arrays([{"b": 1, "a": 2}, {"b": 3, "a": 4}], [0, 1], horizon=2)
    assert rows.observations.tolist() == [[2, 1], [4, 3]]


@pytest.mark.parametrize("bad", [np.nan, np.inf, -np.inf, 1e39])
@pytest.mark.parametrize(
    ("key", "index", "message"),
    [
        ("observations", (7, 1), r"row 7, column 'observations'\[1\]"),
        ("rewards", 5, "row 5, column 'rewards'"),
        ("actions", 2, "row 2, column 'actions'"),
    ],
)
def test_unusable_numbers_are_named(bad, key, index, message):
    values = arrays()[key].astype(float)
    values[index] = bad
    with pytest.raises(InputError, match=message):
        Dataset.from_arrays(**arrays() | {key: values})


def test_rewards_are_optional():
    assert Dataset.from_arrays(**arrays() | {"rewards": None}).rewards is None


@pytest.mark.parametrize(
    "change",
    [
        {"episode_stops": np.array([4, 4, 12])},
        {"episode_stops": np.array([4, 7, 11])},
        {"endings": np.array([0, 3, 0], np.uint8)},
        {"actions": np.full(12, 3)},
        {"rewards": np.zeros(11)},
        {"final_observations": np.full((3, 2), np.nan)},
    ],
)
def test_an_inconsistent_record_cannot_be_made(change):
    with pytest.raises(InputError, match=next(iter(change))):
        replace(clean(), **change)


def test_options_survive_json():
    options = ReadOptions({"observation": ("x", "y"), "step": ""}, action_low=0, action_high=[1, 2])
    assert ReadOptions.from_json(options.to_json()) == options


@pytest.mark.parametrize(
    "record",
    [
        {"horizon": 0},
        {"horizon": 2.5},
        {"horizont": 5},
        {"columns": {"price": "x"}},
        {"action_low": 0},
        {"action_low": "low", "action_high": 1},
        {"action_kind": "continuous", "action_count": 2},
    ],
)
def test_bad_options_are_refused(record):
    with pytest.raises(InputError):
        ReadOptions.from_json(record)


def test_loading_imports_no_reader_ahead_of_need():
    heavy = "{'polars', 'h5py', 'pydantic', 'torch', 'minari', 'gymnasium'}"
    code = f"import sys, offlens.cli.reading; print({heavy} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"
