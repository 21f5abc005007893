import sys

import minari
import polars as pl
import pytest

from logs import assert_identical, assert_same, clean, table
from offlens import load
from offlens.cli import main


@pytest.fixture
def convert(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    table().write_csv("log.csv")

    def run(*arguments):
        monkeypatch.setattr(sys, "argv", ["offlens", "convert", *arguments])
        with pytest.raises(SystemExit) as stopped:
            main()
        return stopped.value.code, capsys.readouterr().err

    return run


def test_there_and_back(convert, tmp_path):
    status, said = convert("log.csv", "log.parquet")
    assert status == 0
    assert said.startswith("log.csv: 12 steps, 3 whole episodes; CSV; observation = obs_0, obs_1;")
    assert said.count("\n") == 1
    assert convert("log.parquet", "log")[0] == 0
    assert minari.MinariDataset(tmp_path / "log" / "data").spec.total_steps == 12
    assert convert("log", "again.parquet")[0] == 0
    assert_identical(load("again.parquet"), load("log.csv"))
    assert (tmp_path / "again.parquet").read_bytes() == (tmp_path / "log.parquet").read_bytes()


def test_reading_options(convert):
    table().rename({"obs_0": "x", "obs_1": "y"}).with_columns(
        pl.lit(0).alias("\x1b[31m")
    ).write_csv("odd.csv")
    status, said = convert("odd.csv", "a.parquet", "--column", "observation=x,y")
    assert status == 0
    assert said.strip().isprintable()
    assert_same(load("a.parquet"), clean())
    convert("a.parquet", "b.parquet", "--action-count", "5")
    assert load("b.parquet").action_space.size == 5
    convert("a.parquet", "c.parquet", "--action-low", "-1", "--action-high", "4")
    assert load("c.parquet").action_space.low == (-1,)
    assert "ROLE=NAME" in convert("odd.csv", "d.parquet", "--column", "x")[1]


@pytest.mark.parametrize("out", ["out.parquet", "out"])
def test_replacing_takes_force(convert, out):
    convert("log.csv", out)
    status, said = convert("log.csv", out, "--action-count", "5")
    assert (status, "--force" in said, load(out).action_space.size) == (2, True, 3)
    assert convert("log.csv", out, "--action-count", "5", "--force")[0] == 0
    assert load(out).action_space.size == 5


@pytest.mark.parametrize("out", [".", "papers", "raw.parquet", "log.csv", "new.npz"])
def test_force_spares_other_files(convert, tmp_path, out):
    (tmp_path / "papers").mkdir()
    (tmp_path / "papers" / "thesis.tex").write_text("mine")
    table().write_parquet("raw.parquet")

    def contents():
        return {path: path.read_bytes() for path in tmp_path.rglob("*") if path.is_file()}

    before = contents()
    assert convert("raw.parquet", out, "--force")[0] == 2
    assert contents() == before
