"""What `offlens measure` and `offlens check` share: options, and opening datasets."""

import os
import sys
from pathlib import Path
from typing import Annotated

import typer

from offlens._util.errors import InputError
from offlens.cli.reading import DATA_HELP, load_dataset, printable
from offlens.data.stream import StreamedDataset, streamed
from offlens.formats.native.seal import has_seal
from offlens.formats.options import ReadOptions
from offlens.measures.measuring import check_options, require_same_layout
from offlens.measures.returns import ReturnRange

DatasetsArgument = Annotated[list[str], typer.Argument(metavar="DATA...", help=DATA_HELP)]
ReferenceOption = Annotated[
    str | None, typer.Option(metavar="DATA", help="The dataset whose coverage is a SACo of 1.")
]
MinReturnOption = Annotated[
    float | None, typer.Option(metavar="X", help="The return at TQ 0: a random policy's.")
]
MaxReturnOption = Annotated[
    float | None, typer.Option(metavar="Y", help="The return at TQ 1: the best known policy's.")
]
DiscountOption = Annotated[
    float | None, typer.Option(metavar="G", help="The discount in returns; 1 unless given.")
]
BinsOption = Annotated[
    int | None,
    typer.Option(metavar="N", help="Bin continuous values by N evenly spaced edges per axis."),
]


def checked_range(low: float | None, high: float | None) -> ReturnRange:
    check_options(min_return=low, max_return=high)
    if low is not None and high is not None and high <= low:
        raise InputError(f"--max-return ({high:g}) must be above --min-return ({low:g})")
    return ReturnRange(low, high)


def open_dataset(
    path: str, reading: ReadOptions, reference: StreamedDataset | None = None
) -> StreamedDataset:
    """Stream offlens's own files, and load any other."""
    own = os.access(path, os.R_OK) and Path(path).is_file() and has_seal(Path(path))
    if own and reading.declared_kind is None:
        from offlens.formats.native.stream import stream_file  # Some formats need no polars.

        dataset = stream_file(Path(path))
        print(printable(f"{path}: {dataset.steps:,} steps; offlens Parquet"), file=sys.stderr)
    else:
        dataset = streamed(load_dataset(path, reading))
    if reference:
        try:
            require_same_layout(dataset, reference)
        except InputError as error:
            raise InputError(f"{path}: {error}") from error
    return dataset


def aligned(rows: list[list[str]], left: int) -> str:
    """A table whose first `left` columns are flush left, and the rest flush right."""
    rows = [[printable(cell) for cell in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    sides = "<" * left + ">" * (len(widths) - left)
    cells = ((f"{c:{s}{w}}" for c, s, w in zip(row, sides, widths, strict=True)) for row in rows)
    return "\n".join("  ".join(line).rstrip() for line in cells)


def short_names(paths: list[str]) -> list[str]:
    """Each path's last part, with as many folders before it as tell it from the others."""
    parts = [Path(os.path.abspath(path)).parts for path in paths]  # noqa: PTH100 (keeps links)

    def shortest(own: tuple[str, ...]) -> str:
        depth = 1
        while any(other != own and other[-depth:] == own[-depth:] for other in parts):
            depth += 1
        return Path(*own[-depth:]).as_posix()

    return [shortest(own) for own in parts]
