"""Estimating stored policies' values from a dataset: a row of results per policy."""

import math
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any

from offlens._util import workers
from offlens._util.errors import InputError
from offlens.data.dataset import Dataset
from offlens.data.spaces import DiscreteActions, space_from_json
from offlens.evaluation.fqe.estimator import FQE, ValueEstimate
from offlens.evaluation.scores import describe_members
from offlens.learning.backend.devices import tuned_torch
from offlens.learning.features import Encoding
from offlens.measures.returns import student_t_975
from offlens.policies.model import Card, Model
from offlens.policies.stack import Policies

MAX_UNSUPPORTED = 0.05
_POLICIES_PER_WORKER = 12  # With fewer, another process would mostly repeat the judge's own fit.
_KEYS = "estimated_value", "interval_low", "interval_high", "unsupported_share", "vouched"


def evaluate_on_data(
    models: Sequence[Model], dataset: Dataset, discount: float, label: str
) -> list[list[dict[str, Any]]]:
    """Per model, `describe_members` with the estimate for each member's best checkpoint."""
    tables = [describe_members(model) for model in models]
    sound = [
        (row, model.best.select([index]))
        for model, rows in zip(models, tables, strict=True)
        for index, row in enumerate(rows)
        if not row["diverged"]
    ]
    policies = [policy for _, policy in sound]
    count = min(workers.worker_count(), math.ceil(len(policies) / _POLICIES_PER_WORKER))
    work = partial(_estimate, dataset, models[0].card.encoding, discount)
    results = workers.run_all(
        work, workers.split_evenly(policies, count) or [[]], label, len(sound)
    )
    common = results[0][0]
    for rows in tables:
        for row in rows:
            row |= dict.fromkeys(_KEYS) | common
    estimates = [estimate for _, share in results for estimate in share]
    for (row, _), estimate in zip(sound, estimates, strict=True):
        row |= _describe(estimate, common["held_out_episodes"])
    return tables


def _estimate(
    dataset: Dataset, encoding: Encoding, discount: float, policies: Sequence[Policies]
) -> tuple[dict[str, Any], list[ValueEstimate]]:
    with tuned_torch(threads=1):
        fqe = FQE(dataset, encoding, discount)
        common = {
            "logged_value": fqe.logged_value,
            "discount": discount,
            "held_out_episodes": int(fqe.log.held_out.sum()),
        }
        return common, fqe.estimate(policies, progress=True)


def _describe(estimate: ValueEstimate, held_out: int) -> dict[str, Any]:
    low = high = None
    if estimate.standard_error is not None:
        margin = student_t_975(held_out - 1) * estimate.standard_error
        low, high = estimate.value - margin, estimate.value + margin
    vouched = estimate.unsupported <= MAX_UNSUPPORTED
    return dict(zip(_KEYS, (estimate.value, low, high, estimate.unsupported, vouched), strict=True))


def in_model_terms(dataset: Dataset, card: Card, name: str) -> Dataset:
    """The dataset with its columns in the model's order. Refuses one that is not of its kind."""
    shape, space = dataset.observations.shape[1:], dataset.action_space
    if shape != card.encoding.shape:
        raise InputError(
            f"{dataset.name} has observations shaped {shape}, "
            f"but {name} takes {card.encoding.shape}"
        )
    own = space_from_json(card.action_space)
    if isinstance(own, DiscreteActions) and isinstance(space, DiscreteActions):
        if not set(own.values) & set(space.values):
            raise InputError(f"{dataset.name} holds none of the actions that {name} takes")
    elif type(own) is not type(space):
        kind = "discrete" if isinstance(own, DiscreteActions) else "continuous"
        raise InputError(
            f"{name} takes {kind} actions, and those of {dataset.name} were not read as such: "
            f"if they are, pass --action-kind {kind}"
        )
    elif own.size != space.size:
        raise InputError(
            f"{dataset.name} has actions of size {space.size}, but {name}'s have size {own.size}"
        )
    wanted, given = card.observation_columns, dataset.origin.get("observation_columns")
    if not wanted or not given or list(wanted) == list(given):
        return dataset
    if sorted(wanted) != sorted(given) or shape != (len(given),):
        raise InputError(
            f"{dataset.name} has the observation columns {given}, but {name} takes {list(wanted)}"
        )
    order = [given.index(column) for column in wanted]
    return replace(
        dataset,
        observations=dataset.observations[:, order],
        final_observations=dataset.final_observations[:, order],
        origin=dataset.origin | {"observation_columns": list(wanted)},
    )
