"""fixtures/baseline-v1 was written by offlens 0.1 and must never be written again. Its command:

offlens check replay.csv unrewarded.csv single.csv --baseline baseline.json --update
    --reference replay.csv --min-return 0 --max-return 8
    --tolerance saco=5% --tolerance entropy=0.01
"""

import json
import shutil
from pathlib import Path

import polars as pl
import pytest
from pytest import approx

from offlens.measures.baseline import read_baseline

FIXTURE = Path(__file__).parents[1] / "fixtures" / "baseline-v1"
BASELINE = Path("baseline.json")
# Today's intervals, in place of the Student's t intervals that the file holds.
INTERVALS = {
    "replay.csv": (0.417106, 0.564996),
    "unrewarded.csv": (0, 1),
    "single.csv": (None,) * 2,
}


@pytest.fixture
def check(offlens_command, tmp_path):
    shutil.copytree(FIXTURE, tmp_path, dirs_exist_ok=True)
    return lambda *flags: offlens_command("check", *INTERVALS, "--baseline", BASELINE, *flags)


def moved(out):
    return {tuple(line.split()[:2]) for line in out.splitlines() if " moved " in line}


def test_format_1_opens_whole():
    stored = json.loads((FIXTURE / BASELINE).read_text())
    opened = read_baseline(FIXTURE / BASELINE).model_dump(mode="json")
    assert stored.pop("offlens_baseline") == 1
    assert opened.pop("offlens_baseline") == 2
    for name, interval in INTERVALS.items():
        values = opened["datasets"][name]
        assert (values.pop("tq_low"), values.pop("tq_high")) == approx(interval, abs=1e-6)
        del stored["datasets"][name]["tq_low"], stored["datasets"][name]["tq_high"]
    assert opened == stored


def test_format_1_passes_on_unchanged_data_and_is_left_as_it_is(check):
    assert check()[:2] == (0, "Passed: 3 datasets within the baseline's tolerances.\n")
    assert BASELINE.read_bytes() == (FIXTURE / BASELINE).read_bytes()


def test_format_1_fails_when_returns_move(check):
    pl.read_csv("replay.csv").with_columns(pl.col("reward") * 1.01).write_csv("replay.csv")
    status, out, _ = check()
    assert status == 1
    assert {("replay.csv", name) for name in ("tq", "tq_low", "tq_high")} <= moved(out)


def test_format_1_counts_in_its_stored_cells(check):
    # Cells fitted afresh would shrink with the data, and nothing would move.
    for name in INTERVALS:
        pl.read_csv(name).with_columns(pl.col("obs_0", "obs_1") / 2).write_csv(name)
    status, out, _ = check()
    assert status == 1
    assert ("replay.csv", "unique_states") in moved(out)


def test_updating_format_1_writes_what_it_was_read_as(check):
    assert check("--update")[0] == 0
    written, opened = json.loads(BASELINE.read_text()), read_baseline(FIXTURE / BASELINE)
    assert (written["offlens_baseline"], written["tolerances"]) == (2, opened.tolerances)
    for name, values in opened.datasets.items():
        assert written["datasets"][name] == approx(values)


def test_format_2_is_taken_as_written(check):
    BASELINE.write_text(json.dumps(json.loads(BASELINE.read_text()) | {"offlens_baseline": 2}))
    status, out, _ = check()
    assert status == 1
    assert {measure for _, measure in moved(out)} == {"tq_low", "tq_high"}


@pytest.mark.parametrize("flags", [[], ["--update"]])
def test_a_newer_format_is_refused_by_name(check, flags):
    content = '{"datasets": [], "offlens_baseline": 3}'
    BASELINE.write_text(content)
    status, _, err = check(*flags)
    assert (status, BASELINE.read_text()) == (2, content)
    assert "format 3" in err
    assert "upgrade offlens" in err
