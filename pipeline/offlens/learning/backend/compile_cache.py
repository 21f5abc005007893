"""Where compiled updates are kept: private to the user, and checked before each use.

PyTorch's own cache lies in the shared temporary folder, and trusts any file that it finds there.
"""

import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from hashlib import sha256
from pathlib import Path
from tempfile import TemporaryDirectory
from unittest import mock

from filelock import FileLock
from platformdirs import user_cache_path


@contextmanager
def compile_cache(description: str) -> Iterator[bool]:
    """Give the compiler a folder for this piece of code, emptied unless its last use ended well.

    Yields whether it still holds the code.
    """
    with _home() as home:
        folder = home / sha256(description.encode()).hexdigest()[:32]
        seal = folder.with_suffix(".seal")
        with FileLock(folder.with_suffix(".lock")):
            if not seal.exists() or seal.read_bytes() != _checksum(folder):
                shutil.rmtree(folder, ignore_errors=True)
            seal.unlink(missing_ok=True)
            places = {"TORCHINDUCTOR_CACHE_DIR": folder, "TRITON_CACHE_DIR": folder / "triton"}
            with mock.patch.dict(os.environ, {name: str(own) for name, own in places.items()}):
                yield folder.exists()
            seal.write_bytes(_checksum(folder))


@contextmanager
def _home() -> Iterator[Path]:
    home = user_cache_path("offlens") / "compiled"
    if _is_private(home):
        yield home
    else:
        with TemporaryDirectory(ignore_cleanup_errors=True) as temporary:
            yield Path(temporary)


def _is_private(home: Path) -> bool:
    """Whoever can write there, or swap the folder for another, can run code as this user."""
    try:
        for folder in (home.parent, home):
            folder.mkdir(0o700, parents=True, exist_ok=True)
            state = folder.stat()
            if os.name == "posix" and (state.st_uid != os.getuid() or state.st_mode & 0o022):
                return False
    except OSError:
        return False
    return os.access(home, os.W_OK)


def _checksum(folder: Path) -> bytes:
    digest = sha256()
    for file in sorted(filter(Path.is_file, folder.rglob("*"))):
        digest.update(os.fsencode(file.relative_to(folder)) + sha256(file.read_bytes()).digest())
    return digest.digest()
