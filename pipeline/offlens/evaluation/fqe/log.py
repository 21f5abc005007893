"""A dataset laid out for evaluation: its distinct states, and the episodes that are held out."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from offlens.data.dataset import Dataset
from offlens.learning.algorithm import Algorithm, BaseOptions, Networks, steps_with_outcome
from offlens.learning.architecture import Architecture
from offlens.learning.backend.devices import CPU
from offlens.learning.batches import Transitions, discounted_returns, load_transitions
from offlens.learning.config import NetworkConfig
from offlens.learning.features import Encoding, as_tensor
from offlens.learning.learner import Learner
from offlens.measures.keys import label_rows

# The rate falls to zero, so that the last batches leave no noise in the result.
CONFIG = NetworkConfig(
    hidden=(64, 64), activation="selu", target_period=10, schedule="linear", kernels="torch"
)
LEARNING_RATE = 1e-3
MAX_STEPS = 250_000  # About as many as a fit draws, so more would only cost memory.
HELD_OUT_SHARE = 0.2
MIN_EPISODES = 10  # With fewer, all are needed for the fit.
MAX_TABLE_VALUES = 1 << 24  # In a table with a value per member, state and action.
_BLOCK_VALUES = 1 << 18


def can_estimate(dataset: Dataset) -> bool:
    return dataset.rewards is not None and bool(steps_with_outcome(dataset, None).any())


@dataclass(frozen=True)
class Log:
    """Rows are those of `transitions`: one per step, then one per final observation.

    Rewards and values are in `unit`s, which keeps them near one for the networks.
    """

    dataset: Dataset
    encoding: Encoding
    discount: float
    transitions: Transitions  # Draws only from the episodes that are not held out.
    held_out: NDArray[np.bool_]  # [episodes]
    has_outcome: Tensor  # [rows]
    states: Tensor  # [rows], equal where the observations are.
    examples: Tensor  # [states], a row that shows each.
    unit: float
    worst: float  # The lowest return that followed any step, or zero if that is lower.
    bounds: tuple[float, float]  # No policy's value lies outside.

    @classmethod
    def of(cls, whole: Dataset, encoding: Encoding, discount: float, steps: int) -> "Log":
        dataset = _thinned(whole, steps)
        assert dataset.rewards is not None
        episodes = len(dataset.endings)
        held_out = _shuffled(episodes) < HELD_OUT_SHARE * episodes * (episodes >= MIN_EPISODES)
        has_outcome = steps_with_outcome(dataset, None)
        fitted = has_outcome & ~np.repeat(held_out, dataset.episode_lengths)
        if not fitted.any():
            fitted, held_out = has_outcome, np.zeros(episodes, bool)
        returns = discounted_returns(dataset, discount)
        unit = float(np.sqrt(np.square(returns).mean())) or 1.0
        transitions = load_transitions(
            [dataset],
            [fitted],
            encoding,
            encoding.fit_each([dataset.observations]),
            discount=discount,
            config=CONFIG.model_copy(update={"reward_scale": 1 / unit}),
            device=CPU,
        )
        observed = dataset.observations, dataset.final_observations
        states = label_rows(own.reshape(len(own), -1) for own in observed).astype(np.int64)
        horizon = 1 / (1 - discount) if discount < 1 else float(dataset.episode_lengths.max())
        low, high = min(dataset.rewards.min(), 0), max(dataset.rewards.max(), 0)
        return cls(
            dataset,
            encoding,
            discount,
            transitions,
            held_out,
            has_outcome=torch.from_numpy(np.pad(has_outcome, (0, episodes))),
            states=torch.from_numpy(states),
            examples=torch.from_numpy(np.unique(states, return_index=True)[1]),
            unit=unit,
            worst=min(float(returns.min()), 0) / unit,
            bounds=(float(low) * horizon / unit, float(high) * horizon / unit),
        )

    @property
    def next_states(self) -> Tensor:
        return self.states[self.transitions.successors]

    def observations(self) -> Iterator[Tensor]:
        """Every state's observation as it is stored, in blocks shaped [n, *shape]."""
        data = self.dataset
        for block in self.examples.split(self._block_size):
            rows = block.numpy()
            steps, finals = rows[rows < data.steps], rows[rows >= data.steps] - data.steps
            parts = data.observations[steps], data.final_observations[finals]
            yield as_tensor(np.concatenate(parts))

    @torch.no_grad()
    def over(self, rows: Tensor, members: int, function: Callable[..., Tensor]) -> Tensor:
        """`function(inputs, rows)` for many rows, a block at a time -> [members, rows, ...]."""
        results = []
        for block in rows.split(self._block_size):
            inputs = self.transitions.observations.inputs(block[None])
            results.append(function(inputs.expand(members, -1, -1), block.expand(members, -1)))
        return torch.cat(results, 1)

    @property
    def _block_size(self) -> int:
        return max(_BLOCK_VALUES // max(self.transitions.observations.size, 256), 1)

    def fit(
        self, algorithm: Algorithm, members: int, updates: int, start: Networks | None = None
    ) -> Networks:
        """Members begin alike and see the same batches, so that chance favours none of them."""
        source = self.transitions
        transitions = replace(
            source, starts=source.starts.repeat(members, 1), counts=source.counts.repeat(members, 1)
        )
        options = [BaseOptions(learning_rate=LEARNING_RATE)] * members
        architecture = Architecture(algorithm, CONFIG, self.encoding, self.dataset.action_space)
        learner = Learner(architecture, options, [0] * members, transitions, updates)
        for name, leader in (start or {}).items():
            for network in (learner.networks[name], learner.networks[name].target):
                network.follow(leader, 1)
        with learner:
            learner.advance(updates)
        return learner.networks


def _shuffled(count: int) -> NDArray[np.int64]:
    # Unlike default_rng, RandomState promises the same numbers in every version of NumPy.
    return np.random.RandomState(0).permutation(count)


def _thinned(dataset: Dataset, steps: int) -> Dataset:
    """A random choice of whole episodes, with so many steps or fewer if it can be."""
    lengths = dataset.episode_lengths
    order = _shuffled(len(lengths))
    limit = min(steps, MAX_TABLE_VALUES // dataset.action_space.size)
    count = max(int((lengths[order].cumsum() <= limit).sum()), MIN_EPISODES)
    if count >= len(lengths):
        return dataset
    assert dataset.rewards is not None
    kept = order[:count]
    stops = lengths[kept].cumsum()
    rows = np.arange(stops[-1]) + np.repeat(dataset.episode_stops[kept] - stops, lengths[kept])
    return replace(
        dataset,
        observations=dataset.observations[rows],
        actions=dataset.actions[rows],
        rewards=dataset.rewards[rows],
        episode_stops=stops,
        endings=dataset.endings[kept],
        final_observations=dataset.final_observations[kept],
        has_final=dataset.has_final[kept],
    )
