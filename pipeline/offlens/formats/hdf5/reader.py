"""HDF5 files: flat arrays, and d3rlpy 2's dumps."""

import re
from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np

from offlens.data.columns import Array
from offlens.data.spaces import ActionSpace, ContinuousActions, DiscreteActions
from offlens.formats.episodic import Stacked, read_episodes
from offlens.formats.flat import read_flat
from offlens.formats.hdf5.arrays import read_array
from offlens.formats.hdf5.links import Hdf5Files
from offlens.formats.infer.roles import Reading, without_aliases
from offlens.formats.limits import Budget
from offlens.formats.options import ReadOptions


def read_hdf5(path: Path, options: ReadOptions) -> Reading:
    budget = Budget()
    with Hdf5Files(path) as files:

        def read(name: str) -> Array:
            return read_array(files, name, budget)

        keys = files.names()
        if "actions_0" in keys and "terminated_0" in keys:
            return _read_d3rlpy_2(read, keys, options)
        arrays = files.arrays()
        stated = _d3rlpy_1_actions(read("discrete_action")) if "discrete_action" in arrays else None
        return read_flat("HDF5", without_aliases(arrays, options), read, options, stated)


def _d3rlpy_1_actions(flag: Array) -> ActionSpace | None:
    """The file states the kind of its actions, and no more."""
    if flag.shape != ():
        return None
    return DiscreteActions(()) if flag else ContinuousActions((), ())


def _read_d3rlpy_2(
    read: Callable[[str], Array], keys: Sequence[str], options: ReadOptions
) -> Reading:
    numbers = sorted(
        {int(found[1]) for key in keys if (found := re.match(r"(?:act|observat)ions_(\d+)", key))}
    )
    episodes = [f"episode {number}" for number in numbers]
    templates = {"actions": "actions_{}", "rewards": "rewards_{}"}
    for key in keys:
        if part := re.fullmatch(r"observations_0(?:_(\d+))?", key):
            name = "observations" if part[1] is None else f"observations/{part[1]}"
            templates[name] = key.replace("_0", "_{}", 1)
    arrays = {
        name: Stacked.of(name, [read(key.format(n)) for n in numbers], episodes)
        for name, key in templates.items()
    }
    lengths = arrays["actions"].lengths
    terminated = np.array([read(f"terminated_{n}").any() for n in numbers])
    for name, flags in (("terminations", terminated), ("truncations", ~terminated)):
        arrays[name] = Stacked(np.repeat(flags, lengths), lengths)
    return read_episodes("d3rlpy 2", episodes, arrays, [], options)
