"""Other DVC commands beside `offlens ray`."""

import json
from contextlib import contextmanager

import pytest
from dvc.repo import Repo
from ruamel.yaml import YAML

from hazard_kit import wait_until
from study_kit import dvc, locked, run, start

pytestmark = pytest.mark.slow

STAGES = {
    "source": {"cmd": "echo 1 > source.txt", "outs": ["source.txt"]},
    "quick": {"cmd": "cp source.txt quick.txt", "deps": ["source.txt"], "outs": ["quick.txt"]},
    "slow": {
        "cmd": "echo run >> starts && until test -e go; do sleep 0.1; done && echo > slow.txt",
        "deps": ["source.txt"],
        "outs": ["slow.txt"],
    },
    "last": {"cmd": "cp slow.txt last.txt", "deps": ["slow.txt"], "outs": ["last.txt"]},
}


@contextmanager
def held_in_the_slow_stage(study):
    """Yields the log. The run must then finish well, having made every stage once."""
    run(study, "git", "init")
    dvc(study, "init")
    YAML().dump({"stages": STAGES}, study / "dvc.yaml")
    log = study / "log.txt"
    with log.open("w") as file:
        driver = start(study, "offlens", "ray", output=file)

    def only_the_slow_stage_is_left():
        assert driver.poll() is None, log.read_text()
        return (study / "starts").exists() and "quick: done" in log.read_text()

    try:
        wait_until(only_the_slow_stage_is_left, 120)
        yield log
        (study / "go").touch()
        assert driver.wait(120) == 0, log.read_text()
    finally:
        (study / "go").touch()
        driver.kill()
    assert (study / "starts").read_text() == "run\n"
    assert set(locked(study)["stages"]) == set(STAGES)
    assert not any(json.loads((study / ".dvc/tmp/rwlock").read_text()).values())
    assert "up to date" in dvc(study, "status")


def test_status_works_and_no_other_run_touches_a_running_stage(tmp_path):
    with held_in_the_slow_stage(tmp_path):
        assert "up to date" in dvc(tmp_path, "status", "source", "quick")
        assert "slow.txt" in dvc(tmp_path, "status")
        assert "slow.txt' is busy" in dvc(tmp_path, "repro", "--single-item", "slow", status=255)
        # The quick stage read this too, and has ended.
        assert "source.txt' is busy" in dvc(tmp_path, "repro", "--force", "source", status=255)
        assert "slow.txt' is busy" in run(tmp_path, "offlens", "ray", status=2)


def test_a_finished_stage_waits_for_the_repository(tmp_path):
    with (
        held_in_the_slow_stage(tmp_path) as log,
        Repo(str(tmp_path)) as repo,
        repo.lock,
    ):
        (tmp_path / "go").touch()
        wait_until(lambda: "waiting for another DVC command" in log.read_text(), 60)
        assert "slow" not in locked(tmp_path)["stages"]
