"""Atomic writes, and commands that leave a user's files alone."""

import subprocess
import sys
import time
from pathlib import Path
from random import Random

import pytest

from offlens import InputError, OfflensError
from offlens._util.files import atomic, remove_unfinished, write_text
from offlens.study.creating import create_study

REWRITE_FOR_EVER = """
import itertools, pathlib
from offlens._util.files import write_text
for letter in itertools.cycle("ab"):
    write_text(pathlib.Path("file"), letter * 1_000_000)
    print(flush=True)
"""


def test_a_killed_writer_leaves_a_whole_file(tmp_path):
    random, command = Random(0), [sys.executable, "-c", REWRITE_FOR_EVER]
    for _ in range(10):
        with subprocess.Popen(command, cwd=tmp_path, stdout=subprocess.PIPE) as process:
            process.stdout.readline()
            time.sleep(random.uniform(0, 0.02))
            process.kill()
        assert (tmp_path / "file").read_text() in ("a" * 1_000_000, "b" * 1_000_000)
    remove_unfinished(tmp_path / "file")
    assert [file.name for file in tmp_path.iterdir()] == ["file"]


def test_clearing_one_file_spares_the_writer_of_another(tmp_path):
    with atomic(tmp_path / "a.b") as draft:
        draft.write_text("whole")
        remove_unfinished(tmp_path / "a")
    assert (tmp_path / "a.b").read_text() == "whole"


def test_a_folder_comes_back_if_its_successor_cannot_take_its_place(tmp_path, monkeypatch):
    write_text(tmp_path / "model" / "weights", "old")
    replace = Path.replace

    def interrupt_the_draft(source, target):
        if source.parent.name == "new":
            raise KeyboardInterrupt
        return replace(source, target)

    monkeypatch.setattr(Path, "replace", interrupt_the_draft)
    with pytest.raises(KeyboardInterrupt), atomic(tmp_path / "model") as draft:
        draft.mkdir()
    assert (tmp_path / "model" / "weights").read_text() == "old"


def test_a_path_below_a_file_is_one_line(tmp_path):
    write_text(tmp_path / "file", "")
    with pytest.raises(OfflensError, match="could not write"):
        write_text(tmp_path / "file" / "below", "")


@pytest.mark.parametrize("name", ["params.yaml", "dvc.yaml", "data/logs.csv", "report/draft.md"])
def test_a_new_study_never_takes_a_name_that_is_in_use(tmp_path, name):
    write_text(tmp_path / name, "mine")
    with pytest.raises(InputError, match="already exists"):
        create_study(tmp_path, "quick")
    assert [file.read_text() for file in tmp_path.rglob("*") if file.is_file()] == ["mine"]


def test_a_new_study_keeps_what_git_already_ignored(tmp_path):
    write_text(tmp_path / ".gitignore", "secret.txt")
    create_study(tmp_path, "quick")
    assert {"secret.txt", "/models/"} <= set((tmp_path / ".gitignore").read_text().split())
