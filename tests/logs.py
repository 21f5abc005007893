"""A small log with a known reading, for the tests of the readers."""

import numpy as np
import polars as pl

from offlens import Dataset
from offlens.data.dataset import Ending

TERMINATED, TRUNCATED, CUT = Ending


def arrays():
    """Episodes of 4, 3 and 5 steps; the second meets a time limit."""
    rows = np.arange(12)
    return {
        "observations": np.stack([rows / 4 - 1, 1500.5 - rows], axis=1),
        "actions": rows % 3,
        "rewards": rows / 2,
        "terminals": np.isin(rows, [3, 11]),
        "timeouts": rows == 6,
    }


def clean():
    return Dataset.from_arrays(**arrays())


def table():
    log = arrays()
    return pl.DataFrame(
        {
            "episode": [0] * 4 + [1] * 3 + [2] * 5,
            "step": [*range(4), *range(3), *range(5)],
            "obs_0": log["observations"][:, 0],
            "obs_1": log["observations"][:, 1],
            "action": log["actions"],
            "reward": log["rewards"],
            "terminated": log["terminals"],
            "truncated": log["timeouts"],
        }
    )


def episodes(dataset):
    return list(zip(dataset.episode_lengths.tolist(), dataset.endings.tolist(), strict=True))


FIELDS = [
    "observations",
    "actions",
    "rewards",
    "episode_stops",
    "endings",
    "final_observations",
    "has_final",
]


def assert_same(found, expected):
    for field in FIELDS:
        np.testing.assert_array_equal(getattr(found, field), getattr(expected, field), field)
    assert found.action_space == expected.action_space


def assert_identical(found, expected):
    assert_same(found, expected)
    for field in FIELDS:
        ours, theirs = getattr(found, field), getattr(expected, field)
        if theirs is not None:
            assert (ours.dtype, ours.tobytes()) == (theirs.dtype, theirs.tobytes()), field
