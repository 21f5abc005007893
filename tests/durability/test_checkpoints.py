"""Which saved work a stage goes on from."""

import shutil
from pathlib import Path
from threading import Event, Thread

import pytest

from offlens import InputError
from offlens._util import fingerprints
from offlens._util.files import read_json
from offlens.study import scratch
from offlens.study.stages import train
from offlens.training.checkpoints import Checkpoint
from study_kit import digests


@pytest.fixture
def plan(finished, monkeypatch):
    monkeypatch.chdir(finished)
    monkeypatch.setenv("OFFLENS_CHECKPOINT_SECONDS", "0")
    shutil.rmtree("models")
    plan = read_json(Path("plans/train/pole/dqn.json"))
    plan["sources"] = plan["sources"][:2]
    plan["job"]["env"]["id"] = "CartPole-v1"
    return plan


@pytest.fixture
def broken_off(plan, monkeypatch):
    save = Checkpoint.save

    def save_and_stop(*arguments, **keywords):
        save(*arguments, **keywords)
        raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(Checkpoint, "save", save_and_stop)
        train.run(plan)
    [checkpoint] = Path(".offlens").rglob("*.checkpoint")
    return checkpoint


def trained(plan):
    train.run(plan)
    return digests(Path(), ["models"])


def from_nothing(plan):
    shutil.rmtree(".offlens")
    return trained(plan)


@pytest.mark.parametrize("change", ["nothing", "parameter", "data", "code", "library", "damage"])
def test_only_a_sound_checkpoint_of_the_same_work_is_used(
    plan, broken_off, change, capsys, monkeypatch
):
    if change == "parameter":
        plan["job"]["discount"] = 0.5
    elif change == "data":
        shutil.copyfile("data/pole/run0/noisy.parquet", "data/pole/run0/expert.parquet")
    elif change == "code":
        plan["code"][1] = "another"
    elif change == "library":
        monkeypatch.setattr(fingerprints, "version", lambda name: "99")
    elif change == "damage":
        broken_off.write_bytes(broken_off.read_bytes()[:-1])
    resumed = trained(plan)
    assert ("going on from update 10" in capsys.readouterr().err) == (change == "nothing")
    assert resumed == from_nothing(plan)


def test_a_result_that_dvc_deleted_before_recording_it_is_not_made_again(plan, monkeypatch):
    first = trained(plan)
    shutil.rmtree("models")
    monkeypatch.delattr(train, "train_population")
    assert trained(plan) == first


def test_a_bad_interval_is_named(monkeypatch):
    monkeypatch.setenv("OFFLENS_CHECKPOINT_SECONDS", "5m")
    with pytest.raises(InputError, match="OFFLENS_CHECKPOINT_SECONDS"):
        Checkpoint(None, "any")


def test_a_second_writer_waits_for_the_first(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    waiting, order = Event(), []
    monkeypatch.setattr(scratch, "note", lambda text: waiting.set())

    def second():
        with scratch.only_writer(Path("report")):
            order.append("second")

    with scratch.only_writer(Path("report")):
        (thread := Thread(target=second)).start()
        assert waiting.wait(60)
        order.append("first")
    thread.join()
    assert order == ["first", "second"]
