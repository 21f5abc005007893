"""A study never removes or overwrites a file that it did not write."""

import shutil
from pathlib import Path

import pytest

from hazard_kit import SECTIONS
from offlens import InputError
from offlens._util.files import write_text
from offlens.formats.native.parquet import write_dataset
from offlens.study.ownership import replacing
from offlens.study.stages import prepare
from study_kit import digests, dvc, new_study, run, stages_run, write_params
from training_kit import noise_dataset

USERS_FILES = [
    "data/pole/raw/export.csv",
    "data/pole/run0/expert.parquet",
    "measures/pole.json",
    "models/pole/bc/policy.onnx",
    "plans/next week.md",
    "report/.notes",
    "report/index.html",
]


@pytest.mark.parametrize("marks", ["kept", "deleted"])
def test_a_file_that_was_added_or_edited_is_named(finished, monkeypatch, marks):
    monkeypatch.chdir(finished)
    monkeypatch.syspath_prepend(finished)
    if marks == "deleted":
        shutil.rmtree(".offlens")
    write_text(Path("report/.DS_Store"), "a file browser's")
    for file in map(Path, USERS_FILES):
        prepare.run()
        original = file.read_bytes() if file.exists() else None
        write_text(file, "mine")
        with pytest.raises(InputError, match=f"did not write {file}, and"):
            prepare.run()
        assert file.read_text() == "mine"
        file.write_bytes(original) if original else file.unlink()
    shutil.copyfile("report/index.html", "report/last year.html")
    with pytest.raises(InputError, match="last year"):
        prepare.run()


def test_exports_in_a_datasets_own_folder_stop_the_first_run(tmp_path):
    study = new_study(tmp_path, environments={}, datasets={"logs": {"path": "logs.parquet"}})
    write_dataset(noise_dataset(), study / "logs.parquet")
    write_text(study / "data/logs/monday.csv", "mine")
    output = dvc(study, "repro", status=255)
    assert "did not write data/logs/monday.csv" in output
    assert stages_run(output) == set()
    assert (study / "data/logs/monday.csv").read_text() == "mine"


@pytest.mark.parametrize(("file", "stage"), [("report/notes.md", "report"), ("plans/a", "prepare")])
def test_notes_outlast_a_stage_that_is_run_alone(finished, file, stage):
    write_text(finished / file, "mine")
    before = digests(finished, ["report", "plans"])
    assert file in dvc(finished, "repro", "--force", "--single-item", stage, status=255)
    assert digests(finished, ["report", "plans"]) == before


def test_a_file_saved_while_a_stage_runs_stops_the_study_before_the_next(finished):
    write_text(finished / "models/pole/dqn/notes.md", "mine")
    output = run(finished, "offlens", "stage", "measure", "pole", status=2)
    assert "did not write models/pole/dqn/notes.md" in output


def test_a_file_saved_into_the_output_that_is_being_made_is_kept(finished, monkeypatch):
    monkeypatch.chdir(finished)
    with pytest.raises(InputError, match=r"notes\.md"), replacing(Path("report")) as draft:
        write_text(draft / "index.html", "new")
        write_text(Path("report/notes.md"), "mine")
    assert Path("report/notes.md").read_text() == "mine"


def test_what_a_removed_entry_left_is_the_studys_own_when_it_comes_back(finished, monkeypatch):
    monkeypatch.chdir(finished)
    monkeypatch.syspath_prepend(finished)
    shutil.rmtree(".dvc/cache")
    for algorithms in ({"bc": {}}, SECTIONS["algorithms"]):
        write_params(finished, **SECTIONS | {"algorithms": algorithms})
        prepare.run()
        assert Path("plans/train/pole/dqn.json").exists() == ("dqn" in algorithms)
