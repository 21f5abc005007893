import json
from dataclasses import replace
from pathlib import Path

import pytest

from measured import cloud
from offlens import measure
from offlens.formats.native.parquet import write_dataset


@pytest.fixture(autouse=True)
def files(tmp_path):
    write_dataset(replace(cloud(3, 1000), name="broad"), tmp_path / "broad.parquet")
    write_dataset(replace(cloud(3, 500, 0.3), name="[red]\x1b[2J"), tmp_path / "narrow.parquet")
    (tmp_path / "log.csv").write_text("obs,action,score,done\n1,0,2,0\n2,1,3,1\n1,0,1,1\n")


def test_json_holds_what_python_gives(offlens_command):
    options = ["--min-return=0", "--max-return=50", "--discount=0.9", "--bins=7", "--json"]
    status, out, _ = offlens_command(
        "measure", "broad.parquet", "narrow.parquet", "--reference=broad.parquet", *options
    )
    broad, narrow = json.loads(out)
    expected = measure(
        cloud(3, 500, 0.3), cloud(3, 1000), min_return=0, max_return=50, discount=0.9, bins=7
    )
    assert (status, broad["name"], broad["saco"]) == (0, "broad", 1)
    assert narrow == expected.to_dict() | {"name": "[red]\x1b[2J"}


def test_the_table_keeps_names_as_text_and_says_what_to_pass(offlens_command):
    status, out, _ = offlens_command("measure", "broad.parquet", "narrow.parquet")
    assert status == 0
    assert out.split()[:5] == ["broad", r"[red]\x1b[2J", "steps", "1,000", "500"]
    for remark in "Resolution: observations in cells of", "--min-return", "cells of its own":
        assert remark in out


def test_reading_options_reach_the_reader(offlens_command):
    _, out, err = offlens_command("measure", "log.csv", "--column", "reward=score", "--json")
    [found] = json.loads(out)
    assert (found["mean_return"], found["unique_state_actions"], found["tq"]) == (3, 2, None)
    assert "reward = score" in err


def test_datasets_of_one_name_are_told_apart_by_their_paths(offlens_command):
    paths = ["a/data.parquet", "b/data.parquet"]
    for path in paths:
        write_dataset(cloud(2, 100), Path(path))
    _, out, _ = offlens_command("measure", *paths, "--json")
    assert [found["name"] for found in json.loads(out)] == paths


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["gone.parquet"], "gone.parquet: no such file"),
        (["log.csv", "--reference=broad.parquet"], "log.csv: 'log' has observations shaped (1,)"),
        (["broad.parquet", "--min-return=2", "--max-return=1"], "must be above"),
        (["broad.parquet", "--bins=0"], "bins must be"),
        (["broad.parquet", "--report=log.csv"], "log.csv already exists"),
    ],
)
def test_bad_input_is_one_line_and_status_2(offlens_command, arguments, message):
    status, out, err = offlens_command("measure", *arguments)
    assert (status, out) == (2, "")
    assert message in err.splitlines()[-1]


def test_a_report_is_written_on_request(offlens_command):
    status, out, _ = offlens_command("measure", "broad.parquet", "--report=page.html", "--json")
    assert (status, json.loads(out)[0]["name"]) == (0, "broad")
    assert "broad" in Path("page.html").read_text(encoding="utf-8")
