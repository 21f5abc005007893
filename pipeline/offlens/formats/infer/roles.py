"""Which column is which, from the names that people and tools give them."""

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase

from offlens._util.errors import InputError
from offlens.data.columns import Column, natural_key
from offlens.data.dataset import Dataset
from offlens.data.spaces import DiscreteActions
from offlens.formats.options import ReadOptions

Roles = dict[str, list[str]]

_STATE = "(?:obs|observations?|states?|state_features?)"
# Patterns over plain names. The second of a pair counts only where the first finds nothing.
# Next observations come first, so that obs_next_0 is not taken for a part of the observation.
_USUAL = {
    "next_observation": (
        f"(?:next|new)_?{_STATE}|{_STATE}_?(?:next|prime|tp1)",
        "next_s|s_next|s_prime|sp",
    ),
    "observation": (f"(?:current_)?{_STATE}", "s|o"),
    "action": ("actions?|acts?", "a|acs|action_(?:id|index|taken|name)"),
    "reward": ("rewards?|rews?", "r"),
    "terminal": ("(?:is_?)?termina(?:ls?|teds?|tions?)", None),
    "timeout": (
        "(?:is_?)?(?:time_?outs?|timed_out|truncat(?:eds?|ions?)|trunc)",
        "(?:infos?_)?time_?limit_truncated",
    ),
    "done": ("(?:is_?)?dones?|episode_(?:terminals?|ends?|done)|is_last", None),
    "start": ("episode_starts?|is_first", None),
    "episode": (
        "(?:episode|eps?|traj|trajectory)_?(?:ids?|idx|index|number|num|no)|episodes?",
        "ep|traj|trajectory",
    ),
    "step": (
        "(?:time_?)?steps?|step_?(?:id|idx|index|number|num)|episode_step|transition_number",
        "t|frame_index",
    ),
    "stream": ("env_?(?:id|idx|index)", "agent_(?:id|index)"),
}
VECTOR_ROLES = ("observation", "next_observation", "action")


@dataclass(frozen=True)
class Reading:
    """A dataset, and an account of how its file was understood."""

    dataset: Dataset
    account: str


def plain(name: str) -> str:
    """'Episode ID', 'episodeId' and 'episode-id' are all 'episode_id'."""
    return re.sub(r"[\W_]+", "_", re.sub("(?<=[a-z])(?=[A-Z])", "_", name).casefold()).strip("_")


def is_known(name: str, options: ReadOptions) -> bool:
    """Whether a line with this cell looks like a header."""
    asked = (pattern for patterns in options.columns.values() for pattern in patterns)
    return any(_matching(pattern, [name]) for pattern in asked) or any(
        re.fullmatch(f"(?:{usual})_?[0-9]*", plain(name)) for usual, _ in _USUAL.values()
    )


def assign_roles(names: Sequence[str], options: ReadOptions) -> Roles:
    roles = {role: _asked(role, patterns, names) for role, patterns in options.columns.items()}
    if roles.get("observation") and "next_observation" not in roles:
        following = [_matching(f"next_{name}", names) for name in roles["observation"]]
        if all(following):
            roles["next_observation"] = [name for found in following for name in found]
    for role in _USUAL:
        if role not in roles:
            taken = {name for found in roles.values() for name in found}
            roles[role] = _usual(role, [name for name in names if name not in taken])
    for role in ("observation", "action"):
        if not roles[role]:
            raise InputError(
                f"found no {role} among {_listed(names, 12) or 'its columns'}: "
                f"name it with --column {role}=NAME"
            )
    order = ["observation", *(role for role in _USUAL if role != "observation")]
    return {role: roles[role] for role in order if roles[role]}


