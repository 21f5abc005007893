"""Seeds derived from names, so that adding one thing never changes another's random stream."""

from enum import IntEnum
from hashlib import blake2b


class Purpose(IntEnum):
    """What an episode is played for. No two purposes share an episode seed."""

    SCALING = 0
    REPLAY = 1
    RANDOM = 2
    EXPERT = 3
    NOISY = 4
    SELECTION = 5
    FRESH = 6


def derive_seed(*names: int | str) -> int:
    return int.from_bytes(blake2b(repr(names).encode(), digest_size=7).digest())


def first_episode_seed(run_seed: int, purpose: Purpose) -> int:
    """Episodes take consecutive seeds from here, within the 32 bits that MinAtar accepts."""
    return (purpose << 29) + derive_seed(run_seed, purpose.name) % (1 << 28)
