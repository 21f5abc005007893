"""Fitting each policy's action values: by a network, then by counts where the data repeats."""

import warnings
from dataclasses import dataclass

import torch
from torch import Tensor

from offlens.agents.fitted_q.log import Log
from offlens.agents.fitted_q.support import Choices
from offlens.algorithms.parts.continuous import pairs
from offlens.algorithms.parts.discrete import act_greedily, pick
from offlens.learning.algorithm import Algorithm, BaseOptions, Networks
from offlens.learning.network import Network, NetworkSpec
from offlens.learning.transitions import Batch

LOOK_AHEAD_DOUBLINGS = 4  # Up to 16 logged steps before a target bootstraps.
FOLLOWS = 0.99
MAX_SWEEPS = 500
# With more distinct states than this share of the rows, counts would only repeat the episodes.
MOSTLY_DISTINCT = 0.9
_SETTLED = 1e-4


@dataclass(frozen=True)
class Values:
    of_states: Tensor  # [members, states]
    of_steps: Tensor  # [members, rows], for the logged action.


def fit_critics(log: Log, choices: Choices, updates: int, start: Networks | None) -> Networks:
    """Regression on the rewards of the steps that a policy follows, plus the value reached."""
    rewards, discounts, landings = _look_ahead(log, choices)
    continuous = choices.candidates is not None

    def networks(inputs: int, actions: int, options: BaseOptions) -> dict[str, NetworkSpec]:
        sizes = (inputs + actions, 1) if continuous else (inputs, actions)
        return {"q": NetworkSpec(*sizes, target="hard")}

    def loss(networks: Networks, batch: Batch, options: BaseOptions) -> Tensor:
        q, rows = networks["q"], batch.rows.long()
        with torch.no_grad():
            reached = landings.gather(1, rows)
            inputs = log.transitions.observations.inputs(reached)
            values = _state_values(q.target, choices, inputs, log.states[reached])
            targets = rewards.gather(1, rows) + discounts.gather(1, rows) * values.clamp(
                *log.bounds
            )
        return (_step_values(q, batch.observations, batch.actions) - targets).square().mean(-1)

    algorithm = Algorithm(BaseOptions, networks, loss, act_greedily)
    return log.fit(algorithm, len(rewards), updates, start)


def _look_ahead(log: Log, choices: Choices) -> tuple[Tensor, Tensor, Tensor]:
    """Per member and row: the reward, the discount and the row reached by following the log."""
    follows = (choices.agreement > FOLLOWS) & log.has_outcome
    source = log.transitions
    rewards, discounts, landings = (
        column.expand_as(follows)
        for column in (source.rewards, source.discounts, source.successors.long())
    )
    for _ in range(LOOK_AHEAD_DOUBLINGS):
        goes_on = follows.gather(1, landings)
        rewards = rewards + goes_on * discounts * rewards.gather(1, landings)
        discounts = torch.where(goes_on, discounts * discounts.gather(1, landings), discounts)
        landings = torch.where(goes_on, landings.gather(1, landings), landings)
    return rewards, discounts, landings


def _state_values(q: Network, choices: Choices, inputs: Tensor, states: Tensor) -> Tensor:
    members = torch.arange(len(states))[:, None]
    if choices.candidates is None:
        values = q(inputs)
    else:
        actions = choices.candidates[members, states]
        repeated = inputs[:, :, None].expand(-1, -1, actions.shape[2], -1)
        values = q(pairs(repeated, actions).flatten(1, 2)).view(actions.shape[:3])
    return (choices.weights[members, states] * values).sum(-1) + choices.offsets.gather(1, states)


def _step_values(q: Network, inputs: Tensor, actions: Tensor) -> Tensor:
    if actions.is_floating_point():
        return q(pairs(inputs, actions)).squeeze(-1)
    return pick(q(inputs), actions)


def read_values(log: Log, choices: Choices, q: Network) -> Values:
    members, actions = len(choices.weights), log.transitions.actions
    if choices.candidates is not None:
        of_states = log.over(
            log.examples,
            members,
            lambda inputs, rows: _state_values(q, choices, inputs, log.states[rows]),
        )
        of_steps = log.over(
            torch.arange(len(actions)),
            members,
            lambda inputs, rows: _step_values(q, inputs, actions[rows]),
        )
        return Values(of_states.clamp(*log.bounds), of_steps.clamp(*log.bounds))
    table = log.over(log.examples, members, lambda inputs, _: q(inputs)).clamp(*log.bounds)
    if len(log.examples) <= MOSTLY_DISTINCT * log.dataset.steps:
        table = _back_up_counts(log, choices, table)
    of_states = (choices.weights * table).sum(-1) + choices.offsets
    return Values(of_states, table[:, log.states, actions])


def _back_up_counts(log: Log, choices: Choices, table: Tensor) -> Tensor:
    """The table, with each logged pair valued by the mean of its own logged outcomes.

    A network blurs similar states together, and so misses a policy that walks in a circle.
    """
    members, states, size = table.shape
    source, rows = log.transitions, log.transitions.eligible
    logged = log.states[rows] * size + source.actions[rows]
    seen, places, counts = logged.unique(return_inverse=True, return_counts=True)
    rewards = torch.zeros(len(seen)).index_add_(0, places, source.rewards[rows] / counts[places])
    with warnings.catch_warnings(action="ignore"):  # Torch still calls sparse tensors a beta.
        outcomes = torch.sparse_coo_tensor(
            torch.stack([places, log.next_states[rows]]),
            source.discounts[rows] / counts[places],
            (len(seen), states),
        ).to_sparse_csr()
    flat, weights = table.flatten(1).clone(), choices.weights.flatten(1)
    values, seen_weights = flat[:, seen].T, weights[:, seen].T.contiguous()
    flat[:, seen] = 0
    rest = ((weights * flat).view_as(table).sum(-1) + choices.offsets).T.contiguous()
    owners, moving = seen // size, torch.ones(members, dtype=torch.bool)
    for _ in range(MAX_SWEEPS):
        backed_up = rewards[:, None] + outcomes @ rest.index_add(0, owners, seen_weights * values)
        # Each member stops by itself, so that its value does not depend on the others.
        values, before = torch.where(moving, backed_up, values), values
        if not (moving := (values - before).abs().amax(0) > _SETTLED).any():
            break
    flat[:, seen] = values.T
    return flat.view_as(table).clamp(*log.bounds)
