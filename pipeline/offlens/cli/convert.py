"""offlens convert: a dataset in another format."""

from pathlib import Path
from typing import Annotated

import typer

from offlens.api.convert import convert
from offlens.cli.reading import DataArgument, with_read_options
from offlens.formats.options import ReadOptions
from offlens.formats.save import FORMATS


@with_read_options
def command(
    data: DataArgument,
    out: Annotated[Path, typer.Argument(metavar="OUT", help=FORMATS)],
    force: Annotated[bool, typer.Option("--force", help="Replace OUT if it exists.")] = False,
    *,
    reading: ReadOptions,
) -> None:
    """Write a dataset in offlens's own format, which is the quickest to read, or in Minari's."""
    convert(data, out, force=force, **reading.to_json())
    print(out)
