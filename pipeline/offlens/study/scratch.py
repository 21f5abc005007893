"""A folder for a stage's unfinished work, which DVC neither tracks nor deletes."""

import shutil
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from uuid import uuid4

from filelock import FileLock, Timeout

from offlens._util.files import remove_unfinished
from offlens._util.layout import SCRATCH
from offlens._util.progress import note
from offlens.study.ownership import is_recorded, replacing

_WORK = SCRATCH / "work"
_FINISHED = ".finished"


@contextmanager
def only_writer(output: Path) -> Iterator[None]:
    """Hold off any other process that would make `output`, and clear what a killed one left."""
    lock = FileLock(SCRATCH / "locks" / f"{output.as_posix()}.lock")
    try:
        lock.acquire(blocking=False)
    except Timeout:
        note(f"waiting for another process that is making {output}")
        lock.acquire()
    try:
        remove_unfinished(output)
        yield
    finally:
        lock.release()


def produce(output: Path, key: str, work: Callable[[Path, Path], None]) -> None:
    """Make the folder `output` by `work(folder, scratch)`, going on from a try with the same key.

    The result is kept too: if DVC is killed before it has recorded an output, it deletes that.
    """
    home = _WORK / output
    scratch, finished = home / key, home / f"{key}{_FINISHED}"
    home.mkdir(parents=True, exist_ok=True)
    for other in set(home.iterdir()) - {scratch, finished}:
        _discard(other)
    if finished.exists() and is_recorded(finished):
        _discard(finished)  # DVC has it, and so runs this stage only because it was forced to.
    if not finished.exists():
        scratch.mkdir(exist_ok=True)
        for half_written in list(scratch.rglob("*.partial")):
            shutil.rmtree(half_written, ignore_errors=True)
        work(scratch / "result", scratch)
        (scratch / "result").rename(finished)
    _discard(scratch)
    with replacing(output) as draft:
        # Not copytree, which buries a full disk in a list of every file that it missed.
        draft.mkdir()
        for file in sorted(finished.rglob("*")):
            copy = draft / file.relative_to(finished)
            if file.is_dir():
                copy.mkdir()
            else:
                shutil.copyfile(file, copy)


def discard_finished() -> None:
    """For when DVC has recorded every output."""
    for finished in list(_WORK.rglob(f"*{_FINISHED}")):
        _discard(finished)


def _discard(folder: Path) -> None:
    """Renamed first, so that a kill cannot leave a part that passes for the whole."""
    if folder.exists():
        shutil.rmtree(folder.rename(folder.with_name(uuid4().hex)))
