"""Arrays with a row per step, in NPZ or HDF5: D4RL, d3rlpy 1 and Stable-Baselines."""

import math
import zipfile
from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np
from numpy.lib import format as npy

from offlens._util.errors import InputError
from offlens.data.columns import Array, Column
from offlens.data.spaces import ActionSpace
from offlens.formats.infer.assemble import assemble
from offlens.formats.infer.roles import VECTOR_ROLES, Reading, account_of, assign_roles
from offlens.formats.limits import Budget
from offlens.formats.options import ReadOptions


def read_flat(
    layout: str,
    names: Sequence[str],
    read: Callable[[str], Array],
    options: ReadOptions,
    stated_actions: ActionSpace | None = None,
) -> Reading:
    """Only the arrays that have a role are read."""
    columns: dict[str, list[Column]] = {}
    for role, found in assign_roles(names, options).items():
        for name in found:
            values = read(name)
            # A lone value under a familiar name, such as env_id or episodes, is only a note.
            if values.ndim or role in (*VECTOR_ROLES, *options.columns):
                columns.setdefault(role, []).append(Column.of(name, values))
    dataset = assemble(columns, options, stated_actions=stated_actions)
    return Reading(dataset, account_of(layout, columns, names, dataset))


def read_npz(path: Path, options: ReadOptions) -> Reading:
    budget = Budget()
    with zipfile.ZipFile(path) as archive:

        def read(name: str) -> Array:
            with archive.open(f"{name}.npy") as member:
                old = npy.read_magic(member) == (1, 0)
                read_header = npy.read_array_header_1_0 if old else npy.read_array_header_2_0
                shape, _, dtype = read_header(member)
                if dtype.hasobject:
                    raise InputError(
                        f"{name!r} is an array of pickled objects, which could run code when "
                        "read: save it as a numeric array (np.stack), a dict as one array per key"
                    )
                budget.claim(math.prod(shape) * dtype.itemsize, f"{name!r}, of shape {shape},")
                member.seek(0)
                return np.asarray(npy.read_array(member, allow_pickle=False))

        names = [name[:-4] for name in archive.namelist() if name.endswith(".npy")]
        if not names:
            raise InputError(
                "it is a zip archive without NumPy arrays: save a spreadsheet as CSV, "
                "and tensors with np.savez"
            )
        return read_flat("NPZ", names, read, options)
