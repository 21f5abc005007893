"""Writes that either finish or leave nothing behind."""

import glob
import json
import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any
from zlib import crc32

from offlens.errors import InputError, OfflensError

_UNFINISHED = ".partial"


@contextmanager
def atomic(path: Path) -> Iterator[Path]:
    """Yield a path to write a file or a folder at; it becomes `path` if the block ends well."""
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        # Beside the target, because a rename is atomic only within one file system.
        with TemporaryDirectory(
            _UNFINISHED, _prefix(path), path.parent, ignore_cleanup_errors=True
        ) as staging:
            draft = Path(staging) / "new" / path.name
            draft.parent.mkdir()
            try:
                yield draft
            except Exception as error:
                if not isinstance(error, OSError | OfflensError):
                    # Libraries disguise a full disk as errors of their own. This write names it.
                    Path(staging, "probe").write_bytes(os.urandom(1 << 20))
                raise
            for file in draft.rglob("*") if draft.is_dir() else [draft]:
                if file.is_file():
                    with file.open("r+b") as handle:
                        os.fsync(handle.fileno())
            _swap(draft, path, Path(staging) / "old")
    except OSError as error:
        reason = os.strerror(error.errno) if error.errno else error
        raise OfflensError(f"could not write {path}: {reason}") from error


def _swap(draft: Path, path: Path, old: Path) -> None:
    """No system renames a folder over a full one, so that steps aside first."""
    try:
        if draft.is_dir() and path.is_dir():
            path.replace(old)
        draft.replace(path)
    finally:
        if old.exists() and not path.exists():
            old.replace(path)


def _prefix(path: Path) -> str:
    # A long name would leave no room for the rest.
    return f".{path.name[:40]}.{crc32(os.fsencode(path.name)):08x}."


def remove_unfinished(path: Path) -> None:
    """Clear what killed writers of `path` left. The caller must be its only writer."""
    for staging in list(path.parent.glob(f"{glob.escape(_prefix(path))}*{_UNFINISHED}")):
        shutil.rmtree(staging)


def write_text(path: Path, text: str) -> None:
    with atomic(path) as draft:
        draft.write_bytes(text.encode())


def write_json(path: Path, value: Any) -> None:
    write_text(path, json.dumps(value, indent=1, allow_nan=False) + "\n")


def read_json(path: Path) -> Any:
    return json.loads(path.read_bytes())


def refuse_overwrite(path: Path, force: bool) -> None:
    """Stop before any work if `path` holds something that the user did not ask to replace."""
    if not force and path.exists() and (path.is_file() or any(path.iterdir())):
        raise InputError(f"{path} already exists: choose another path, or pass --force")
