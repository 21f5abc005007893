"""HDF5 files: flat arrays, and d3rlpy 2's dumps."""

import math
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import h5py
import numpy as np

from offlens.datasets.columns import Array
from offlens.datasets.episodic import Stacked, read_episodes
from offlens.datasets.flat import read_flat
from offlens.datasets.limits import Budget
from offlens.datasets.options import ReadOptions
from offlens.datasets.roles import Reading
from offlens.datasets.spaces import ActionSpace, ContinuousActions, DiscreteActions
from offlens.errors import InputError


def array_names(group: Any) -> list[str]:
    """The paths of the arrays below a group. Links to other files are not followed."""
    names: list[str] = []
    group.visititems(
        lambda name, node: names.append(name) if isinstance(node, h5py.Dataset) else None
    )
    return [name for name in names if isinstance(name, str)]  # A name that is not UTF-8 is bytes.


def read_array(file: Any, name: str, budget: Budget) -> Array:
    # h5py's low-level calls: with thousands of short episodes, its objects cost more than the data.
    try:
        stored = h5py.h5d.open(file.id, name.encode())
    except KeyError as error:
        raise InputError(f"{name!r} is missing") from error
    shape, dtype = stored.shape, stored.dtype
    budget.claim(math.prod(shape) * dtype.itemsize, f"{name!r}, of shape {shape},")
    if dtype.kind not in "biuf":
        return np.asarray(file[name][()])
    values = np.empty(shape, dtype)
    stored.read(h5py.h5s.ALL, h5py.h5s.ALL, values)
    return values


def read_hdf5(path: Path, options: ReadOptions) -> Reading:
    budget = Budget()
    with h5py.File(path, "r") as file:
        if "actions_0" in file and "terminated_0" in file:
            return _read_d3rlpy_2(file, list(file), options, budget)
        return read_flat(
            "HDF5",
            array_names(file),
            lambda name: read_array(file, name, budget),
            options,
            _d3rlpy_1_actions(file),
        )


def _d3rlpy_1_actions(file: Any) -> ActionSpace | None:
    """The file states the kind of its actions, and no more."""
    flag = file.get("discrete_action")
    if not isinstance(flag, h5py.Dataset) or flag.shape != ():
        return None
    return DiscreteActions(()) if flag[()] else ContinuousActions((), ())


def _read_d3rlpy_2(file: Any, keys: Sequence[str], options: ReadOptions, budget: Budget) -> Reading:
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
        name: Stacked.of(name, [read_array(file, key.format(n), budget) for n in numbers], episodes)
        for name, key in templates.items()
    }
    lengths = arrays["actions"].lengths
    terminated = np.array([read_array(file, f"terminated_{n}", budget).any() for n in numbers])
    for name, flags in (("terminations", terminated), ("truncations", ~terminated)):
        arrays[name] = Stacked(np.repeat(flags, lengths), lengths)
    return read_episodes("d3rlpy 2", episodes, arrays, [], options)
