"""How much a reader takes on. Sizes are checked against headers, before anything is allocated."""

import os

from offlens._util.errors import InputError

MAX_BYTES = 64 * 2**30
MAX_ACTION_COUNT = 1_000_000


def byte_limit() -> int:
    """Half of the machine's memory, since reading needs room for one copy, up to MAX_BYTES."""
    if "SC_PHYS_PAGES" not in getattr(os, "sysconf_names", {}):
        return MAX_BYTES
    return min(MAX_BYTES, os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") // 2)


class Budget:
    """The bytes that one dataset's arrays have claimed so far."""

    def __init__(self) -> None:
        self.limit = byte_limit()
        self.claimed = 0

    def claim(self, size: int, what: str) -> None:
        self.claimed += size
        if self.claimed > self.limit:
            raise InputError(
                f"{what} would take the data to {self.claimed / 2**30:,.1f} GiB, past the limit of "
                f"{self.limit / 2**30:,.1f} GiB (half of this machine's memory, "
                f"{MAX_BYTES // 2**30} GiB at most)"
            )
