"""offlens check: fail when datasets' measures leave a committed baseline."""

from pathlib import Path
from typing import Annotated

import typer

from offlens._util.text import printable
from offlens.api.check import check
from offlens.cli import measuring as shared
from offlens.cli.changes import as_markdown, as_text
from offlens.cli.reading import with_read_options
from offlens.formats.options import ReadOptions


@with_read_options
def command(
    data: shared.DatasetsArgument,
    baseline: Annotated[
        Path,
        typer.Option(metavar="FILE", help="The measures to keep, and the options behind them."),
    ],
    update: Annotated[bool, typer.Option("--update", help="Write the baseline.")] = False,
    tolerance: Annotated[
        list[str] | None,
        typer.Option(metavar="MEASURE=T", help="Such as tq=0.02, saco=5% or all=1%; repeatable."),
    ] = None,
    markdown: Annotated[bool, typer.Option("--markdown", help="Print Markdown.")] = False,
    reference: shared.ReferenceOption = None,
    min_return: shared.MinReturnOption = None,
    max_return: shared.MaxReturnOption = None,
    discount: shared.DiscountOption = None,
    bins: shared.BinsOption = None,
    *,
    reading: ReadOptions,
) -> None:
    """Compare datasets' measures with a baseline, and exit with 1 if any moved or is missing."""
    entries = (entry.partition("=") for entry in tolerance or [])
    result = check(
        [*data],
        baseline,
        update=update,
        tolerance={measure.strip(): value.strip() for measure, _, value in entries},
        reference=reference,
        min_return=min_return,
        max_return=max_return,
        discount=discount,
        bins=bins,
        **reading.to_json(),
    )
    if update:
        print(printable(f"Wrote the measures of {', '.join(result.datasets)} to {baseline}."))
    else:
        print((as_markdown if markdown else as_text)(result.changes, len(result.datasets)))
    if not result:
        raise typer.Exit(1)
