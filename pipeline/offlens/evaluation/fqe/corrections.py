"""Correcting a network's values by averages of logged outcomes, which cannot drift as it does."""

import warnings

import torch
from torch import Tensor

from offlens.algorithms.parts.continuous import pairs
from offlens.evaluation.fqe.critic import Values, candidate_inputs
from offlens.evaluation.fqe.log import Log
from offlens.evaluation.fqe.support import Choices
from offlens.learning.network import Network

MAX_CELLS = 1024
STEPS_PER_CELL = 20
MAX_SWEEPS = 500
# With more distinct states than this share of the steps, counts would only repeat the episodes.
MOSTLY_DISTINCT = 0.9
_SETTLED = 1e-4
_MAX_DISCOUNT = 0.9999  # Keeps the cells' equations solvable.


class Corrector:
    """Puts similar (state, action) pairs in a cell: those nearest to the same logged step, in the
    last hidden layer of `critic`."""

    def __init__(self, log: Log, critic: Network) -> None:
        self._log, self._critic = log, critic
        source, actions = log.transitions, log.transitions.actions
        # A discrete action is no input of the critic, so it splits each cell instead.
        self._splits = 1 if actions.is_floating_point() else log.dataset.action_space.size
        count = max(min(MAX_CELLS, len(source.eligible) // STEPS_PER_CELL) // self._splits, 1)
        order = torch.randperm(len(source.eligible), generator=torch.Generator().manual_seed(0))

        def features(inputs: Tensor, rows: Tensor) -> Tensor:
            continuous = actions.is_floating_point()
            return self._features(pairs(inputs, actions[rows]) if continuous else inputs)

        self._centres = log.over(source.eligible[order[:count]], 1, features)[0]
        rows = torch.arange(len(actions)) if actions.is_floating_point() else log.examples
        self._cells = log.over(rows, 1, lambda *block: self._nearest(features(*block)))[0]

    def _features(self, inputs: Tensor) -> Tensor:
        return self._critic.features(inputs)

    def _nearest(self, features: Tensor) -> Tensor:
        closeness = features @ self._centres.T - self._centres.square().sum(1) / 2
        return closeness.max(-1).indices

    def correct(self, choices: Choices, values: Values) -> Values:
        log, values = self._log, self._by_cells(choices, values)
        table = values.of_candidates
        if choices.candidates is None and len(log.examples) <= MOSTLY_DISTINCT * log.dataset.steps:
            table = _by_counts(log, choices, table)
            return Values(table, table[:, log.states, log.transitions.actions])
        return values

    def _by_cells(self, choices: Choices, values: Values) -> Values:
        """A small bias in each backup adds up over the horizon. So solve exactly for what the
        errors add up to, in the chain that the policy would follow from cell to cell."""
        log, source, size = self._log, self._log.transitions, len(self._centres) * self._splits
        rows, errors = source.eligible, values.errors(log, choices)
        of_steps = self._cells
        if choices.candidates is None:
            of_steps = self._cells[log.states] * self._splits + source.actions
        sources, reached = of_steps[rows], log.next_states[rows]
        shares = 1 / sources.bincount()[sources].double()
        onward = (shares * source.discounts[rows].clamp(max=_MAX_DISCOUNT))[:, None]
        table, steps = values.of_candidates.clone(), values.of_steps.clone()
        for member in range(len(table)):
            cells = self._candidate_cells(choices, member)
            indices = (sources[:, None] * size + cells[reached]).flatten()
            moves = indices.bincount((onward * choices.weights[member, reached]).flatten(), size**2)
            means = sources.bincount(shares * errors[member, rows], size)
            sums = torch.linalg.solve(torch.eye(size) - moves.view(size, size), means).float()
            table[member] += sums[cells]
            steps[member] += sums[of_steps]
        return Values(table.clamp(*log.bounds), steps.clamp(*log.bounds))

    def _candidate_cells(self, choices: Choices, member: int) -> Tensor:
        """[states, candidates]"""
        if choices.candidates is None:
            return self._cells[:, None] * self._splits + torch.arange(self._splits)
        log, own = self._log, choices.candidates[member, None]

        def nearest(inputs: Tensor, rows: Tensor) -> Tensor:
            features = self._features(candidate_inputs(own, inputs, log.states[rows]))
            return self._nearest(features).view(*rows.shape, -1)

        return log.over(log.examples, 1, nearest)[0]


def _by_counts(log: Log, choices: Choices, table: Tensor) -> Tensor:
    """The table, with each logged pair valued by the mean of its own logged outcomes.

    A network blurs similar states together, and so misses a policy that walks in a circle.
    """
    members, states, size = table.shape
    source, rows = log.transitions, log.transitions.eligible
    logged = log.states[rows] * size + source.actions[rows]
    seen, indices, counts = logged.unique(return_inverse=True, return_counts=True)
    rewards = torch.zeros(len(seen)).index_add_(0, indices, source.rewards[rows] / counts[indices])
    with warnings.catch_warnings(action="ignore"):  # Torch still calls sparse tensors a beta.
        outcomes = torch.sparse_coo_tensor(
            torch.stack([indices, log.next_states[rows]]),
            source.discounts[rows] / counts[indices],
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
