"""From fitted values to an estimate per policy, with its interval over held-out episodes."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from offlens._util import workers
from offlens.data.dataset import Dataset
from offlens.data.spaces import ContinuousActions, DiscreteActions
from offlens.evaluation.fqe.corrections import Corrector
from offlens.evaluation.fqe.critic import Values, fit_critics, read_values
from offlens.evaluation.fqe.log import MAX_STEPS, MAX_TABLE_VALUES, Log
from offlens.evaluation.fqe.support import Choices, fit_support
from offlens.learning.backend.devices import fast_products
from offlens.learning.batches import network_actions
from offlens.learning.features import Encoding
from offlens.policies.stack import Policies

UPDATES = 1000
_MAX_WEIGHT = 10
_POPULATION = 24  # As many as a core's cache holds.


@dataclass(frozen=True)
class ValueEstimate:
    """Means over the held-out episodes, or over all where none is held out."""

    value: float
    standard_error: float | None
    unsupported: float  # The share of its choices that the data does not support.


class FQE:
    """Values policies by one dataset, for which `can_estimate` holds.

    A longer log is thinned to `steps`. Without `refit`, policies with discrete actions share the
    logged behaviour's critic, and differ by its corrections alone.
    """

    def __init__(
        self,
        dataset: Dataset,
        encoding: Encoding,
        discount: float,
        updates: int = UPDATES,
        steps: int = MAX_STEPS,
        refit: bool = True,
    ) -> None:
        self.log = log = Log.of(dataset, encoding, discount, steps)
        self._updates = updates
        self._support = fit_support(log, updates)
        logged = self._support.logged()
        # Every critic starts from the logged behaviour's, and has only the difference to learn.
        self._start = fit_critics(log, logged, math.ceil(updates / 2), None)
        self._corrector = Corrector(log, self._start["q"])
        values = read_values(log, logged, self._start["q"])
        self._shared = values if not refit and logged.candidates is None else None
        corrected = self._corrector.correct(logged, values)
        self.logged_value = _logged_value(log, corrected.of_states(logged)[0])

    def _values(self, choices: Choices) -> Values:
        if shared := self._shared:
            members = len(choices.weights)
            values = Values(
                shared.of_candidates.repeat(members, 1, 1), shared.of_steps.repeat(members, 1)
            )
        else:
            critics = fit_critics(self.log, choices, self._updates, self._start)
            values = read_values(self.log, choices, critics["q"])
        return self._corrector.correct(choices, values)

    def estimate(self, policies: Sequence[Policies], progress: bool = False) -> list[ValueEstimate]:
        """Each entry is a stack of one. They may differ in algorithm, encoding and actions."""
        log, estimates = self.log, []
        table = len(log.states) * log.dataset.action_space.size
        room = min(max(MAX_TABLE_VALUES // table, 1), _POPULATION)
        for part in workers.split_evenly(policies, math.ceil(len(policies) / room)):
            choices = self._support.choices(torch.stack([_outputs(log, own) for own in part]))
            estimates += _along_episodes(log, choices, self._values(choices))
            workers.advance(len(part) * progress)
        return estimates


@torch.no_grad()
def _outputs(log: Log, policy: Policies) -> Tensor:
    """The policy's probabilities or actions in every state, in the dataset's own terms."""
    actor, own, space = policy.actor(), policy.space, log.dataset.action_space
    with fast_products(
        "float32", len(log.examples) * max(map(Tensor.numel, policy.tensors.values()))
    ):
        outputs = torch.cat([actor.outputs(block[None])[0] for block in log.observations()])
    outputs = outputs.nan_to_num()
    if isinstance(own, ContinuousActions):
        actions = own.from_unit(outputs.numpy())
        return torch.from_numpy(network_actions(actions, space))
    assert isinstance(space, DiscreteActions)
    indices = {value: index for index, value in enumerate(own.values)}
    columns = [indices.get(value, own.size) for value in space.values]
    return torch.nn.functional.pad(outputs, (0, 1))[:, columns]


def _along_episodes(log: Log, choices: Choices, values: Values) -> list[ValueEstimate]:
    """The first state's value, corrected by the real rewards for as long as a policy agrees with
    the episode: the tree backup of Precup et al. (2000).

    Its spread over episodes would leave out the critic's own sampling error. So the spread is
    taken with each correction scaled up by how rarely the log agrees, as in importance sampling.
    """
    data, errors = log.dataset, values.errors(log, choices).numpy()
    agreement = choices.agreement[:, : data.steps].double().clamp(min=1e-300)
    traces = torch.stack([agreement, agreement / agreement.mean(1, keepdim=True)]).log().numpy()
    scored = log.held_out if log.held_out.any() else ~log.held_out
    stops = data.episode_stops[scored]
    starts = stops - data.episode_lengths[scored]
    corrections = []
    for start, stop in zip(starts, stops, strict=True):
        weights = np.exp(traces[..., start:stop].cumsum(-1).clip(max=math.log(_MAX_WEIGHT)))
        corrections.append(
            weights * errors[:, start:stop] @ log.discount ** np.arange(stop - start)
        )
    firsts = values.of_states(choices)[:, log.states[starts]].numpy()
    corrected, weighted = log.unit * (firsts + np.stack(corrections, -1))
    spreads = [None] * len(firsts)
    if log.held_out.any():
        spreads = (weighted.std(1, ddof=1) / math.sqrt(len(starts))).tolist()
    visited = log.states[np.flatnonzero(np.repeat(scored, data.episode_lengths))]
    unsupported = choices.unsupported[:, visited].mean(1).tolist()
    return list(map(ValueEstimate, corrected.mean(1).tolist(), spreads, unsupported))


def _logged_value(log: Log, of_states: Tensor) -> float:
    """The mean discounted return. An episode that did not terminate is completed by the critic."""
    data, source = log.dataset, log.transitions
    last = torch.from_numpy(data.episode_stops - 1)
    endings = torch.where(
        log.has_outcome[last],
        source.discounts[last] * of_states[log.next_states[last]],
        of_states[log.states[last]] - source.rewards[last],
    )
    completions = log.unit * endings.numpy() * log.discount ** (data.episode_lengths - 1)
    return float((data.episode_returns(log.discount) + completions).mean())
