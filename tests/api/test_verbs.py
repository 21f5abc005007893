"""The Python verbs: what they take, their guards, and how they look in a notebook."""

import json
import re
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import polars as pl
import pytest

import offlens
from logs import CUT, assert_same, clean, table
from measured import cloud, offlens_command  # noqa: F401
from offlens import InputError
from offlens._util.keywords import naming_flags, spelled

ROOT = Path(__file__).parents[2]


@pytest.fixture(autouse=True)
def log(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    table().write_parquet("log.parquet")


def test_a_path_a_table_and_a_dataset_give_the_same():
    renamed = table().rename({"reward": "gain"})
    sources = ["log.parquet", Path("log.parquet"), table(), clean()]
    measures = [*offlens.measure(sources), offlens.measure(renamed, columns={"reward": "gain"})]
    advice = [*map(offlens.advise, sources), offlens.advise(renamed, columns={"reward": "gain"})]
    assert measures[0].mean_return == 11
    for results in (measures, advice):
        assert all(replace(found, name=results[0].name) == results[0] for found in results)


def test_a_dict_names_its_datasets_and_a_table_can_be_the_reference():
    found = offlens.measure({"all": "log.parquet", "first": table().head(4)}, table(), bins=100)
    assert [(own.name, own.saco) for own in found] == [("all", 1), ("first", 1 / 3)]


def test_a_check_is_false_when_a_measure_moved():
    assert offlens.check(table(), "base.json", update=True, min_return=np.int64(0), max_return=20)
    assert offlens.check(table(), "base.json")
    richer = table().with_columns(pl.col("reward") * 1.01)
    failed = offlens.check(richer, "base.json")
    assert not failed and "tq" in [change.measure for change in failed.failures]
    assert repr(failed).startswith("<Check failed: table mean_return moved")
    assert offlens.check(richer, "base.json", tolerance={"all": "50%"})


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: offlens.measure(table(), min_return=2, max_return=1), r"^max_return \(1\) must"),
        (lambda: offlens.measure(table(), colums={}), "'colums' is not a reading option"),
        (lambda: offlens.measure([]), "no datasets"),
        (lambda: offlens.measure(table(), report="log.parquet"), "pass force=True$"),
        (lambda: offlens.check(table(), "absent.json"), "write one with update=True$"),
        (lambda: offlens.check([table(), table()], "b.json", update=True), "pass a dict"),
        (lambda: offlens.check(table(), "b.json", reference=clean()), "must be a path"),
        (lambda: offlens.check(table(), "b.json", tolerance={"tq": -1}), "tolerance of tq"),
        (lambda: offlens.check(table(), "log.parquet", update=True), "not an offlens baseline"),
        (lambda: clean().save("log.parquet"), "pass force=True$"),
        (lambda: clean().save("log.csv"), "cannot write .csv"),
        (lambda: offlens.load("log.parquet").save("log.parquet", force=True), "being read"),
        (lambda: offlens.convert("log.parquet", "log.parquet", force=True), "being read"),
        (
            lambda: offlens.measure(offlens.load("log.parquet"), report="log.parquet", force=True),
            "being read",
        ),
        (lambda: offlens.refit_advisor("log.parquet", "log.parquet"), "different paths"),
        (lambda: offlens.new("study", "quik"), "did you mean quick"),
    ],
)
def test_a_guard_names_the_keyword_and_leaves_the_files_alone(call, message):
    before = {file: file.read_bytes() for file in Path().iterdir()}
    with pytest.raises(InputError, match=message):
        call()
    assert {file: file.read_bytes() for file in Path().iterdir()} == before


def test_a_command_names_the_flag_and_python_the_keyword_again(offlens_command):  # noqa: F811
    table().write_csv("log.csv")
    assert offlens_command("convert", "log.csv", "log.parquet")[2].endswith("pass --force\n")
    assert "pass --min-return and --max-return," in offlens_command("measure", "log.csv")[1]
    assert "pass min_return and max_return," in offlens.measure("log.csv").notes[0]


@pytest.mark.parametrize(
    ("flags", "keywords"),
    [
        ("--column step=, or --decimal , if", 'columns={"step": ""}, or decimal="," if'),
        ("--column reward takes one", 'columns["reward"] takes one'),
        ("--action-low -1e-05 and --action-high 2", "action_low=-1e-05 and action_high=2"),
        ("run dvc repro --force, or pass --force", "run dvc repro --force, or pass force=True"),
        ("a--force, '--force' and --forceful", "a--force, '--force' and --forceful"),
    ],
)
def test_flags_are_respelled_and_nothing_else(flags, keywords):
    assert spelled(flags) == keywords
    with naming_flags():
        assert spelled(flags) == flags


@pytest.mark.parametrize("name", ["own.parquet", "minari"])
def test_a_saved_dataset_loads_again(name):
    cloud(2, 100).save(name)
    clean().save(name, force=True)
    assert_same(offlens.load(name), clean())


def test_returns_are_per_episode_and_a_partial_one_is_marked():
    dataset = offlens.Dataset.from_arrays([0, 1, 2], [0, 1, 0], [1, 2, 4], terminals=[0, 1, 0])
    assert dataset.endings[-1] == CUT
    assert dataset.episode_returns(0.5).tolist() == [2, 4]
    assert dataset.whole_returns().tolist() == [3]


def test_an_advisor_from_release_0_1_gives_the_same_advice():
    stored, dataset = ROOT / "tests/fixtures/advisor-v1.json", cloud(3, 40_000)
    assert "action_variety" in json.loads(stored.read_bytes())["study"]
    advice = offlens.advise(dataset, model=stored)
    assert advice == offlens.advise(dataset) and advice.ranking[0].expected is not None
    assert "action_variety" not in advice.measures


def test_reprs_are_short():
    dataset = cloud(3, 1000)
    assert repr(dataset) == (
        "<Dataset 'dataset': 1,000 steps, 20 whole episodes; "
        "float64 observations shaped (3,); 2 discrete actions>"
    )
    for verb in (offlens.measure, offlens.advise, offlens.Reference.fit):
        assert "'dataset'" in repr(found := verb(dataset)) and len(repr(found)) < 500


def test_dir_lists_the_documented_names_and_no_others():
    page = (ROOT / "docs/python.md").read_text("utf-8")
    first_cells = " ".join(line.split("|")[1] for line in page.splitlines() if line[:1] == "|")
    documented = set(re.findall(r"`(\w+)", first_cells)) - {"dataset", "policy"}
    assert documented <= set(dir(offlens))
    assert all(getattr(offlens, name) and name in documented for name in dir(offlens))


def test_measuring_arrays_imports_no_table_library():
    code = (
        "import sys, offlens; "
        "offlens.measure(offlens.Dataset.from_arrays([0, 1], [0, 1], horizon=2)); "
        "print({'polars', 'pandas', 'pydantic', 'torch'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"
