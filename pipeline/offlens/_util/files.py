"""Writes that either finish or leave nothing behind."""

import glob
import json
import os
import re
import shutil
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any
from zlib import crc32

from offlens._util.errors import OfflensError

_UNFINISHED = ".partial"
_STAGING = re.compile(r"\..*\.[0-9a-f]{8}\.\w+\.partial")
# What file browsers leave in a folder that they show, and DVC in one that it is filling.
_LITTER = re.compile(r"\.DS_Store|Thumbs\.db|\.[\w-]{22}\.tmp")

_swap_checks: ContextVar[dict[Path, Callable[[], None]]] = ContextVar("checks", default={})  # noqa: B039 (never changed in place)


@contextmanager
def staging_beside(path: Path) -> Iterator[Path]:
    """A temporary folder there, because a rename is atomic only within one file system."""
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with TemporaryDirectory(
            _UNFINISHED, _prefix(path), path.parent, ignore_cleanup_errors=True
        ) as staging:
            yield Path(staging)
    except OSError as error:
        reason = os.strerror(error.errno) if error.errno else error
        raise OfflensError(f"could not write {path}: {reason}") from error


@contextmanager
def atomic(path: Path) -> Iterator[Path]:
    """Yield a path to write a file or a folder at; it becomes `path` if the block ends well."""
    with staging_beside(path) as staging:
        draft = staging / "new" / path.name
        draft.parent.mkdir()
        try:
            yield draft
        except Exception as error:
            if not isinstance(error, OSError | OfflensError):
                # Libraries disguise a full disk as errors of their own. This write names it.
                (staging / "probe").write_bytes(os.urandom(1 << 20))
            raise
        for file in files_in(draft):
            with file.open("r+b") as handle:
                os.fsync(handle.fileno())
        if check := _swap_checks.get().get(path):
            check()
        _swap(draft, path, staging / "old")


@contextmanager
def checked_at_swap(path: Path, check: Callable[[], None]) -> Iterator[None]:
    """Whoever writes `path` inside this block calls `check` last, which may raise to stop it."""
    before = _swap_checks.set(_swap_checks.get() | {path: check})
    try:
        yield
    finally:
        _swap_checks.reset(before)


def files_in(path: Path) -> list[Path]:
    """All that replacing `path` would remove, but for folders and what writers leave in passing."""
    if not path.is_dir():
        return [path] if os.path.lexists(path) else []
    files = []
    for folder, folders, names in os.walk(path):
        folders[:] = [name for name in folders if not _STAGING.fullmatch(name)]
        links = [name for name in folders if Path(folder, name).is_symlink()]
        files += [Path(folder, name) for name in (*names, *links) if not _LITTER.fullmatch(name)]
    return sorted(files)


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
