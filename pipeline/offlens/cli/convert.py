"""offlens convert"""

import sys
from pathlib import Path
from typing import Annotated

import typer

from offlens._util.claims import claimed
from offlens._util.errors import InputError
from offlens.cli.reading import DataArgument, load_dataset, with_read_options
from offlens.formats.options import ReadOptions
from offlens.formats.sources import SUFFIXES, source_files

_MINARI_FILES = "data/main_data.hdf5", "data/metadata.json"
_OUT_HELP = "NAME.parquet for offlens's own format; a name without a suffix for a Minari folder."


@with_read_options
def command(
    data: DataArgument,
    out: Annotated[Path, typer.Argument(metavar="OUT", help=_OUT_HELP)],
    force: Annotated[bool, typer.Option("--force", help="Replace OUT if it exists.")] = False,
    *,
    reading: ReadOptions,
) -> None:
    """Write a dataset in offlens's own format, which is the quickest to read, or in Minari's."""
    to_parquet = SUFFIXES.get(out.suffix.lower()) == "Parquet"
    if not to_parquet and out.suffix[1:2].isalpha():
        raise InputError(f"cannot write {out.suffix} files. OUT is {_OUT_HELP}")
    with claimed(out, force, source_files(data), () if to_parquet else _MINARI_FILES):
        dataset = load_dataset(data, reading)
        if to_parquet:
            from offlens.formats.native.parquet import write_dataset

            write_dataset(dataset, out)
        else:
            from offlens.formats.minari.writer import write_minari

            for note in write_minari(dataset, out):
                print(f"In the Minari dataset, {note}.", file=sys.stderr)
    print(out)
