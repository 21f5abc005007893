"""offlens train: policies from one dataset."""

import json
from pathlib import Path
from typing import Annotated, Any

import typer

from offlens._util.errors import InputError, needs_extra
from offlens.cli.reading import DataArgument, with_read_options
from offlens.formats.options import ReadOptions


def _sweepable(text: str) -> Any:
    return typer.Option(metavar="X,...", help=f"{text} Several values are a sweep.")


@with_read_options
def command(
    data: DataArgument,
    algorithm: Annotated[str, typer.Option(metavar="KEY", help="Such as bc, cql, iql or cql_sac.")],
    out: Annotated[Path, typer.Option(metavar="DIR", help="The model's folder.")],
    env: Annotated[
        str | None, typer.Option(metavar="ID", help="A Gymnasium id to score checkpoints in.")
    ] = None,
    seeds: Annotated[int | None, typer.Option(help="Policies per setting.")] = None,
    seed: Annotated[int, typer.Option(help="The seed that theirs derive from.")] = 0,
    updates: Annotated[int | None, typer.Option(help="Gradient steps per policy.")] = None,
    hidden: Annotated[
        str | None, typer.Option(metavar="N,...", help="Hidden layer widths.")
    ] = None,
    batch_size: Annotated[int | None, typer.Option(help="Transitions per update.")] = None,
    discount: Annotated[float | None, typer.Option(help="Of future rewards, per step.")] = None,
    learning_rate: Annotated[str | None, _sweepable("Adam's step size.")] = None,
    min_q_value_weight: Annotated[
        str | None, _sweepable("The conservative penalty's weight.")
    ] = None,
    num_sampled_actions: Annotated[
        int | None, typer.Option(help="For that penalty, with continuous actions.")
    ] = None,
    others: Annotated[
        list[str] | None,
        typer.Option(
            "--set", metavar="NAME=VALUE", help="Any other option of the algorithm or of training."
        ),
    ] = None,
    force: Annotated[bool, typer.Option("--force", help="Replace the model in DIR.")] = False,
    resume: Annotated[
        bool, typer.Option("--resume", help="Go on with the same command's interrupted run.")
    ] = False,
    *,
    reading: ReadOptions,
) -> None:
    """Train policies on a dataset, with or without its environment."""
    with needs_extra("study"):
        from offlens._util import workers

        if seeds not in (None, 1):
            workers.start_workers(preload="offlens.training.population")
        from offlens.api.train import train
        from offlens.learning.config import TrainingConfig

    given: dict[str, Any] = {"seeds": seeds, "updates": updates, "batch_size": batch_size}
    given |= {"conservative.num_sampled_actions": num_sampled_actions}
    texts = {
        "hidden": hidden,
        "learning_rate": learning_rate,
        "conservative.min_q_value_weight": min_q_value_weight,
    }
    for entry in others or []:
        name, equals, text = entry.partition("=")
        if not equals:
            raise InputError(f"--set takes NAME=VALUE, such as td_loss=squared, not {entry!r}")
        texts[name] = text
    for name, own in texts.items():
        if own is not None:
            values = [_value(part) for part in own.split(",") if part]
            given[name] = (
                values[0] if len(values) == 1 and name.split(".")[-1] != "hidden" else values
            )
    training: dict[str, Any] = {}
    options: dict[str, Any] = {}
    for name, value in given.items():
        if value is not None:
            *groups, key = name.split(".")
            home = training if name in TrainingConfig.model_fields else options
            for group in groups:
                if not isinstance(home := home.setdefault(group, {}), dict):
                    raise InputError(f"{group} is given both a value and options of its own")
            home[key] = value

    best = train(
        data,
        algorithm,
        env=env,
        out=out,
        force=force,
        resume=resume,
        discount=discount,
        seed=seed,
        options=options,
        **training,
        **reading.to_json(),
    )
    count = len(best.card.members)
    print(f"{out} holds {count} {'policy' if count == 1 else 'policies'}")


def _value(text: str) -> Any:
    for convert in (int, float, json.loads):
        try:
            return convert(text)
        except ValueError:
            continue
    return text
