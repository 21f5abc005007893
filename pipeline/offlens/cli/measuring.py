"""The options that `offlens measure` and `offlens check` share."""

from typing import Annotated

import typer

from offlens.cli.reading import DATA_HELP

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
