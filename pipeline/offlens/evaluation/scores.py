"""Scoring stored policies on episodes that neither training nor selection saw."""

import math
from collections import defaultdict
from collections.abc import Sequence
from statistics import fmean, stdev
from typing import Any

from offlens._util import workers
from offlens._util.seeding import Purpose
from offlens.envs.making import EnvSpec
from offlens.evaluation.rollouts import play
from offlens.policies.model import Member, Model, best_index
from offlens.policies.stack import Policies, concatenate

_POLICIES_AT_ONCE = 16


def describe_members(model: Model) -> list[dict[str, Any]]:
    """A row per member, with what training already knows of it."""
    card = model.card
    peaks = _peak_returns(card.members) if card.selected_by == "environment" else {}
    return [
        {
            "run": member.run,
            "dataset": member.dataset,
            "algorithm": card.algorithm,
            "seed": member.seed,
            "setting": member.setting.label,
            "diverged": member.diverged,
            "best_update": card.checkpoints[best_index(member.curve)]
            if member.curve
            else card.training.updates,
            "return_peak": None if member.diverged else peaks.get(_group(member)),
        }
        for member in card.members
    ]


def evaluate_in_env(model: Model, env: EnvSpec, episodes: int, label: str) -> list[dict[str, Any]]:
    """`describe_members`, with the returns of the best and the last weights."""
    members, rows = model.card.members, describe_members(model)
    sound = [index for index, member in enumerate(members) if not member.diverged]
    # Where the last checkpoint is the best, the same episodes would only be played twice.
    earlier = [
        index for index in sound if rows[index]["best_update"] != model.card.training.updates
    ]
    policies = concatenate([model.last.select(sound), model.best.select(earlier)])
    seeds = [members[index].stream for index in sound + earlier]
    count = min(max(workers.worker_count(), len(seeds) // _POLICIES_AT_ONCE), len(seeds))
    deals = [range(first, len(seeds), count) for first in range(count)]
    tasks = [(policies.select(deal), env, [seeds[at] for at in deal], episodes) for deal in deals]
    results = workers.run_all(_play_fresh, tasks, label, len(seeds))
    returns = [results[at % count][at // count] for at in range(len(seeds))]
    last = dict(zip(sound, returns, strict=False))
    best = last | dict(zip(earlier, returns[len(sound) :], strict=True))
    for index, row in enumerate(rows):
        row |= dict.fromkeys(("return_best", "standard_error", "return_last"))
        if index in best:
            row["return_best"], row["return_last"] = fmean(best[index]), fmean(last[index])
            row["standard_error"] = stdev(best[index]) / math.sqrt(episodes)
    return rows


def _play_fresh(task: tuple[Policies, EnvSpec, list[int], int]) -> list[list[float]]:
    policies, env, seeds, episodes = task
    returns = play(policies, env, seeds, Purpose.FRESH, [episodes] * len(seeds))
    workers.advance(len(seeds))
    return returns


Group = tuple[int, str, str]


def _group(member: Member) -> Group:
    return member.run, member.dataset, member.setting.label


def mean_curves(members: Sequence[Member]) -> dict[Group, list[float]]:
    """Per run, dataset and setting: the learning curve averaged over seeds that did not diverge."""
    curves: dict[Group, list[Any]] = defaultdict(list)
    for member in members:
        if member.curve and not member.diverged:
            curves[_group(member)].append(member.curve)
    return {group: list(map(fmean, zip(*own, strict=True))) for group, own in curves.items()}


def _peak_returns(members: Sequence[Member]) -> dict[Group, float]:
    """The study's score: the peak of the averaged curve, on the episodes that chose it."""
    return {group: max(curve) for group, curve in mean_curves(members).items()}
