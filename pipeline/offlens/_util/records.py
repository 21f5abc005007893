"""Frozen, validated records, and one-line errors for values that do not fit them."""

import json
from difflib import get_close_matches
from typing import Annotated, Any, TypeVar, get_args

from pydantic import BaseModel, ConfigDict, Field, ValidationError

from offlens._util.errors import InputError

Share = Annotated[float, Field(ge=0, le=1)]


class Record(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)


R = TypeVar("R", bound=Record)


def parse(kind: type[R], values: Any, where: str = "") -> R:
    """Validate plain values. `where` is the dotted path at which the user wrote them."""
    try:
        # Strict JSON rules take a list for a tuple and 1 for 1.0, but never `true` or "5" for 5.
        return kind.model_validate_json(json.dumps(_plain(values), default=str), strict=True)
    except ValidationError as error:
        problem = min(error.errors(), key=lambda found: found["type"] != "extra_forbidden")
    keys = [str(key) for key in problem["loc"]]
    path = ".".join(filter(None, [where, *keys]))
    if problem["type"] == "extra_forbidden":
        raise InputError(f"{path}: {unknown('parameter', keys[-1], _fields_at(kind, keys[:-1]))}")
    message = problem["msg"].removeprefix("Value error, ")
    if problem["type"] not in ("missing", "value_error"):
        message = f"{message[0].lower()}{message[1:]}, not {problem['input']!r}"
    raise InputError(f"{path}: {message}" if path else message)


def unknown(what: str, name: str, known: list[str]) -> str:
    close = get_close_matches(name, known, n=1)
    hint = f"did you mean {close[0]}?" if close else f"choose from {', '.join(known)}"
    return f"unknown {what}; {hint}"


def _plain(value: Any) -> Any:
    if hasattr(value, "tolist"):
        value = value.tolist()
    if isinstance(value, dict):
        return {str(key): _plain(entry) for key, entry in value.items()}
    if isinstance(value, list | tuple):
        return [_plain(entry) for entry in value]
    # People write counts as 1e5. A float field takes the whole number just as well.
    return (
        int(value)
        if isinstance(value, float) and value.is_integer() and abs(value) < 1e15
        else value
    )


def _fields_at(kind: Any, keys: list[str]) -> list[str]:
    for key in keys:
        # A key that is no field is the user's own name for an entry of a mapping.
        if key in kind.model_fields:
            annotation = kind.model_fields[key].annotation
            parts = (annotation, *get_args(annotation))
            kind = next(part for part in parts if hasattr(part, "model_fields"))
    return list(kind.model_fields)
