"""How good trained policies are, in an environment or by logged data."""

from collections.abc import Sequence
from numbers import Integral
from pathlib import Path
from typing import Any

from offlens._util.errors import InputError
from offlens.api.data import as_dataset, label
from offlens.api.ranking import Ranking, Rows
from offlens.data.dataset import Ending
from offlens.envs.catalogue import named_environment
from offlens.evaluation.estimates import evaluate_on_data, in_model_terms
from offlens.evaluation.fqe.log import can_estimate
from offlens.evaluation.scores import evaluate_in_env
from offlens.formats.load import Data, PathLike
from offlens.formats.options import ReadOptions
from offlens.measures.measuring import check_options
from offlens.policies.matching import require_fit
from offlens.policies.model import Model, read_model
from offlens.policies.policy import Policy


def evaluate(
    models: PathLike | Policy | Sequence[PathLike | Policy],
    data: Data | None = None,
    *,
    env: str | None = None,
    episodes: int = 50,
    discount: float | None = None,
    last: bool = False,
    **reading: Any,
) -> Ranking:
    """Rank policies, or all those in models' folders: on fresh episodes, or from `data` by FQE.

    `env` and `discount` are training's unless given. `last` takes the final weights in place of
    the best checkpoint. Further keywords are reading options, as for `load`.
    """
    options = ReadOptions.from_json(reading)
    sources: list[Any] = list(models) if isinstance(models, list | tuple) else [models]
    if not sources:
        raise InputError("there are no models")
    if data is not None and env is not None:
        raise InputError("pass --env or --data, not both")
    if data is None and discount is not None:
        raise InputError("--discount goes with --data: returns in an environment are undiscounted")
    if not isinstance(episodes, Integral) or episodes < 2:
        raise InputError(f"episodes must be a whole number of 2 or more, not {episodes}")
    opened = [_open(source, index, last) for index, source in enumerate(sources)]
    if data is None:
        tables = [_play(name, model, env, episodes) for name, model in opened]
    else:
        tables = _estimate(opened, data, options, discount)
    for source, table in zip(sources, tables, strict=True):
        if data is None and isinstance(source, Policy):
            table[0]["return_last"] = None  # A Policy holds one checkpoint alone.
    names = [name for name, _ in opened]
    return Ranking(
        [{"model": name} | row for name, table in zip(names, tables, strict=True) for row in table]
    )


def _open(source: PathLike | Policy, index: int, last: bool) -> tuple[str, Model]:
    if isinstance(source, Policy):
        if last:
            raise InputError("--last needs a model's folder, since a Policy holds one checkpoint")
        card = source.card.model_copy(update={"members": (source.member,)})
        return f"policy {index}", Model(card, source.stack, source.stack)
    model = read_model(Path(source))
    if last:  # With no curve to choose by, a member's last checkpoint counts as its best.
        members = tuple(member.model_copy(update={"curve": ()}) for member in model.card.members)
        model = Model(model.card.model_copy(update={"members": members}), model.last, model.last)
    return str(Path(source)), model


def _play(name: str, model: Model, env: str | None, episodes: int) -> Rows:
    spec = model.card.env if env is None else named_environment(env).spec
    if spec is None:
        raise InputError(f"{name} was trained with no environment: pass --env or --data")
    if env is None and ":" in spec.id:
        # Such an id imports a module, which a file from elsewhere must not decide.
        raise InputError(f"{name} names the environment {spec.id!r}: pass --env to allow that")
    require_fit(name, model.card.encoding.shape, model.best.space, spec)
    rows = evaluate_in_env(model, spec, episodes, "scoring")
    return [row | {"mean_return": row["return_best"]} for row in rows]


def _estimate(
    opened: list[tuple[str, Model]], data: Data, reading: ReadOptions, discount: float | None
) -> list[Rows]:
    models = [model for _, model in opened]
    if discount is None:
        discount, *others = {model.card.discount for model in models}
        if others:
            raise InputError("the models were trained with different discounts: pass --discount")
    check_options(discount=discount)
    dataset, log = as_dataset(data, reading), label(data)
    if not can_estimate(dataset):
        lacks = "rewards" if dataset.rewards is None else "step with a known outcome"
        raise InputError(f"{log} has no {lacks}, so it cannot judge a policy")
    if discount == 1 and (dataset.endings == Ending.TRUNCATED).any():
        raise InputError(f"{log} has time limits, past which a value needs a --discount below 1")
    if len({model.card.observation_columns for model in models} - {None}) > 1:
        raise InputError("the models take different observation columns: evaluate them apart")
    for name, model in opened:
        dataset = in_model_terms(dataset, model.card, name)
    return evaluate_on_data(models, dataset, discount, "estimating")
