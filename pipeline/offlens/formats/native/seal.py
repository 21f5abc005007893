"""The format version and the checksum in the footer of offlens's own Parquet files.

Both are found as plain bytes, so that no parser ever meets a damaged file.
"""

import hashlib
import os
import re
from pathlib import Path
from typing import BinaryIO

from offlens._util.errors import InputError

FORMAT_VERSION = 1
_BLANK = "0" * 64
BLANK_SEAL = {"offlens.format": str(FORMAT_VERSION), "offlens.sha256": _BLANK}

# Parquet puts the byte 0x18 and a length between a key and its value. JSON escapes that byte, so
# nothing in a dataset's name or origin can pass for the seal.
_VERSION = re.compile(rb"offlens\.format\x18[\x01-\x09](\d+)")
_CHECKSUM = re.compile(rb"offlens\.sha256\x18\x40")
_TRAILER_SIZE = 8  # The footer's length, then "PAR1".
_BLOCK_SIZE = 1 << 20


def seal(path: Path) -> None:
    """Replace the blank checksum with that of every other byte in the file."""
    with path.open("r+b") as file:
        start, footer = _footer(file)
        found = _CHECKSUM.search(footer)
        assert found, "the file was written without BLANK_SEAL"
        checksum = _checksum(file, start + found.end())
        file.seek(start + found.end())
        file.write(checksum)


def has_seal(path: Path) -> bool:
    """Either half is enough: damage to the other must be reported, not taken for a plain table."""
    with path.open("rb") as file:
        _, footer = _footer(file)
    return bool(_VERSION.search(footer) or _CHECKSUM.search(footer))


def verify(path: Path) -> None:
    with path.open("rb") as file:
        start, footer = _footer(file)
        version, found = _VERSION.search(footer), _CHECKSUM.search(footer)
        if version and int(version[1]) > FORMAT_VERSION:
            raise InputError(
                f"{path} is in format version {int(version[1])}, and this offlens reads up to "
                f"version {FORMAT_VERSION}: update offlens"
            )
        if not found:
            raise InputError(f"{path} is cut off, damaged or not an offlens dataset")
        if _checksum(file, start + found.end()) != footer[found.end() :][: len(_BLANK)]:
            raise InputError(f"{path} is damaged: its bytes no longer match its checksum")


def _footer(file: BinaryIO) -> tuple[int, bytes]:
    size = file.seek(0, os.SEEK_END)
    end = file.seek(max(size - _TRAILER_SIZE, 0))
    trailer = file.read()
    if not trailer.endswith(b"PAR1"):
        return end, b""
    start = file.seek(max(end - int.from_bytes(trailer[:4], "little"), 0))
    return start, file.read(end - start)


def _checksum(file: BinaryIO, gap: int) -> bytes:
    digest = hashlib.sha256()
    file.seek(0)
    for start in range(0, gap, _BLOCK_SIZE):
        digest.update(file.read(min(_BLOCK_SIZE, gap - start)))
    file.seek(gap + len(_BLANK))
    digest.update(file.read())
    return digest.hexdigest().encode()
