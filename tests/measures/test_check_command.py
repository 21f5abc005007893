import json
from dataclasses import replace
from pathlib import Path

import pytest

from measured import cloud
from offlens.formats.native.parquet import write_dataset

BASELINE = Path("ci/baseline.json")
DATA = cloud(3, 2000)


@pytest.fixture
def check(offlens_command):
    """Runs the command against a baseline of a.parquet, with TQ from 0 to 100."""

    def run(*arguments):
        return offlens_command("check", *arguments, "--baseline", BASELINE)

    write_dataset(DATA, Path("a.parquet"))
    assert run("a.parquet", "--update", "--min-return=0", "--max-return=100")[0] == 0
    return run


def edit(change):
    baseline = json.loads(BASELINE.read_text())
    change(baseline)
    BASELINE.write_text(json.dumps(baseline))


def verdicts(out):
    return {line.split()[1]: line.split()[2] for line in out.splitlines()[1:-2]}


def test_unchanged_data_passes_with_the_stored_options(check):
    before = BASELINE.read_bytes()
    assert check("a.parquet")[:2] == (0, "Passed: 1 dataset within the baseline's tolerances.\n")
    check("a.parquet", "--update")
    assert BASELINE.read_bytes() == before


def test_a_change_fails_unless_it_is_within_its_tolerance(check):
    write_dataset(replace(DATA, rewards=DATA.rewards * 1.02), Path("a.parquet"))
    status, out, _ = check("a.parquet")
    assert (status, verdicts(out)["tq"]) == (1, "moved")
    assert "unique_states" not in out
    assert check("a.parquet", "--tolerance=all=3%")[0] == 0
    assert check("a.parquet", "--tolerance=all=3%", "--tolerance=tq=0.004")[0] == 1
    assert check("a.parquet", "--tolerance=all=3%", "--tolerance=tq=0.006")[0] == 0


def test_updating_accepts_a_change_and_keeps_the_tolerances(check):
    check("a.parquet", "--update", "--tolerance=all=3%")
    write_dataset(replace(DATA, rewards=DATA.rewards * 2), Path("a.parquet"))
    assert [check("a.parquet", *flags)[0] for flags in ([], ["--update"], [])] == [1, 0, 0]
    assert json.loads(BASELINE.read_text())["tolerances"] == {"all": "3%"}


def test_shrunken_coverage_fails_although_refitted_cells_would_shrink_with_it(check):
    write_dataset(replace(DATA, observations=DATA.observations / 2), Path("a.parquet"))
    status, out, _ = check("a.parquet", "--tolerance=all=20%")
    assert (status, verdicts(out)["unique_state_actions"]) == (1, "moved")


def test_another_shape_fails(check):
    write_dataset(cloud(5, 2000), Path("a.parquet"))
    status, out, _ = check("a.parquet")
    assert (status, verdicts(out)["resolution"]) == (1, "moved")


def test_a_missing_or_new_dataset_fails(check):
    Path("a.parquet").rename("b.parquet")
    for arguments in ["b.parquet"], ["a.parquet", "b.parquet"]:
        status, out, _ = check(*arguments)
        assert status == 1
        assert [line.split()[:2] for line in out.splitlines()[1:3]] == [
            ["a.parquet", "missing"],
            ["b.parquet", "not"],
        ]


@pytest.mark.parametrize(
    ("change", "measure", "verdict"),
    [
        (lambda values: values.update(entropy=values["entropy"] + 1e-6), "entropy", "moved"),
        (lambda values: values.update(saco=0.5), "saco", "missing"),
        (lambda values: values.update(retired=1), "retired", "missing"),
        (lambda values: values.pop("tq"), "tq", "not"),
    ],
)
def test_a_changed_or_missing_measure_fails(check, change, measure, verdict):
    edit(lambda baseline: change(baseline["datasets"]["a.parquet"]))
    status, out, _ = check("a.parquet")
    assert (status, verdicts(out)) == (1, {measure: verdict})


def test_the_reference_is_found_from_any_folder(check, offlens_command, monkeypatch):
    write_dataset(cloud(3, 2000, seed=1), Path("reference.parquet"))
    check("a.parquet", "--update", "--reference=reference.parquet")
    monkeypatch.chdir("ci")
    assert offlens_command("check", "../a.parquet", "--baseline=baseline.json")[0] == 0
    write_dataset(cloud(3, 2000, scale=2), Path("../reference.parquet"))
    status, out, _ = offlens_command("check", "../a.parquet", "--baseline=baseline.json")
    assert (status, verdicts(out)["saco"]) == (1, "moved")


def test_reading_options_are_stored(check):
    Path("log.csv").write_text("obs,action,score\n1,0,2\n2,1,3\n")
    check("log.csv", "--update", "--column=reward=score", "--horizon=2")
    assert json.loads(BASELINE.read_text())["datasets"]["log.csv"]["mean_return"] == 5
    assert check("log.csv")[0] == 0


def test_markdown_keeps_names_as_text(check):
    edit(lambda baseline: baseline["datasets"].update({"@all|`<b>\n": {}}))
    status, out, _ = check("a.parquet", "--markdown")
    assert status == 1
    assert out.splitlines()[-1] == r"| `` @all\|`<b>\n `` |  | missing |  |  |  |  |"


@pytest.mark.parametrize("entry", ["tqq=1", "tq", "tq=-1", "tq=nan", "tq=lots"])
def test_a_bad_tolerance_is_bad_input(check, entry):
    assert check("a.parquet", "--tolerance", entry)[:2] == (2, "")


@pytest.mark.parametrize("content", [b'{"mine": 1}', b"<<<<<<< HEAD", b"\xff\x00"])
def test_updating_never_replaces_another_file(check, content):
    BASELINE.write_bytes(content)
    status, _, err = check("a.parquet", "--update")
    assert (status, BASELINE.read_bytes()) == (2, content)
    assert "is not an offlens baseline" in err


def test_a_missing_baseline_says_how_to_write_one(check):
    BASELINE.unlink()
    status, _, err = check("a.parquet")
    assert status == 2
    assert "--update" in err
