"""Which of a policy's actions the data can vouch for, and what the others are taken to be worth.

A network's value for an action that the log never tried is a guess, and a policy trained on the
same data is drawn to the guesses that are too high. So such an action is never valued: it counts
as the logged behaviour's action, with part of the way to the worst logged return lost.
"""

import math
from dataclasses import dataclass, replace

import torch
from torch import Tensor

from offlens.algorithms import bc
from offlens.data.spaces import DiscreteActions
from offlens.evaluation.fqe.log import Log
from offlens.learning.algorithm import BaseOptions, Networks
from offlens.learning.batches import Batch

SUPPORTED = 0.1  # Of a uniform choice's chance: an action that is this likely is fully trusted.
FORFEIT = 0.5
# In actions scaled to [-1, 1]: how far values carry over from a logged action to its neighbours.
NEARBY = 0.1


@dataclass(frozen=True)
class Choices:
    """What policies do: a state's value is sum(weights x Q(state, candidates)) + offset."""

    weights: Tensor  # [members, states, candidates]
    offsets: Tensor  # [members, states]
    candidates: Tensor | None  # [members, states, 2, size]; None where every action is one.
    agreement: Tensor  # [members, rows], from 0 to 1: whether it takes that row's action.
    unsupported: Tensor  # [members, states], the share of its choice that is not trusted.


class DiscreteSupport:
    def __init__(self, log: Log, updates: int) -> None:
        self._log, size = log, log.dataset.action_space.size
        cloned = log.fit(bc.DISCRETE, 1, updates)["policy"]
        self._behaviour = log.over(log.examples, 1, lambda inputs, _: cloned(inputs).softmax(-1))
        self._pairs = log.states * size + log.transitions.actions
        tried = self._pairs[log.transitions.eligible].bincount(minlength=len(log.examples) * size)
        tried = tried.view(-1, size)
        # Each visit to the very same state that passed an action over is evidence against it.
        visits = tried.sum(1, keepdim=True).clamp(min=1)
        likely = (self._behaviour * size / SUPPORTED).clamp(max=1)
        self._trust = torch.where(tried > 0, 1, likely / visits)

    def choices(self, chances: Tensor) -> Choices:
        """`chances` is [members, states, actions], less those of actions that the data lacks."""
        trusted = chances * self._trust
        lost = (1 - trusted.sum(-1)).clamp(min=0)
        weights = trusted + (1 - FORFEIT) * lost[..., None] * self._behaviour
        agreement = weights.flatten(1)[:, self._pairs]
        return Choices(weights, FORFEIT * lost * self._log.worst, None, agreement, lost)

    def logged(self) -> Choices:
        return _as_logged(self._log, self._behaviour, None)


class ContinuousSupport:
    def __init__(self, log: Log, updates: int) -> None:
        self._log = log
        gaussian = replace(
            bc.CONTINUOUS,
            networks=lambda inputs, size, options: bc.networks(inputs, 2 * size, options),
            loss=_gaussian_loss,
        )
        cloned = log.fit(gaussian, 1, updates)["policy"]
        self._behaviour = log.over(log.examples, 1, lambda inputs, _: cloned(inputs))
        self._usual = self._behaviour.chunk(2, -1)[0].clamp(-1, 1)

    def choices(self, actions: Tensor) -> Choices:
        """`actions` is [members, states, size], with the data's range as [-1, 1]."""
        log = self._log
        # Per dimension, so that one threshold serves any number. A uniform density is a half.
        trust = (2 * _log_density(self._behaviour, actions).exp() / SUPPORTED).clamp(max=1)
        trust *= actions.abs().amax(-1) <= 1 + NEARBY
        distances = (actions[:, log.states] - log.transitions.actions).square().mean(-1)
        return Choices(
            weights=torch.stack([trust, (1 - FORFEIT) * (1 - trust)], -1),
            offsets=FORFEIT * (1 - trust) * log.worst,
            candidates=torch.stack([actions.clamp(-1, 1), self._usual.expand_as(actions)], 2),
            agreement=trust[:, log.states] * (-distances / (2 * NEARBY**2)).exp(),
            unsupported=1 - trust,
        )

    def logged(self) -> Choices:
        weights = torch.ones(1, len(self._log.examples), 1)
        return _as_logged(self._log, weights, self._usual[:, :, None])


def fit_support(log: Log, updates: int) -> DiscreteSupport | ContinuousSupport:
    discrete = isinstance(log.dataset.action_space, DiscreteActions)
    return (DiscreteSupport if discrete else ContinuousSupport)(log, updates)


def _as_logged(log: Log, weights: Tensor, candidates: Tensor | None) -> Choices:
    nothing = torch.zeros(weights.shape[:2])
    return Choices(weights, nothing, candidates, torch.ones(1, len(log.states)), nothing)


def _log_density(outputs: Tensor, actions: Tensor) -> Tensor:
    """The mean over dimensions, under a normal whose centre and spread are side by side."""
    centre, spread = outputs.chunk(2, -1)
    deviation = NEARBY + torch.nn.functional.softplus(spread)
    squares = ((actions - centre) / deviation).square()
    return -(squares / 2 + deviation.log()).mean(-1) - math.log(2 * math.pi) / 2


def _gaussian_loss(networks: Networks, batch: Batch, options: BaseOptions) -> Tensor:
    return -_log_density(networks["policy"](batch.observations), batch.actions).mean(-1)
