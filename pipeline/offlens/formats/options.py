"""What a user can say about a file when the file itself leaves room for doubt."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field, fields
from typing import Any

from offlens._util.errors import InputError
from offlens.formats.limits import MAX_ACTION_COUNT

ROLES = (
    "observation",
    "action",
    "reward",
    "next_observation",
    "terminal",
    "timeout",
    "done",
    "start",
    "episode",
    "step",
    "stream",
)
_CHOICES = {
    "action_kind": ("discrete", "continuous"),
    "repeated_ids": ("join", "split"),
    "decimal": (".", ","),
}


@dataclass(frozen=True)
class ReadOptions:
    """Plain values only, so that params.yaml and baseline files can store them."""

    # Role -> a name, or several; `*` matches any text, and "" says that no column has the role.
    columns: Mapping[str, str | Sequence[str]] = field(default_factory=dict)
    horizon: int | None = None  # The time limit, in steps.
    action_kind: str | None = None  # "discrete" or "continuous"
    action_count: int | None = None
    action_low: float | Sequence[float] | None = None  # One bound for all axes, or one each.
    action_high: float | Sequence[float] | None = None
    repeated_ids: str | None = None  # An episode id that comes back: "join" or "split".
    decimal: str | None = None  # The decimal mark of a text file: "." or ",".
    accept_jpeg: bool = False  # Read small Minari observations that JPEG has altered.

    def __post_init__(self) -> None:
        # One spelling for each value, so that options read back from JSON compare equal.
        object.__setattr__(self, "columns", _column_lists(self.columns))
        for key in ("action_low", "action_high"):
            object.__setattr__(self, key, _bounds(key, getattr(self, key)))
        for key, choices in _CHOICES.items():
            if getattr(self, key) not in (None, *choices):
                raise InputError(f"{_flag(key)} must be {choices[0]!r} or {choices[1]!r}")
        for key, most in (("horizon", 10**12), ("action_count", MAX_ACTION_COUNT)):
            value = getattr(self, key)
            if value is None:
                continue
            if isinstance(value, bool) or not hasattr(value, "__index__") or not 1 <= value <= most:
                raise InputError(f"{_flag(key)} must be a whole number from 1 to {most:,}")
            object.__setattr__(self, key, int(value))
        if (self.action_low is None) != (self.action_high is None):
            raise InputError("--action-low and --action-high go together")
        if len(self._kinds()) > 1:
            raise InputError(
                "the options call the actions both discrete and continuous: "
                "--action-count is for the former, --action-low and --action-high for the latter"
            )

    def _kinds(self) -> set[str]:
        implied = [
            self.action_kind,
            self.action_count and "discrete",
            self.action_low and "continuous",
        ]
        return {kind for kind in implied if isinstance(kind, str)}

    @property
    def declared_kind(self) -> str | None:
        """The kind of action that the options state or imply."""
        return next(iter(self._kinds()), None)

    def to_json(self) -> dict[str, Any]:
        """The options that are set."""
        return {key: value for key, value in asdict(self).items() if value}

    @classmethod
    def from_json(cls, record: Mapping[str, Any]) -> "ReadOptions":
        known = [option.name for option in fields(cls)]
        for key in record:
            if key not in known:
                raise InputError(f"{key!r} is not a reading option; those are {', '.join(known)}")
        return cls(**record)


def _flag(key: str) -> str:
    return "--" + key.replace("_", "-")


def _column_lists(columns: Any) -> dict[str, list[str]]:
    if not isinstance(columns, Mapping):
        raise InputError("columns must map a role to a name or a list of names")
    lists = {}
    for role, names in columns.items():
        if role not in ROLES:
            raise InputError(f"{role!r} is not a column role; those are {', '.join(ROLES)}")
        names = names if isinstance(names, list | tuple) else [names]
        lists[role] = [str(name) for name in names if name not in ("", None)]
    return lists


def _bounds(key: str, value: Any) -> list[float] | None:
    if value is None:
        return None
    several = hasattr(value, "__len__") and not isinstance(value, str)
    try:
        bounds = [float(bound) for bound in (value if several else [value])]
    except (TypeError, ValueError):
        bounds = []
    if not bounds or not all(map(math.isfinite, bounds)):
        raise InputError(f"{_flag(key)} must be a finite number, or one for each axis")
    return bounds
