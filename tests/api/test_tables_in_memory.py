"""A table in memory reads as the same table in a file does."""

import sys
from datetime import UTC, datetime, timedelta

import numpy as np
import polars as pl
import pytest

import offlens
from logs import arrays, assert_same, clean, table
from offlens import InputError


@pytest.fixture
def pandas_table():
    return pytest.importorskip("pandas").DataFrame(table().to_dict(as_series=False))


@pytest.mark.parametrize("frame", [table(), table().lazy(), table().reverse()])
def test_a_polars_table(frame):
    assert_same(offlens.load(frame), clean())


def test_a_pandas_table_with_its_index_and_own_types(pandas_table, monkeypatch):
    start = datetime(2020, 1, 1, tzinfo=UTC)
    frame = pandas_table.assign(
        step=[start + timedelta(days=day) for day in pandas_table["step"]],
        episode=pandas_table["episode"].map("id {}".format).astype("category"),
        action=pandas_table["action"].astype("Int64"),
        remark=[1, "mixed", None] * 4,
        obs=list(arrays()["observations"]),
    )
    frame = frame.drop(columns=["obs_0", "obs_1"]).set_index(["episode", "step"]).iloc[::-1]
    monkeypatch.setitem(sys.modules, "pyarrow", None)
    assert_same(offlens.load(frame), clean())


def test_a_gap_in_a_pandas_table_names_its_row(pandas_table):
    pandas_table.loc[5, "reward"] = np.nan
    with pytest.raises(InputError, match="row 5, column 'reward': the value is missing"):
        offlens.load(pandas_table)


def test_following_an_errors_hint_gives_the_right_answer():
    frame = table().rename({"action": "move"})
    with pytest.raises(InputError, match=r'name it with columns={"action": "NAME"}$'):
        offlens.load(frame)
    assert_same(offlens.load(frame, columns={"action": "move"}), clean())


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (np.zeros((3, 2)), "not ndarray; Dataset.from_arrays"),
        (table().clear(), "no rows"),
        (table().lazy().select(pl.col("absent")), "cannot be read"),
    ],
)
def test_what_is_no_table_is_refused(data, message):
    with pytest.raises(InputError, match=message):
        offlens.load(data)
