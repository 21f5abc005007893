"""The options that every command has for reading a dataset.

@with_read_options
def command(data: DataArgument, *, reading: ReadOptions) -> None:
    dataset = load_dataset(data, reading)
"""

import functools
import inspect
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any

import typer

from offlens._util.errors import InputError
from offlens.data.dataset import Dataset, Ending
from offlens.formats.load import read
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
    def wrapper(**arguments: Any) -> None:
        reading = read_options(**{name: arguments.pop(name) for name in shared})
        command(**arguments, reading=reading)

    wrapper.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    wrapper.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    return wrapper


def load_dataset(path: str | Path, options: ReadOptions) -> Dataset:
    """Load a dataset, and say on stderr what each column was taken for and what was skipped."""
    reading = read(path, options)
    dataset = reading.dataset
    cut = int((dataset.endings == Ending.CUT).sum())
    episodes = f"{len(dataset.endings) - cut:,} whole" + (f" and {cut:,} partial" if cut else "")
    line = f"{path}: {dataset.steps:,} steps, {episodes} episodes; {reading.account}"
    print(printable(line), file=sys.stderr)
    return dataset


def printable(text: str) -> str:
    """Names come from files, and must not steer the terminal."""
    return "".join(c if c.isprintable() else ascii(c)[1:-1] for c in text)
