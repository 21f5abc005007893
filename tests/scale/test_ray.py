"""`offlens ray` on real Ray clusters, which listen on the loopback address only."""

import secrets
import sys
from contextlib import suppress
from pathlib import Path

import psutil
import pytest
from ruamel.yaml import YAML

from hazard_kit import SETTINGS, hazardous_study, unbroken_study, wait_until
from offlens.study.ray.cluster import LOOPBACK_ONLY
from study_kit import copy_study, digests, dvc, locked, run, stages_run, start

pytestmark = pytest.mark.slow


@pytest.fixture
def cluster(monkeypatch):
    """The process of a head with no cores and two nodes with two each, and the head's address."""
    monkeypatch.setenv("RAY_AUTH_MODE", "token")
    monkeypatch.setenv("RAY_AUTH_TOKEN", secrets.token_hex())
    script = Path(__file__).with_name("two_nodes.py")
    with start(Path.cwd(), sys.executable, script) as process:
        try:
            line = next(line for line in process.stdout if line.startswith("listening at"))
            yield psutil.Process(process.pid), line.split()[-1]
        finally:
            kill_all([psutil.Process(process.pid)])


def kill_all(roots):
    for process in [each for root in roots for each in (root, *root.children(recursive=True))]:
        with suppress(psutil.NoSuchProcess):
            process.kill()


def test_a_cluster_that_loses_a_node_gives_a_local_runs_results(
    cluster, tmp_path, tmp_path_factory
):
    (launcher, address), study = cluster, hazardous_study(tmp_path / "study")
    unbroken, log = unbroken_study(tmp_path_factory), tmp_path / "log.txt"
    (study / "hazard.txt").write_text("train dawdle 20")
    with log.open("w") as file:
        command = "offlens", "ray", "--address", address
        driver = start(study, *command, output=file, **LOOPBACK_ONLY, **SETTINGS)

    def nodes_in_training():
        assert driver.poll() is None, log.read_text()
        ids = (study / "dawdling").read_text().split() if (study / "dawdling").exists() else []
        ancestors = {each for pid in set(ids) for each in psutil.Process(int(pid)).parents()}
        return [node for node in launcher.children() if node in ancestors]

    try:
        wait_until(lambda: len(nodes_in_training()) == 2)
        victim = nodes_in_training()[0]
        (study / "hazard.txt").unlink()
        kill_all([victim])
        assert driver.wait(600) == 0, log.read_text()
    finally:
        driver.kill()
    assert "going on from update" in log.read_text()
    assert digests(study) == digests(unbroken)
    assert locked(study) == locked(unbroken)
    assert stages_run(dvc(study, "repro")) == set()


def test_one_machine_repeats_nothing_and_outlasts_a_failed_stage(tmp_path, tmp_path_factory):
    unbroken = unbroken_study(tmp_path_factory)
    study = copy_study(unbroken, tmp_path / "study")
    (study / "scores" / "pole.json").unlink()
    pipeline = YAML().load(study / "dvc.yaml")
    pipeline["stages"] |= {
        "broken": {"cmd": "echo no luck && exit 3", "outs": ["never.txt"]},
        "after": {"cmd": "echo > after.txt", "deps": ["never.txt"], "outs": ["after.txt"]},
        "apart": {"cmd": "echo > apart.txt", "deps": ["report"], "outs": ["apart.txt"]},
    }
    YAML().dump(pipeline, study / "dvc.yaml")
    output = run(study, "offlens", "ray", status=2)
    assert "broken: failed\nno luck" in output
    assert output.count("submitted") == 3
    assert set(locked(study)["stages"]) == {*locked(unbroken)["stages"], "apart"}
    assert digests(study) == digests(unbroken)
