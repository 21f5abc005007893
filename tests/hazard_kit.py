"""A study whose environment has accidents on request, and one unbroken run of it to compare."""

import os
import shutil
import time
from pathlib import Path

import psutil
from filelock import FileLock

from study_kit import TINY, dvc, new_study

FIXTURES = Path(__file__).parent / "fixtures"
# Results repeat for the same number of workers, and accidents need more than one process.
SETTINGS = {"OFFLENS_WORKERS": "2", "OFFLENS_CHECKPOINT_SECONDS": "0"}
SECTIONS = {
    "runs": 2,
    "environments": {"pole": {"id": "hazards:Hazardous-v0", "steps": 400}},
    "algorithms": {"bc": {}, "dqn": {}},
    "train": TINY["train"] | {"updates": 80, "evaluations": 8},
}


def hazardous_study(folder):
    new_study(folder, **SECTIONS)
    shutil.copy(FIXTURES / "hazards.py", folder)
    return folder


def unbroken_study(tmp_path_factory):
    """Run once for all test processes. Read it, or change a copy."""
    home = tmp_path_factory.getbasetemp()
    folder = (home.parent if "PYTEST_XDIST_WORKER" in os.environ else home) / "unbroken"
    with FileLock(folder.with_suffix(".lock")):
        if not (folder / "report").exists():
            shutil.rmtree(folder, ignore_errors=True)
            dvc(hazardous_study(folder), "repro", **SETTINGS | {"OFFLENS_CHECKPOINT_SECONDS": "60"})
    return folder


def wait_until(condition, seconds=300):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, "it never came about"
        time.sleep(0.02)
    return result


def survivors(process):
    """The live processes that descend from one which `study_kit.start` began."""
    alive = []
    for other in psutil.process_iter():
        try:
            if os.getsid(other.pid) == process.pid and other.status() != psutil.STATUS_ZOMBIE:
                alive.append(other)
        except (OSError, psutil.Error):
            continue
    return alive
