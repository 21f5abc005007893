"""offlens evaluate: how good stored policies are."""

import json
from pathlib import Path
from typing import Annotated, Any

import typer
from rich.console import Console
from rich.table import Table

from offlens.errors import InputError, needs_extra


def command(
    folder: Annotated[Path, typer.Argument(metavar="DIR", help="A model's folder.")],
    env: Annotated[
        str | None, typer.Option(metavar="ID", help="A Gymnasium id; by default, training's.")
    ] = None,
    episodes: Annotated[int, typer.Option(min=2, help="Fresh episodes per policy.")] = 50,
    as_json: Annotated[bool, typer.Option("--json", help="An object per policy.")] = False,
) -> None:
    """Score stored policies on fresh episodes."""
    with needs_extra("study"):
        from offlens.agents.environments import named_environment
        from offlens.agents.evaluating import evaluate_in_env
        from offlens.agents.fitting import require_fit
        from offlens.agents.model import read_model

    model = read_model(folder)
    spec = model.card.env if env is None else named_environment(env).spec
    if spec is None:
        raise InputError(f"{folder} was trained with no environment: pass --env")
    if env is None and ":" in spec.id:
        # Such an id imports a module, which a file from elsewhere must not decide.
        raise InputError(f"{folder} names the environment {spec.id!r}: pass --env to allow that")
    require_fit(str(folder), model.card.encoding.shape, model.best.space, spec)
    rows = evaluate_in_env(model, spec, episodes, "scoring")
    rows = [row | {"mean_return": row["return_best"]} for row in rows]
    if as_json:
        print(json.dumps(rows, indent=1))
    else:
        _print_table(rows, ["mean_return", "standard_error", "return_last", "best_update"])


def _print_table(rows: list[dict[str, Any]], scores: list[str]) -> None:
    """Best first, by the first of `scores`."""
    varying = [key for key in ("run", "dataset", "setting") if len({row[key] for row in rows}) > 1]
    columns = ["algorithm", *varying, "seed", *scores]
    table = Table(*(name.replace("_", " ") for name in columns), box=None)
    for row in sorted(rows, key=lambda row: (row[scores[0]] is None, -(row[scores[0]] or 0))):
        missing = "diverged" if row["diverged"] else "-"
        cells = (missing if row[name] is None else row[name] for name in columns)
        table.add_row(*(f"{cell:.4g}" if isinstance(cell, float) else str(cell) for cell in cells))
    Console(markup=False, highlight=False, emoji=False, width=1000).print(table)  # Cut no cell.
