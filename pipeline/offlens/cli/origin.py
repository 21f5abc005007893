"""offlens origin: how a dataset was made."""

import json
from pathlib import Path
from typing import Annotated

import typer


def command(file: Annotated[Path, typer.Argument(help="A dataset in offlens's format.")]) -> None:
    """Print a dataset's environment, scheme, seed and library versions, as JSON."""
    from offlens.formats.native.parquet import open_table

    origin = open_table(file)[1].origin
    # A grid world's visit counts are for the report, and would bury the rest.
    print(json.dumps({key: value for key, value in origin.items() if key != "visits"}, indent=1))
