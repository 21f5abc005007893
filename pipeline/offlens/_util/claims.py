"""A command's right to write a path, checked before the work and again at the swap."""

import os
from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from offlens._util.errors import InputError
from offlens._util.files import checked_at_swap, files_in, staging_beside


@contextmanager
def claimed(
    path: Path,
    force: bool,
    inputs: Iterable[Path] = (),
    parts: Collection[str] = (),
) -> Iterator[None]:
    """For the whole work that ends in an atomic write of `path`.

    `parts` makes it a folder, and names the files that it has. Even `force` replaces no other
    file, none of the `inputs`, and nothing that was saved while the work ran.
    """
    if path.exists() and not parts and not path.is_file():
        raise InputError(f"{path} is {'a folder' if path.is_dir() else 'a device'}: name a file")
    found = _contents(path)
    existing = [file for file in found if file.exists()]
    for source in filter(Path.exists, inputs):
        if any(map(source.samefile, existing)):
            raise InputError(
                f"writing {path} would replace {source}, which is being read: choose another path"
            )
    if parts:
        _require_only(parts, path, found)
    if found and not force:
        raise InputError(f"{path} already exists: choose another path, or pass --force")
    _require_writable(path)

    def unchanged() -> None:
        for file, state in _contents(path).items():
            if found.get(file) != state:
                raise InputError(
                    f"{file} was saved while this command ran, so {path} is left as it is"
                )

    with checked_at_swap(path, unchanged):
        yield


def _contents(path: Path) -> dict[Path, tuple[int, int, int]]:
    states = {file: file.lstat() for file in files_in(path)}
    return {file: (own.st_ino, own.st_size, own.st_mtime_ns) for file, own in states.items()}


def _require_only(parts: Collection[str], path: Path, found: Iterable[Path]) -> None:
    if path.exists() and not path.is_dir():
        raise InputError(f"{path} is a file, and this command writes a folder: choose another path")
    for file in found:
        if file.relative_to(path).as_posix() not in parts:
            raise InputError(f"{path} holds other contents, such as {file}: choose another path")


def _require_writable(path: Path) -> None:
    if path.is_dir():
        # A folder is replaced whole, which a mount forbids and a shell inside it would not see.
        if path.is_mount() or Path.cwd().is_relative_to(path.resolve()):
            raise InputError(f"{path} is in use and cannot be replaced: name a folder inside it")
        if not os.access(path, os.W_OK):
            raise InputError(f"could not write {path}: Permission denied")
    missing = [parent for parent in path.parents if not parent.exists()]
    with staging_beside(path) as staging:
        (staging / path.name).write_bytes(b"?")
    for parent in missing:
        parent.rmdir()
