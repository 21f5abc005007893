"""Every command that writes checks its path before the work, and again at the swap."""

import os
import shutil
import sys
from pathlib import Path

import pytest

import offlens
from offlens import InputError
from offlens._util import files
from offlens.api import train as api
from offlens.cli import main
from offlens.formats.native.parquet import write_dataset
from offlens.training.checkpoints import Checkpoint
from study_kit import digests
from training_kit import noise_dataset

ADVICE = Path(__file__).parents[2] / "docs" / "results" / "advice.csv"
TRAIN = "train log.parquet --algorithm dqn --hidden 4 --updates 300 --set evaluations=1"
# Each command, and the file of its output at which a user may save something.
WRITERS = [
    ("measure log.parquet --report OUT", "out"),
    ("check log.parquet --baseline OUT --update", "out"),
    ("convert log.parquet OUT.parquet", "out.parquet"),
    ("convert log.parquet OUT", "out/notes.md"),
    ("advise table.csv --refit OUT", "out"),
    ("advise table.csv --refit advisor.json --table OUT", "out"),
    (f"{TRAIN} --out OUT", "out/notes.md"),
    ("export model OUT", "out"),
    ("new OUT", "out/params.yaml"),
]


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    write_dataset(noise_dataset(), Path("log.parquet"))
    shutil.copyfile(ADVICE, "table.csv")
    offlens.train("log.parquet", "bc", hidden=[], updates=1, evaluations=1, out="model")

    def run(line):
        capsys.readouterr()
        monkeypatch.setattr(sys, "argv", ["offlens", *line.split()])
        with pytest.raises(SystemExit) as stop:
            main()
        return stop.value.code, capsys.readouterr().err

    return run


def everything():
    return digests(Path(), ["."])


@pytest.mark.parametrize(("line", "saved"), WRITERS)
def test_what_is_saved_during_the_work_is_kept(run, monkeypatch, line, saved):
    fsync = os.fsync

    def save_meanwhile(descriptor):
        Path(saved).parent.mkdir(exist_ok=True)
        Path(saved).write_text("mine")
        fsync(descriptor)

    monkeypatch.setattr(files.os, "fsync", save_meanwhile)
    status, error = run(line.replace("OUT", "out"))
    assert (status, f"{saved} was saved while" in error) == (2, True), error
    assert Path(saved).read_text() == "mine"


@pytest.mark.parametrize("line", [line for line, _ in WRITERS])
def test_a_path_that_cannot_be_written_is_found_before_the_work(run, monkeypatch, line):
    monkeypatch.delattr(files.os, "fsync")
    monkeypatch.delattr(api, "train_population")
    before = everything()
    status, error = run(line.replace("OUT", "table.csv/out"))
    assert (status, "could not write table.csv/out" in error) == (2, True), error
    assert everything() == before


@pytest.mark.parametrize(
    "line",
    [
        "measure log.parquet --report log.parquet",
        "measure log.parquet --report model/../log.parquet",
        "measure link.parquet --report log.parquet",
        "measure copy.parquet --reference log.parquet --report log.parquet",
        "measure *.parquet --report log.parquet",
        "convert link.parquet log.parquet",
        "export model model/model.json",
    ],
)
def test_not_even_force_replaces_an_input(run, line):
    Path("link.parquet").symlink_to("log.parquet")
    shutil.copyfile("log.parquet", "copy.parquet")
    before = everything()
    status, error = run(f"{line} --force")
    assert (status, "which is being read" in error) == (2, True), error
    assert everything() == before


def test_a_run_that_diverges_leaves_the_old_model(run):
    before = everything()
    status, error = run(f"{TRAIN} --learning-rate 1e30 --set td_loss=squared --out model --force")
    assert (status, "training diverged" in error) == (2, True), error
    assert everything() == before


def interrupted(run, monkeypatch, line):
    save = Checkpoint.save

    def save_and_stop(checkpoint, state, now):
        save(checkpoint, state, now=True)
        raise KeyboardInterrupt

    with monkeypatch.context() as patch:
        patch.setattr(Checkpoint, "save", save_and_stop)
        assert run(line)[0] == 130


@pytest.mark.parametrize("flag", ["--resume", ""])
def test_an_interrupted_run_ends_with_the_same_bytes(run, monkeypatch, flag):
    line = f"{TRAIN} --seeds 2 --set evaluations=3 --out"
    assert run(f"{line} unbroken")[0] == 0
    interrupted(run, monkeypatch, f"{line} out")
    status, error = run(f"{line} out {flag}")
    assert (status, "going on from update 100" in error) == (0, bool(flag)), error
    assert digests(Path("out"), ["."]) == digests(Path("unbroken"), ["."])
    assert not list(Path().glob(".*"))


@pytest.mark.parametrize("change", ["--seed 1", "--learning-rate 0.1", "data"])
def test_other_work_is_not_resumed_and_the_checkpoint_stays(run, monkeypatch, change):
    interrupted(run, monkeypatch, f"{TRAIN} --out out")
    if change == "data":
        write_dataset(noise_dataset(seed=1), Path("log.parquet"))
    before = everything()
    status, error = run(f"{TRAIN} --out out --resume {change.removeprefix('data')}")
    assert (status, "had other options, data, code" in error) == (2, True), error
    assert everything() == before


def test_two_runs_never_train_into_one_folder(run, monkeypatch):
    def start_another(*_):
        offlens.train("log.parquet", "bc", out="out")

    monkeypatch.setattr(api, "train_population", start_another)
    with pytest.raises(InputError, match="another process is training into out"):
        start_another()
