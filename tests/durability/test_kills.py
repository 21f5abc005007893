"""Real signals to a real `dvc repro`."""

import os
import signal
import sys
import time
from contextlib import suppress
from random import Random

import pytest

from hazard_kit import SETTINGS, hazardous_study, survivors, wait_until
from study_kit import digests, dvc, locked, stages_run, start

pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="sends POSIX signals")

BLOWS = {
    "kill -9 of all": lambda process: os.killpg(process.pid, signal.SIGKILL),
    "kill -9 of dvc": lambda process: process.kill(),
    "Ctrl-C": lambda process: os.killpg(process.pid, signal.SIGINT),
}


def interrupted(study, blow, wait):
    """What `dvc repro` printed before the blow, which must leave no process behind."""
    log = study.parent / "log.txt"
    with log.open("w") as file:
        process = start(study, "dvc", "repro", output=file, **SETTINGS)
    try:
        wait(process)
        with suppress(ProcessLookupError):
            BLOWS[blow](process)
        process.wait(120)
        wait_until(lambda: not survivors(process), seconds=20)
    finally:
        for orphan in survivors(process):
            orphan.kill()
    return log.read_text()


def test_a_study_that_is_killed_in_every_stage_ends_with_the_same_bytes(unbroken, tmp_path):
    study, random = hazardous_study(tmp_path / "study"), Random(0)

    def dawdling(process):
        wait_until(lambda: (study / "dawdling").exists() or process.poll() is not None)

    outputs = []
    for stage, blow in [
        ("collect", "kill -9 of all"),
        ("collect", "Ctrl-C"),
        ("train", "kill -9 of dvc"),
        ("train", "kill -9 of all"),
        ("evaluate", "Ctrl-C"),
    ]:
        (study / "hazard.txt").write_text(f"{stage} dawdle {random.randint(1, 60)}")
        outputs.append(interrupted(study, blow, dawdling))
        assert (study / "dawdling").exists(), outputs[-1]
        assert "Traceback" not in outputs[-1]
        (study / "dawdling").unlink()
    (study / "hazard.txt").unlink()
    outputs.append(dvc(study, "repro", **SETTINGS))

    assert "going on from step" in outputs[2]
    assert "going on from update" in outputs[4]
    assert outputs[5].count("scoring") == 1
    assert digests(study) == digests(unbroken)
    assert locked(study) == locked(unbroken)
    assert not [file for file in (study / ".offlens" / "work").rglob("*") if file.is_file()]


def test_deleting_an_emptied_lock_file_brings_everything_back(unbroken, finished):
    """DVC rewrites dvc.lock in place, so a kill can empty it."""
    (finished / "dvc.lock").write_bytes(b"")
    assert "dvc.lock' validation failed" in dvc(finished, "repro", status=255)
    (finished / "dvc.lock").unlink()
    # DVC keeps no run cache for an output that persists, as the report does.
    assert stages_run(dvc(finished, "repro")) == {"report"}
    assert digests(finished) == digests(unbroken)


@pytest.mark.slow
def test_blows_at_any_moment(unbroken, tmp_path):
    """By the clock, so that they also fall on imports, on writes and on DVC's own work."""
    study, random = hazardous_study(tmp_path / "study"), Random(1)

    def a_while(process):
        log = tmp_path / "log.txt"
        wait_until(lambda: stages_run(log.read_text()) or process.poll() is not None)
        time.sleep(random.uniform(0, 5))

    for _ in range(10):
        interrupted(study, random.choice(list(BLOWS)), a_while)
        # The remedy in docs/scale.md, for the two files that DVC rewrites in place.
        for file in (study / "dvc.lock", study / ".dvc" / "tmp" / "rwlock"):
            if file.exists() and not file.stat().st_size:
                file.unlink()
        if (study / "report").exists():
            break
    dvc(study, "repro", **SETTINGS)
    assert digests(study) == digests(unbroken)
    assert locked(study) == locked(unbroken)
