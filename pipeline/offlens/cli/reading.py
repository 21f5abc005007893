"""The options that every command has for reading a dataset."""

import functools
import inspect
from collections.abc import Callable
from typing import Annotated, Any

import typer

from offlens._util.errors import InputError
from offlens.cli.terminal import in_terminal
from offlens.formats.options import ROLES, ReadOptions

DATA_HELP = "A file, a folder or quoted glob of parts, or a local Minari id."
DataArgument = Annotated[str, typer.Argument(metavar="DATA", help=DATA_HELP)]


def _option(flag: str, metavar: str | None, text: str) -> Any:
    return typer.Option(flag, metavar=metavar, help=text, rich_help_panel="Reading the data")


ColumnOption = Annotated[
    list[str] | None,
    _option(
        "--column",
        "ROLE=NAME",
        f"What a column holds; repeatable. Roles: {', '.join(ROLES)}. "
        "NAME may be a,b,c or obs_*, or empty to use no column.",
    ),
]
HorizonOption = Annotated[
    int | None, _option("--horizon", "STEPS", "The time limit, where the data does not flag it.")
]
ActionKindOption = Annotated[
    str | None, _option("--action-kind", "KIND", "discrete or continuous.")
]
ActionCountOption = Annotated[
    int | None, _option("--action-count", "N", "The number of discrete actions, seen or not.")
]
ActionLowOption = Annotated[
    str | None, _option("--action-low", "X,...", "The lower bound of continuous actions.")
]
ActionHighOption = Annotated[
    str | None, _option("--action-high", "X,...", "The upper bound of continuous actions.")
]
RepeatedIdsOption = Annotated[
    str | None,
    _option("--repeated-ids", "HOW", "An id that comes back is one episode (join) or new (split)."),
]
DecimalOption = Annotated[
    str | None, _option("--decimal", "MARK", "The decimal mark in a text file: . or ,")
]
AcceptJpegOption = Annotated[
    bool, _option("--accept-jpeg", None, "Read small Minari observations that JPEG has altered.")
]


def read_options(
    column: ColumnOption = None,
    horizon: HorizonOption = None,
    action_kind: ActionKindOption = None,
    action_count: ActionCountOption = None,
    action_low: ActionLowOption = None,
    action_high: ActionHighOption = None,
    repeated_ids: RepeatedIdsOption = None,
    decimal: DecimalOption = None,
    accept_jpeg: AcceptJpegOption = False,
) -> ReadOptions:
    columns: dict[str, list[str]] = {}
    for entry in column or []:
        role, equals, names = entry.partition("=")
        if not equals:
            raise InputError(f"--column takes ROLE=NAME, such as reward=score, not {entry!r}")
        columns.setdefault(role.strip(), []).extend(name.strip() for name in names.split(","))
    low, high = (None if text is None else text.split(",") for text in (action_low, action_high))
    return ReadOptions.from_json(
        {
            "columns": columns,
            "horizon": horizon,
            "action_kind": action_kind,
            "action_count": action_count,
            "action_low": low,
            "action_high": high,
            "repeated_ids": repeated_ids,
            "decimal": decimal,
            "accept_jpeg": accept_jpeg,
        }
    )


def with_read_options(command: Callable[..., None]) -> Callable[..., None]:
    """Offer all of the options above, and hand them to the command as its `reading` parameter."""
    shared = inspect.signature(read_options).parameters
    own = inspect.signature(command, eval_str=True).parameters
    parameters = [
        parameter.replace(kind=inspect.Parameter.KEYWORD_ONLY)
        for parameter in (*own.values(), *shared.values())
        if parameter.name != "reading"
    ]

    @functools.wraps(command)
    @in_terminal()
    def wrapper(**arguments: Any) -> None:
        reading = read_options(**{name: arguments.pop(name) for name in shared})
        command(**arguments, reading=reading)

    wrapper.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    wrapper.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    return wrapper