def without_aliases(arrays: Mapping[str, int | None], options: ReadOptions) -> list[str]:
    """Two names for one array are not two candidates for its role. Equal numbers mark them."""
    aliases = set()
    for role, patterns in _USUAL.items():
        for pattern in filter(None, () if role in options.columns else patterns):
            seen = set()
            for names in _families(role, pattern, list(arrays), "observation" in role).values():
                numbers = tuple(arrays[name] for name in names)
                if numbers in seen and None not in numbers:
                    aliases.update(names)
                seen.add(numbers)
    return [name for name in arrays if name not in aliases]


def _matching(pattern: str, names: Sequence[str]) -> list[str]:
    if pattern in names:
        return [pattern]
    wanted = pattern.casefold().replace("[", "[[]")
    forms = (wanted, f"{wanted}/*")  # A group or a struct stands for its members.
    found = [name for name in names if any(fnmatchcase(name.casefold(), form) for form in forms)]
    return sorted(found, key=natural_key)


def _asked(role: str, patterns: Sequence[str], names: Sequence[str]) -> list[str]:
    found = []
    for pattern in patterns:
        if not (matches := _matching(pattern, names)):
            raise InputError(f"there is no column {pattern!r} among {_listed(names, 12)}")
        found += matches
    if len(found) > 1 and role not in VECTOR_ROLES:
        raise InputError(f"--column {role} takes one column, not {_listed(found)}")
    return found


def _usual(role: str, names: Sequence[str]) -> list[str]:
    usual, fallback = _USUAL[role]
    families = _families(role, usual, names, named_parts="observation" in role)
    # Beside obs, obs_speed is a note; beside obs_0 and obs_1 it may as well be a part.
    if firm := {key: found for key, found in families.items() if not key.endswith("*")}:
        families = {k: found for k, found in families.items() if k in firm or f"{k[:-1]}#" in firm}
    if not families and fallback:
        families = _families(role, fallback, names, named_parts=False)
    if len(families) > 1:
        choices = " or ".join(_listed(found, 2) for found in families.values())
        raise InputError(f"the {role} could be {choices}: choose with --column {role}=NAME")
    return sorted(next(iter(families.values()), []), key=lambda name: natural_key(plain(name)))


def _families(
    role: str, pattern: str, names: Sequence[str], named_parts: bool
) -> dict[str, list[str]]:
    """Names that would fill the role together: one name, a group's members, or a series."""
    families: dict[str, list[str]] = {}
    for name in names:
        group, slash, _ = name.partition("/")
        if re.fullmatch(pattern, plain(name)):
            key = name
        elif role not in VECTOR_ROLES:
            continue
        elif slash and re.fullmatch(pattern, plain(group)):
            key = f"{group}/"
        elif series := re.fullmatch(f"({pattern})(?:_?[0-9]+)+", plain(name)):
            key = f"{series[1]}#"
        elif named_parts and (series := re.fullmatch(f"({pattern})_.+", plain(name))):
            key = f"{series[1]}*"
        else:
            continue
        families.setdefault(key, []).append(name)
    return families


def _listed(names: Iterable[str], most: int = 4) -> str:
    shown = [
        name if re.fullmatch(r"[\w./\[\]-]{1,60}", name) else repr(name[:60]) for name in names
    ]
    if len(shown) > most:
        return f"{', '.join(shown[: most - 1])} ... {shown[-1]} ({len(shown)} in all)"
    return ", ".join(shown)


def account_of(
    layout: str, columns: Mapping[str, Sequence[Column]], names: Sequence[str], dataset: Dataset
) -> str:
    """What each column was taken for, and what was skipped."""
    taken = {
        role: [part.name for part in parts if part.words is None or "observation" not in role]
        for role, parts in columns.items()
    }
    used = {name for found in taken.values() for name in found}
    space = dataset.action_space
    kind = "discrete values" if isinstance(space, DiscreteActions) else "continuous"
    notes = {"action": f" ({space.size} {kind})"}
    clauses = [f"{role} = {_listed(found)}{notes.get(role, '')}" for role, found in taken.items()]
    if skipped := [name for name in names if name not in used]:
        clauses.append(f"skipped {_listed(skipped, 10)}")
    return "; ".join([layout, *clauses])
