"""Telling the files that a study wrote from a user's, which it must never remove or overwrite.

A file is the study's if a stage wrote those bytes at that path. A stage leaves a mark for each in
the scratch folder, and DVC's cache vouches for those that were made elsewhere or long ago.
"""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from hashlib import file_digest, md5
from pathlib import Path

from offlens._util.errors import InputError
from offlens._util.files import atomic, files_in, read_json
from offlens._util.layout import SCRATCH

_MARKS = SCRATCH / "written"
_SMALL_BYTES = 1 << 16  # Hashed at every check. A larger file is known again by its size and time.
_NAMED = 5


@contextmanager
def replacing(output: Path) -> Iterator[Path]:
    """`atomic` for a stage's output."""
    with atomic(output) as draft:
        yield draft
        for file in files_in(draft):
            _mark(output / file.relative_to(draft), _md5(file)).touch()
        refuse_foreign_files([output])


def refuse_foreign_files(outputs: Iterable[Path]) -> None:
    unmarked = {(output, file) for output in outputs for file in _unmarked(output)}
    if not unmarked:
        return
    cache = _DvcCache()
    foreign = []
    for output, file in sorted(unmarked):
        if file.is_file() and cache.holds(file.relative_to(output), digest := _md5(file)):
            _mark(file, digest).touch()
        else:
            foreign.append(str(file))
    if foreign:
        more = f" and {len(foreign) - _NAMED:,} more" * (len(foreign) > _NAMED)
        them = "it" if len(foreign) == 1 else "them"
        raise InputError(
            f"the study did not write {', '.join(foreign[:_NAMED])}{more}, and would remove "
            f"{them} with its own results: move {them} elsewhere, then run it again"
        )


def is_recorded(folder: Path) -> bool:
    """Whether DVC has stored this result."""
    cache = _DvcCache()
    return all(cache.holds(file.relative_to(folder), _md5(file)) for file in files_in(folder))


def _unmarked(output: Path) -> Iterator[Path]:
    for file in files_in(output):
        with suppress(FileNotFoundError):  # A stage beside this one may be replacing it.
            if file.is_symlink() and not file.is_file():
                yield file
                continue
            state = file.stat()
            seen = _mark(file, f"{state.st_size} {state.st_mtime_ns}")
            if seen.exists():
                continue
            if not (file.is_file() and _mark(file, _md5(file)).exists()):
                yield file
            elif state.st_size > _SMALL_BYTES:
                seen.touch()


def _mark(file: Path, content: str) -> Path:
    """A file each, so that stages on several machines need no lock."""
    _MARKS.mkdir(parents=True, exist_ok=True)
    return _MARKS / md5(ascii([file.as_posix(), content]).encode()).hexdigest()


def _md5(file: Path) -> str:
    """The hash that DVC files its objects under."""
    with file.open("rb") as handle:
        return file_digest(handle, "md5").hexdigest()


class _DvcCache:
    def __init__(self) -> None:
        from dvc.repo import Repo  # Slow to import, and seldom needed.

        with Repo() as repo:
            self._objects = Path(repo.cache.local.path)
        self._in_folders = {
            (entry["relpath"], entry["md5"])
            for listing in self._objects.glob("*/*.dir")
            for entry in read_json(listing)
        }

    def holds(self, within_output: Path, digest: str) -> bool:
        if within_output == Path():
            return (self._objects / digest[:2] / digest[2:]).exists()
        return (within_output.as_posix(), digest) in self._in_folders
