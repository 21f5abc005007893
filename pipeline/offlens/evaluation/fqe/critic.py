"""Fitting each policy's action values with a network."""

from dataclasses import dataclass

import torch
from torch import Tensor

from offlens.algorithms.parts.continuous import pairs
from offlens.algorithms.parts.discrete import act_greedily, pick
from offlens.evaluation.fqe.log import Log
from offlens.evaluation.fqe.support import Choices
from offlens.learning.algorithm import Algorithm, BaseOptions, Networks
from offlens.learning.batches import Batch
from offlens.learning.network import Network, NetworkSpec

LOOK_AHEAD_DOUBLINGS = 4  # Up to 16 logged steps before a target bootstraps.
FOLLOWS = 0.99


@dataclass(frozen=True)
class Values:
    of_candidates: Tensor  # [members, states, candidates]
    of_steps: Tensor  # [members, rows], for the logged action.

    def of_states(self, choices: Choices) -> Tensor:
        return (choices.weights * self.of_candidates).sum(-1) + choices.offsets

    def errors(self, log: Log, choices: Choices) -> Tensor:
        """[members, rows]: by how much each step's outcome exceeded its value."""
        source, reached = log.transitions, self.of_states(choices)[:, log.next_states]
        return (source.rewards + source.discounts * reached - self.of_steps) * log.has_outcome


def fit_critics(log: Log, choices: Choices, updates: int, start: Networks | None) -> Networks:
    """Regression on the rewards of the steps that a policy follows, plus the value reached."""
    rewards, discounts, landings = _look_ahead(log, choices)
    members = torch.arange(len(rewards))[:, None]
    continuous = choices.candidates is not None

    def networks(inputs: int, actions: int, options: BaseOptions) -> dict[str, NetworkSpec]:
        sizes = (inputs + actions, 1) if continuous else (inputs, actions)
        return {"q": NetworkSpec(*sizes, target="hard")}

    def loss(networks: Networks, batch: Batch, options: BaseOptions) -> Tensor:
        q, rows = networks["q"], batch.rows.long()
        with torch.no_grad():
            reached = landings.gather(1, rows)
            inputs = log.transitions.observations.inputs(reached)
            states = log.states[reached]
            values = _candidate_values(q.target, choices, inputs, states)
            values = (choices.weights[members, states] * values).sum(-1)
            values += choices.offsets[members, states]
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


def candidate_inputs(candidates: Tensor, inputs: Tensor, states: Tensor) -> Tensor:
    """For continuous actions: [members, n, inputs] -> [members, n x candidates, inputs + size]."""
    actions = candidates[torch.arange(len(states))[:, None], states]
    return pairs(inputs[:, :, None].expand(-1, -1, actions.shape[2], -1), actions).flatten(1, 2)


def _candidate_values(q: Network, choices: Choices, inputs: Tensor, states: Tensor) -> Tensor:
    if choices.candidates is None:
        return q(inputs)
    return q(candidate_inputs(choices.candidates, inputs, states)).view(*states.shape, -1)


def _step_values(q: Network, inputs: Tensor, actions: Tensor) -> Tensor:
    if actions.is_floating_point():
        return q(pairs(inputs, actions)).squeeze(-1)
    return pick(q(inputs), actions)


def read_values(log: Log, choices: Choices, q: Network) -> Values:
    members, actions = len(choices.weights), log.transitions.actions
    table = log.over(
        log.examples,
        members,
        lambda inputs, rows: _candidate_values(q, choices, inputs, log.states[rows]),
    )
    if choices.candidates is None:
        return Values(table, table[:, log.states, actions])
    rows = torch.arange(len(actions))
    return Values(
        table, log.over(rows, members, lambda inputs, rows: _step_values(q, inputs, actions[rows]))
    )
