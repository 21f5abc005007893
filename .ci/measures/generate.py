"""Write the datasets on which offlens guards its own measures.

Only whole-number arithmetic and division by powers of two are used, so every value is the same on
any machine and with any version of NumPy.
"""

import hashlib
import itertools
import sys
from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np

STEPS = 6000
TIME_LIMIT = 40
SIDE = 9
Dice = Callable[[int], int]
Step = tuple[object, object, float, bool, bool]


def dice(seed: str) -> Dice:
    """A function that gives a whole number from 0 to below its argument."""
    throws = itertools.count()

    def throw(sides: int) -> int:
        digest = hashlib.sha256(f"{seed}/{next(throws)}".encode()).digest()
        return int.from_bytes(digest[:8], "big") % sides

    return throw


def maze(throw: Dice, skill: int) -> Iterator[Step]:
    """An episode of walking on a slippery floor to the far corner, seen as a boolean image."""
    place = [0, 0]
    for time in range(1, TIME_LIMIT + 1):
        image = np.zeros((SIDE, SIDE), bool)
        image[tuple(place)] = True
        action = int(place[1] < place[0]) if throw(10) < skill else throw(4)
        move = action if throw(8) else throw(4)
        place[move % 2] = min(max(place[move % 2] + (1 if move < 2 else -1), 0), SIDE - 1)
        arrived = min(place) == SIDE - 1
        yield image, action, 50.0 if arrived else -1.0, arrived, time == TIME_LIMIT
        if arrived:
            return


def drift(throw: Dice, skill: int) -> Iterator[Step]:
    """An episode of pushing a drifting point in six dimensions back to the origin."""
    place = [throw(512) - 256 for _ in range(6)]
    for time in range(1, TIME_LIMIT + 1):
        push = [throw(65) - 32 - x * skill // 32 for x in place[:3]]
        cost = sum(map(abs, place))
        yield (
            [x / 256 for x in place],
            [x / 64 for x in push],
            -cost / 1024,
            False,
            time == TIME_LIMIT,
        )
        place = [x + push[axis % 3] + throw(33) - 16 for axis, x in enumerate(place)]


def main(folder: Path) -> None:
    for task, (policy, skill) in itertools.product([maze, drift], [("random", 0), ("good", 8)]):
        name = f"{task.__name__}-{policy}"
        throw = dice(name)
        endless = itertools.chain.from_iterable(task(throw, skill) for _ in itertools.count())
        # The good policy's log is shorter and stops mid-episode.
        steps = itertools.islice(endless, STEPS - 301 * skill)
        keys = "observations", "actions", "rewards", "terminals", "timeouts"
        np.savez(folder / f"{name}.npz", **dict(zip(keys, zip(*steps, strict=True), strict=True)))


if __name__ == "__main__":
    main(Path(sys.argv[1]))
