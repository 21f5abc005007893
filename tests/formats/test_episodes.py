import numpy as np
import pytest

from logs import CUT, TERMINATED, TRUNCATED, arrays, assert_same, clean, episodes
from offlens import Dataset, InputError


def build(rows=None, **marks):
    rows = rows or len(next(iter(marks.values())))
    return Dataset.from_arrays(np.arange(rows), np.zeros(rows, int), np.ones(rows), **marks)


def test_the_clean_log():
    dataset = clean()
    assert episodes(dataset) == [(4, TERMINATED), (3, TRUNCATED), (5, TERMINATED)]
    np.testing.assert_array_equal(dataset.observations, arrays()["observations"])
    assert dataset.rewards.tolist() == arrays()["rewards"].tolist()
    assert dataset.actions.tolist() == [0, 1, 2] * 4


CASES = {
    "time limit": ({"timeouts": [0, 0, 1]}, [(3, TRUNCATED)]),
    "one-step episode": ({"terminals": [0, 1, 1]}, [(2, TERMINATED), (1, TERMINATED)]),
    "both flags": ({"terminals": [0, 1], "timeouts": [0, 1]}, [(2, TERMINATED)]),
    "trailing rows": ({"terminals": [0, 0, 1, 0, 0]}, [(3, TERMINATED), (2, CUT)]),
    "start markers": ({"episode_starts": [1, 0, 0, 1, 0]}, [(3, TRUNCATED), (2, TRUNCATED)]),
    "rows before the first start": ({"episode_starts": [0, 1, 0]}, [(1, CUT), (2, TRUNCATED)]),
    "ids alone": ({"episode_ids": ["b", "b", "a"]}, [(2, TRUNCATED), (1, TRUNCATED)]),
    "ids shorter than the horizon": (
        {"episode_ids": [0, 1, 1, 2], "horizon": 2},
        [(1, TRUNCATED), (2, TRUNCATED), (1, TRUNCATED)],
    ),
    "ids, last unfinished": (
        {"episode_ids": [0, 0, 1, 1, 2], "terminals": [0, 0, 0, 1, 0]},
        [(2, TRUNCATED), (2, TERMINATED), (1, CUT)],
    ),
    "ids, last at the time limit": (
        {"episode_ids": [0, 0, 1, 2, 2], "terminals": [0, 0, 1, 0, 0]},
        [(2, TRUNCATED), (1, TERMINATED), (2, TRUNCATED)],
    ),
    "horizon": ({"rows": 5, "horizon": 2}, [(2, TRUNCATED), (2, TRUNCATED), (1, CUT)]),
    "horizon counts from each start": (
        {"terminals": [1, 0, 0, 0, 1], "horizon": 3},
        [(1, TERMINATED), (3, TRUNCATED), (1, TERMINATED)],
    ),
    "done covers time limits": (
        {"episode_ends": [1, 0, 1], "timeouts": [0, 0, 1]},
        [(1, TERMINATED), (2, TRUNCATED)],
    ),
    "steps restart without a flag": (
        {"terminals": [0, 0, 0, 1], "step_numbers": [0, 1, 0, 1]},
        [(2, TRUNCATED), (2, TERMINATED)],
    ),
    "the log begins inside an episode": (
        {"terminals": [1, 0, 1, 1], "step_numbers": [7, 0, 1, 0]},
        [(1, CUT), (2, TERMINATED), (1, TERMINATED)],
    ),
    "one clock for all environments": (
        {"episode_ids": [0, 1, 2, 1], "step_numbers": [0, 0, 1, 1]},
        [(1, TRUNCATED), (2, TRUNCATED), (1, TRUNCATED)],
    ),
    "next observations jump": (
        {"terminals": [0, 0, 0, 0, 1], "next_observations": [1, 9, 3, 4, 9]},
        [(2, TRUNCATED), (3, TERMINATED)],
    ),
    "ids used again": (
        {"episode_ids": [0, 0, 1, 0, 1], "step_numbers": [0, 1, 0, 0, 0]},
        [(2, TRUNCATED), (1, TRUNCATED), (1, TRUNCATED), (1, TRUNCATED)],
    ),
    "interleaved, some unfinished": (
        {"episode_ids": [0, 1, 2, 0, 1, 1], "terminals": [0, 0, 0, 0, 0, 1]},
        [(2, CUT), (3, TERMINATED), (1, CUT)],
    ),
    "joined on request": (
        {"episode_ids": [0, 1, 0], "repeated_ids": "join"},
        [(2, TRUNCATED), (1, TRUNCATED)],
    ),
    "split on request": (
        {"episode_ids": [0, 0, 0], "terminals": [1, 0, 1], "repeated_ids": "split"},
        [(1, TERMINATED), (2, TERMINATED)],
    ),
}


@pytest.mark.parametrize(("marks", "expected"), CASES.values(), ids=CASES)
def test_boundaries(marks, expected):
    assert episodes(build(**marks)) == expected


@pytest.mark.parametrize(
    ("marks", "message"),
    [
        ({"rows": 3}, 'columns={"episode": "NAME"}.*horizon=STEPS'),
        ({"terminals": [0, 0, 0]}, "horizon=STEPS"),
        ({"episode_ids": [0, 1, 0]}, "row 0 comes back.*repeated_ids="),
        ({"episode_ids": [0, 0, 0], "terminals": [1, 0, 1]}, "row 0: a flag ends the episode"),
        ({"episode_ids": [0, 0, 0], "step_numbers": [0, 1, 1]}, "row 2 repeats"),
        ({"episode_ids": [0] * 4, "step_numbers": [0, 1, 3, 4]}, "row 2: the step before"),
        ({"episode_ids": [0, 0, 0], "horizon": 2}, "row 2: the episode runs past"),
        ({"terminals": [0, 0, 1, 1], "step_numbers": [0, 0, 1, 1]}, "row 3: .* out of order"),
        ({"terminals": [0, 0, 0, 1], "next_observations": [3, 0, 1, 2]}, "out of order"),
        ({"terminals": [0, 0.5, 1]}, "row 1, column 'terminals': 0.5 is not a flag"),
        ({"rows": 3, "terminals": [0, 1]}, "has 3 rows, but 'terminals' has 2"),
    ],
)
def test_doubt_is_an_error(marks, message):
    with pytest.raises(InputError, match=message):
        build(**marks)


@pytest.mark.parametrize("seed", range(5))
def test_shuffled_rows_are_grouped_and_ordered(seed):
    order = np.random.default_rng(seed).permutation(12)
    log = arrays() | {
        "episode_ids": np.repeat([0, 1, 2], [4, 3, 5]),
        "step_numbers": np.array([*range(4), *range(3), *range(5)]),
    }
    assert_same(Dataset.from_arrays(**{key: rows[order] for key, rows in log.items()}), clean())


def test_interleaved_rows_without_flags():
    dataset = build(episode_ids=[0, 1, 0, 1, 1], step_numbers=[0, 0, 1, 1, 2])
    assert dataset.observations.tolist() == [0, 2, 1, 3, 4]
    assert episodes(dataset) == [(2, TRUNCATED), (3, TRUNCATED)]


def test_the_next_episode_never_supplies_a_successor():
    dataset = build(timeouts=[0, 1, 0, 1])
    assert not dataset.has_final.any()
    assert not dataset.final_observations.any()


def test_next_observations_supply_the_final_ones():
    dataset = build(timeouts=[0, 1, 0, 1], next_observations=[1, 7, 3, 8])
    assert dataset.has_final.all()
    assert dataset.final_observations.tolist() == [7, 8]
