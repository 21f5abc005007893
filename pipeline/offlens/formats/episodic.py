"""Formats that store each episode apart: Minari and d3rlpy 2."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from offlens._util.errors import InputError
from offlens.data.columns import Array, Column, natural_key
from offlens.data.spaces import ActionSpace
from offlens.formats.infer.assemble import assemble
from offlens.formats.infer.roles import Reading, account_of
from offlens.formats.options import ReadOptions

_ROLES = {
    "observations": "observation",
    "actions": "action",
    "rewards": "reward",
    "terminations": "terminal",
    "truncations": "timeout",
}


@dataclass(frozen=True)
class Stacked:
    """One array of every episode, end to end."""

    values: Array
    lengths: Array

    @classmethod
    def of(cls, name: str, arrays: Sequence[Array], episodes: Sequence[str]) -> "Stacked":
        for episode, array in zip(episodes, arrays, strict=True):
            if array.ndim == 0 or array.shape[1:] != arrays[0].shape[1:]:
                raise InputError(
                    f"{episode} has {name} of shape {array.shape}, "
                    f"but {episodes[0]} has {arrays[0].shape}"
                )
        return cls(np.concatenate(arrays), np.array([len(array) for array in arrays]))


def has_role(name: str) -> bool:
    return name.partition("/")[0] in _ROLES


def read_episodes(
    layout: str,
    episodes: Sequence[str],
    arrays: Mapping[str, Stacked],
    skipped: Sequence[str],
    options: ReadOptions,
    stated_actions: ActionSpace | None = None,
) -> Reading:
    """`arrays` go by Minari's names, with the parts of a dict or tuple as `observations/key`."""
    names = sorted(arrays, key=natural_key)
    by_role = {
        role: [name for name in names if name.partition("/")[0] == key]
        for key, role in _ROLES.items()
    }
    for role in ("observation", "action"):
        if not by_role[role]:
            raise InputError(f"{episodes[0]} has no {role}s")
    lengths = arrays[by_role["action"][0]].lengths
    observed = arrays[by_role["observation"][0]].lengths
    has_finals = bool(2 * np.sum(observed == lengths + 1) >= len(lengths))
    for name in names:
        expected = lengths + (has_finals and name in by_role["observation"])
        if (wrong := arrays[name].lengths != expected).any():
            index = int(wrong.argmax())
            raise InputError(
                f"{episodes[index]} has {arrays[name].lengths[index]} {name} for "
                f"{lengths[index]} actions, where {expected[index]} are expected"
            )

    # Laid out as a table whose episodes close with a row that has only an observation.
    sizes = lengths + has_finals
    stops = np.cumsum(sizes)
    final_rows = np.zeros(stops[-1], np.bool_)
    final_rows[stops - 1] = has_finals
    if (lengths == 0).any():
        raise InputError(f"{episodes[int(lengths.argmin())]} has no steps")
    latest_step = np.cumsum(~final_rows) - 1

    def column(name: str, role: str) -> Column:
        values = arrays[name].values
        if has_finals and role != "observation":
            values = np.take(values, latest_step, axis=0)
        return Column.of(name, values)

    def locate(row: int) -> str:
        index = int(np.searchsorted(stops, row, side="right"))
        return f"{episodes[index]}, row {row - stops[index] + sizes[index]}"

    columns = {
        role: [column(name, role) for name in found] for role, found in by_role.items() if found
    }
    ids = Column("episode", np.repeat(np.arange(len(sizes)), sizes))
    dataset = assemble(
        columns | {"episode": [ids]},
        # The file's own episodes stand, whatever its flags or the options for tables say.
        replace(options, repeated_ids="join", horizon=None),
        locate=locate,
        final_rows=final_rows if has_finals else None,
        stated_actions=stated_actions,
    )
    return Reading(dataset, account_of(layout, columns, [*names, *skipped], dataset))
