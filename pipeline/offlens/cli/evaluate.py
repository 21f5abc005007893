"""offlens evaluate: how good stored policies are, in an environment or by logged data."""

import json
import sys
from pathlib import Path
from typing import Annotated

import typer

from offlens._util.errors import needs_extra
from offlens.cli.reading import with_read_options
from offlens.formats.options import ReadOptions


@with_read_options
def command(
    folders: Annotated[list[Path], typer.Argument(metavar="DIR...", help="Models' folders.")],
    env: Annotated[
        str | None, typer.Option(metavar="ID", help="A Gymnasium id; by default, training's.")
    ] = None,
    episodes: Annotated[int, typer.Option(min=2, help="Fresh episodes per policy.")] = 50,
    data: Annotated[
        str | None, typer.Option("--data", metavar="DATA", help="Estimate from this dataset.")
    ] = None,
    discount: Annotated[
        float | None, typer.Option(metavar="G", help="With --data; by default, training's.")
    ] = None,
    last: Annotated[
        bool, typer.Option("--last", help="The final weights, not the best checkpoint.")
    ] = False,
    as_json: Annotated[bool, typer.Option("--json", help="An object per policy.")] = False,
    *,
    reading: ReadOptions,
) -> None:
    """Rank stored policies: on fresh episodes, or with --data by fitted Q evaluation."""
    with needs_extra("study"):
        from offlens.api.evaluate import evaluate
    ranking = evaluate(
        folders, data, env=env, episodes=episodes, discount=discount, last=last, **reading.to_json()
    )
    print(json.dumps(ranking.rows, indent=1) if as_json else ranking.table())
    for warning in ranking.warnings:
        print(warning, file=sys.stderr)
