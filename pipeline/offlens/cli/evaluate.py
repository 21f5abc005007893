"""offlens evaluate: how good stored policies are, in an environment or by logged data."""

import json
import sys
from pathlib import Path
from typing import Annotated, Any

import typer

from offlens._util.errors import InputError, needs_extra
from offlens.cli.measuring import aligned
from offlens.cli.reading import load_dataset, with_read_options
from offlens.data.dataset import Ending
from offlens.formats.options import ReadOptions
from offlens.measures.measuring import check_options

Rows = list[dict[str, Any]]

_PLAYED = ["mean_return", "standard_error", "return_last", "best_update"]
_ESTIMATED = ["estimated_value", "95%_interval", "unsupported", "best_update"]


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
    as_json: Annotated[bool, typer.Option("--json", help="An object per policy.")] = False,
    *,
    reading: ReadOptions,
) -> None:
    """Rank stored policies: on fresh episodes, or with --data by fitted Q evaluation."""
    if data is not None and env is not None:
        raise InputError("pass --env or --data, not both")
    if data is None and discount is not None:
        raise InputError("--discount goes with --data: returns in an environment are undiscounted")
    with needs_extra("study"):
        if data is None:
            tables = [_play(folder, env, episodes) for folder in folders]
        else:
            tables = _estimate(folders, data, reading, discount)
    rows = [
        {"model": str(folder)} | row
        for folder, table in zip(folders, tables, strict=True)
        for row in table
    ]
    if as_json:
        print(json.dumps(rows, indent=1))
    elif data is None:
        print(_table(rows, _PLAYED))
    else:
        print(_table([row | _estimate_cells(row) for row in rows], _ESTIMATED))
        logged, used = rows[0]["logged_value"], rows[0]["discount"]
        print(f"\nThe logged behaviour's value is {logged:.4g}, with a discount of {used:g}.")
    if data is not None:
        _warn(rows)


def _play(folder: Path, env: str | None, episodes: int) -> Rows:
    from offlens.envs.catalogue import named_environment
    from offlens.evaluation.scores import evaluate_in_env
    from offlens.policies.matching import require_fit
    from offlens.policies.model import read_model

    model = read_model(folder)
    spec = model.card.env if env is None else named_environment(env).spec
    if spec is None:
        raise InputError(f"{folder} was trained with no environment: pass --env or --data")
    if env is None and ":" in spec.id:
        # Such an id imports a module, which a file from elsewhere must not decide.
        raise InputError(f"{folder} names the environment {spec.id!r}: pass --env to allow that")
    require_fit(str(folder), model.card.encoding.shape, model.best.space, spec)
    rows = evaluate_in_env(model, spec, episodes, "scoring")
    return [row | {"mean_return": row["return_best"]} for row in rows]


def _estimate(
    folders: list[Path], data: str, reading: ReadOptions, discount: float | None
) -> list[Rows]:
    from offlens.evaluation.estimates import evaluate_on_data, in_model_terms
    from offlens.evaluation.fqe.log import can_estimate
    from offlens.policies.model import read_model

    models = [read_model(folder) for folder in folders]
    if discount is None:
        discount, *others = {model.card.discount for model in models}
        if others:
            raise InputError("the models were trained with different discounts: pass --discount")
    check_options(discount=discount)
    dataset = load_dataset(data, reading)
    if not can_estimate(dataset):
        lacks = "rewards" if dataset.rewards is None else "step with a known outcome"
        raise InputError(f"{data} has no {lacks}, so it cannot judge a policy")
    if discount == 1 and (dataset.endings == Ending.TRUNCATED).any():
        raise InputError(f"{data} has time limits, past which a value needs a --discount below 1")
    if len({model.card.observation_columns for model in models} - {None}) > 1:
        raise InputError("the models take different observation columns: evaluate them apart")
    for folder, model in zip(folders, models, strict=True):
        dataset = in_model_terms(dataset, model.card, str(folder))
    return evaluate_on_data(models, dataset, discount, "estimating")


def _estimate_cells(row: dict[str, Any]) -> dict[str, str | None]:
    low, high, share = row["interval_low"], row["interval_high"], row["unsupported_share"]
    return {
        "95%_interval": None if low is None else f"{low:.4g} to {high:.4g}",
        "unsupported": None if share is None else "! " * (not row["vouched"]) + f"{share:.1%}",
    }


def _warn(rows: Rows) -> None:
    if doubted := sum(row["vouched"] is False for row in rows):
        print(
            f"warning: the data cannot vouch for {doubted} of the {len(rows)} policies, which "
            "often take actions that it does not support. Their estimates are lowered for that.",
            file=sys.stderr,
        )
    if not rows[0]["held_out_episodes"]:
        print("warning: there are too few episodes to hold out, so no intervals.", file=sys.stderr)


def _table(rows: Rows, scores: list[str]) -> str:
    """Best first, by the first of `scores`."""
    names = ("model", "run", "dataset", "setting")
    labels = ["algorithm", *(key for key in names if len({row[key] for row in rows}) > 1), "seed"]
    lines = [[name.replace("_", " ") for name in (*labels, *scores)]]
    for row in sorted(rows, key=lambda row: (row[scores[0]] is None, -(row[scores[0]] or 0))):
        missing = "diverged" if row["diverged"] else "-"
        cells = (missing if row[name] is None else row[name] for name in (*labels, *scores))
        lines.append([f"{cell:.4g}" if isinstance(cell, float) else str(cell) for cell in cells])
    return aligned(lines, left=len(labels))
