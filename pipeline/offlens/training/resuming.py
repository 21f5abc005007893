"""The checkpoints of a run outside a study, which lie beside its model until that is written."""

import shutil
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import fields
from hashlib import sha256
from pathlib import Path

import numpy as np
from filelock import FileLock, Timeout

from offlens._util import workers
from offlens._util.errors import InputError
from offlens._util.files import remove_unfinished
from offlens._util.fingerprints import fingerprint, work_key
from offlens._util.keywords import spelled
from offlens.data.dataset import Dataset
from offlens.training.checkpoints import Scratch
from offlens.training.population import Job


@contextmanager
def checkpoints_beside(
    out: Path, job: Job, dataset: Dataset, seed: int, resume: bool
) -> Iterator[Scratch]:
    """They are deleted when the block ends well."""
    home = out.with_name(f".{out.name[:200]}.checkpoints")
    work = [job.model_dump(mode="json"), seed, workers.worker_count(), _code(job)]
    folder = home / work_key([*work, _digest(dataset)])
    try:
        lock = FileLock(home / "lock").acquire(blocking=False)
    except Timeout:
        raise InputError(f"another process is training into {out}: choose another path") from None
    finished = False
    try:
        with lock:
            remove_unfinished(out)
            _announce(out, folder, resume)
            yield Scratch(folder, resume)
        finished = True
    finally:
        if finished or not _saved(home):
            shutil.rmtree(home, ignore_errors=True)


def _code(job: Job) -> str:
    modules = ["offlens.training.population", *(job.env.modules if job.env else ())]
    given = [job.own.module, *(vars(job.own.algorithm).values() if job.own.algorithm else ())]
    modules += [own.__module__ for own in given if callable(own)]
    script = getattr(sys.modules["__main__"], "__file__", None) if "__main__" in modules else None
    files = filter(Path.is_file, [Path(script)] if script else [])
    return fingerprint(*modules, f"offlens.algorithms.{job.algorithm}", files=files)


def _saved(home: Path) -> set[Path]:
    return {file.parent for file in home.glob("*/*.checkpoint")}


def _announce(out: Path, folder: Path, resume: bool) -> None:
    saved = _saved(folder.parent)
    if folder in saved and not resume:
        workers.note(spelled(f"starting again, though --resume would continue the run into {out}"))
    elif resume and not saved:
        workers.note(f"{out} has no checkpoint yet, so training starts from the beginning")
    elif resume and folder not in saved:
        raise InputError(
            f"the interrupted run into {out} had other options, data, code or OFFLENS_WORKERS: "
            "repeat its command, or leave out --resume to start again"
        )


def _digest(dataset: Dataset) -> str:
    digest = sha256()
    for field in filter(lambda own: own.compare, fields(dataset)):
        value = getattr(dataset, field.name)
        if isinstance(value, np.ndarray):
            digest.update(np.ascontiguousarray(value).data)
            value = value.dtype, value.shape
        digest.update(ascii(value).encode())
    return digest.hexdigest()
