"""A folder for a stage's unfinished work, which DVC neither tracks nor deletes."""

import json
import shutil
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from hashlib import file_digest, sha256
from importlib.metadata import version
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from offlens import workers
from offlens.stages.layout import SCRATCH


def file_hash(path: Path) -> str:
    with path.open("rb") as file:
        return file_digest(file, "sha256").hexdigest()


def work_key(plan: Any, inputs: Iterable[Path] = ()) -> str:
    """Stands for the parameters, the code, the input files and the libraries."""
    libraries = [version(name) for name in ("torch", "numpy", "gymnasium", "minigrid", "minatar")]
    content = json.dumps([plan, [file_hash(path) for path in inputs], libraries], sort_keys=True)
    return sha256(content.encode()).hexdigest()[:32]


@contextmanager
def scratch_folder(stage: str, key: str) -> Iterator[Path]:
    """Kept if the block fails, so that the next try with the same key goes on from it."""
    home = SCRATCH / stage
    home.mkdir(parents=True, exist_ok=True)
    lock = FileLock(SCRATCH / f"{stage}.lock")
    try:
        lock.acquire(blocking=False)
    except Timeout:
        workers.note(f"waiting for another process that is running {stage}")
        lock.acquire()
    try:
        for other in home.iterdir():
            if other.name != key:
                shutil.rmtree(other)
        for half_written in list(home.rglob("*.partial")):
            shutil.rmtree(half_written)
        (home / key).mkdir(exist_ok=True)
        yield home / key
        shutil.rmtree(home)
    finally:
        lock.release()
