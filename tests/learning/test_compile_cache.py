"""The cache of compiled updates is private, and heals itself."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

from offlens.learning.backend.compile_cache import compile_cache

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="moves the cache as Linux does")

TRAIN = """
from training_kit import make_learner, noise_dataset
make_learner("bc", [noise_dataset()], [0], kernels="compiled", hidden=(3,)).advance(3)
"""


@pytest.fixture(autouse=True)
def home(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    return tmp_path / "cache" / "offlens"


def use(content, interrupt=False):
    """Leaves a file in the cache, and gives what that held before."""
    with compile_cache("code"):
        file = Path(os.environ["TORCHINDUCTOR_CACHE_DIR"], "library")
        before = file.read_text() if file.exists() else None
        file.parent.mkdir(exist_ok=True)
        file.write_text(content)
        if interrupt:
            raise KeyboardInterrupt
    return before


def test_only_what_a_finished_compilation_left_is_used(home):
    assert (use("whole"), use("whole")) == (None, "whole")
    with pytest.raises(KeyboardInterrupt):
        use("wh", interrupt=True)
    assert use("whole") is None
    assert home.stat().st_mode & 0o077 == 0


@pytest.mark.parametrize("fault", ["another owner", "open to all"])
def test_a_cache_that_others_can_change_is_not_used(home, monkeypatch, fault):
    use("theirs")
    if fault == "another owner":
        monkeypatch.setattr(os, "getuid", lambda: home.stat().st_uid + 1)
    else:
        home.chmod(0o777)
    assert use("ours") is None


def test_a_truncated_library_is_compiled_again_and_nothing_is_shared(home, tmp_path):
    (shared := tmp_path / "tmp").mkdir()
    env = os.environ | {"PYTHONPATH": os.pathsep.join(sys.path), "TMPDIR": str(shared)}
    env.pop("TORCHINDUCTOR_CACHE_DIR", None)
    for _ in range(2):
        done = subprocess.run([sys.executable, "-c", TRAIN], env=env, capture_output=True)
        assert (done.returncode, done.stderr) == (0, b"")
        libraries = list(home.rglob("*.so"))
        assert libraries and min(own.stat().st_size for own in libraries) > 5000
        for library in libraries:
            os.truncate(library, 5000)
    assert not [file for file in shared.rglob("*") if file.is_file()]
