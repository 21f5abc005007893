"""The files that a new study starts from."""

import os
import shutil
import subprocess
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from offlens._util.claims import claimed
from offlens._util.errors import InputError, OfflensError, needs_extra
from offlens._util.files import atomic, write_text
from offlens._util.records import unknown

TEMPLATES = Path(__file__).parent / "templates"

_UNFINISHED = ".*.partial/"  # What a killed write leaves, until its stage runs again.
_IGNORED = [
    "/.offlens/",
    "/plans",
    "/data/*/",
    "/measures/",
    "/models/",
    "/scores/",
    "/report",
    "/dvc_plots/",
    "__pycache__/",
    _UNFINISHED,
]


def create_study(folder: Path, preset: str) -> None:
    presets = sorted(file.stem for file in (TEMPLATES / "presets").glob("*.yaml"))
    if preset not in presets:
        raise InputError(f"{preset}: {unknown('preset', preset, presets)}")
    files = {
        "params.yaml": TEMPLATES / "presets" / f"{preset}.yaml",
        "dvc.yaml": TEMPLATES / "stages.yaml",
    }
    # DVC deletes a stage's outputs before it runs, so nothing of the user's may have their names.
    for name in (*files, "plans", "data", "measures", "models", "scores", "report"):
        if (folder / name).exists():
            raise InputError(f"{folder / name} already exists, and a study needs that name")
    if folder.is_file():
        raise InputError(f"{folder} is a file")
    with needs_extra("study"):
        import dvc  # noqa: F401
    if shutil.which("git") is None:
        raise OfflensError("a study needs git, which is not on the PATH")

    with ExitStack() as stack:
        for name in files:
            stack.enter_context(claimed(folder / name, force=False))
        _make_repository(folder)
        for name, template in files.items():
            write_text(folder / name, template.read_text("utf-8"))


def _make_repository(folder: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    if not (folder / ".git").exists():
        with _removed_on_failure(folder / ".git"):
            _run(folder, "git", "init", "--quiet")
    if not (folder / ".dvc").exists():
        with _removed_on_failure(folder / ".dvc"):
            _run(folder, sys.executable, "-m", "dvc", "init", "--quiet")
            write_text(folder / ".dvc" / "config", (TEMPLATES / "dvc.config").read_text("utf-8"))
    _add_lines(folder / ".gitignore", _IGNORED)
    _add_lines(folder / ".dvcignore", [_UNFINISHED])


@contextmanager
def _removed_on_failure(folder: Path) -> Iterator[None]:
    """The next try would take a half-made one for the user's own."""
    try:
        yield
    except BaseException:
        shutil.rmtree(folder, ignore_errors=True)
        raise


def _add_lines(path: Path, lines: list[str]) -> None:
    before = path.read_bytes() + b"\n" if path.exists() else b""
    with atomic(path) as draft:
        draft.write_bytes(before + "\n".join([*lines, ""]).encode())


def _run(folder: Path, *command: str) -> None:
    quiet = os.environ | {"DVC_NO_ANALYTICS": "1"}
    done = subprocess.run(command, cwd=folder, env=quiet, capture_output=True, text=True)
    if done.returncode:
        reason = " ".join(done.stderr.split())
        raise OfflensError(f"{' '.join(command)} failed in {folder}: {reason}")
