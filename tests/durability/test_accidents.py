"""One clear line, no process left, and no file that passes for whole."""

import shutil
import sys

import pytest

from hazard_kit import SETTINGS, survivors, wait_until
from study_kit import digests, start

pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="uses POSIX sessions and limits")

# A write past the limit fails just as it does on a full disk, and needs no privileges.
WITH_LITTLE_ROOM = """
import resource, sys
from offlens.cli import main
resource.setrlimit(resource.RLIMIT_FSIZE, (2000, 2000))
main()
"""


def complaint(study, *command, **variables):
    with start(study, *command, **variables) as process:
        output = process.communicate(timeout=300)[0]
    assert process.returncode == 2, output
    wait_until(lambda: not survivors(process), seconds=20)
    device, line = [line for line in output.splitlines() if "━" not in line and "%" not in line]
    assert "training on" in device
    return line


@pytest.mark.parametrize(
    ("accident", "line"),
    [
        ("raise", "environment hazards:Hazardous-v0 failed: ZeroDivisionError('the pole broke')"),
        ("die", "pole: dqn: a worker process died; was memory short?"),
    ],
)
def test_an_accident_in_a_worker(finished, accident, line):
    shutil.rmtree(finished / "models" / "pole" / "dqn")
    before = digests(finished)
    (finished / "hazard.txt").write_text(f"train {accident} 5")
    variables = SETTINGS | {"DVC_STAGE": "train"}
    said = complaint(finished, "offlens", "stage", "train", "pole", "dqn", **variables)
    assert said == f"offlens: {line}"
    assert digests(finished) == before


@pytest.mark.parametrize(
    "arguments",
    [
        "stage train pole dqn",
        "convert data/pole/run0/random.parquet data/pole/run0/expert.parquet --force",
    ],
)
def test_a_full_disk_leaves_the_old_files_whole(finished, arguments):
    before = digests(finished)
    with start(finished, sys.executable, "-Bc", WITH_LITTLE_ROOM, *arguments.split()) as process:
        output = process.communicate(timeout=300)[0]
    assert process.returncode == 2, output
    assert "Traceback" not in output
    assert output.splitlines()[-1].startswith("offlens: could not write")
    assert "File too large" in output.splitlines()[-1]
    assert digests(finished) == before
