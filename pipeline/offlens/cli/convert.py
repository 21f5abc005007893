"""offlens convert"""

import sys
from pathlib import Path
from typing import Annotated

import typer

from offlens.cli.reading import DataArgument, load_dataset, with_read_options
from offlens.datasets.options import ReadOptions
from offlens.datasets.sources import SUFFIXES, is_minari, source_files
from offlens.errors import InputError
from offlens.files import refuse_overwrite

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
    _protect(data, out, to_parquet)
    refuse_overwrite(out, force)
    dataset = load_dataset(data, reading)
    if to_parquet:
        from offlens.datasets.parquet import write_dataset

        write_dataset(dataset, out)
    else:
        from offlens.datasets.minari_writer import write_minari

        for note in write_minari(dataset, out):
            print(f"In the Minari dataset, {note}.", file=sys.stderr)
    print(out)


def _protect(data: str, out: Path, to_parquet: bool) -> None:
    """Even --force replaces only a dataset of the same kind, and never the one being read."""
    target = out.resolve()
    if any(file.resolve().is_relative_to(target) for file in source_files(data)):
        raise InputError(f"writing {out} would replace the data being read: choose another path")
    if out.is_dir():
        contents = [entry.name for entry in out.iterdir()]
        only_minari = contents == ["data"] and is_minari(out / "data")
        if to_parquet or (contents and not only_minari):
            raise InputError(f"{out} is a folder with other contents: choose another path")
    elif out.exists() and not to_parquet:
        raise InputError(f"{out} is a file, and a Minari dataset is a folder: choose another path")
