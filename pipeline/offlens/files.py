"""Writes that either finish or leave nothing behind."""

import json
import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from offlens.errors import InputError, OfflensError


@contextmanager
def atomic(path: Path) -> Iterator[Path]:
    """Yield a path to write a file or a folder at; it becomes `path` if the block ends well."""
    path.parent.mkdir(parents=True, exist_ok=True)
    # Beside the target, because a rename is atomic only within one file system.
    staging = Path(tempfile.mkdtemp(prefix=f".{path.name}.", suffix=".partial", dir=path.parent))
    try:
        draft = staging / "new" / path.name
        draft.parent.mkdir()
        yield draft
        for file in draft.rglob("*") if draft.is_dir() else [draft]:
            if file.is_file():
                with file.open("r+b") as handle:
                    os.fsync(handle.fileno())
        if draft.is_dir() and path.is_dir():
            path.replace(staging / "old")
        draft.replace(path)
    except OSError as error:
        raise OfflensError(f"could not write {path}: {error.strerror or error}") from error
    finally:
        shutil.rmtree(staging, ignore_errors=True)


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
