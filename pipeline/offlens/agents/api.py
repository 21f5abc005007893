"""Training on one dataset and using the result, for Python and the command line alike."""

import os
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import torch
from numpy.typing import ArrayLike

from offlens.agents.environments import DEFAULT_DISCOUNT, named_environment
from offlens.agents.fitting import describe_env, in_env_terms, plain_encoding
from offlens.agents.model import CARD, WEIGHTS, Card, Member, Model, read_model, write_model
from offlens.agents.offline import Job, Source, train_population
from offlens.agents.plans import Training, sweep
from offlens.agents.policies import Actor, Array, Policies
from offlens.agents.resuming import checkpoints_beside
from offlens.algorithms import find_algorithm
from offlens.claims import claimed
from offlens.datasets.dataset import Dataset
from offlens.datasets.load import load, source_files
from offlens.errors import InputError
from offlens.learning.encoding import as_tensor
from offlens.records import parse
from offlens.seeding import derive_seed

PathLike = str | os.PathLike[str]


@dataclass(frozen=True)
class Policy:
    """One trained policy. It takes raw observations and gives the user's own action values."""

    card: Card
    member: Member
    stack: Policies

    def __repr__(self) -> str:
        return f"<Policy {self.card.algorithm}: {self.member}>"

    @cached_property
    def _actor(self) -> Actor:
        return self.stack.actor()

    def act(self, observations: ArrayLike, rng: np.random.Generator | None = None) -> Any:
        """The action for one observation, or an array of them for a batch.

        A policy that samples (bc, crr) does so with `rng`, and without one takes its likeliest.
        """
        batch, single = self._batch(observations)
        luck = rng.random((1, len(batch), 1)) if rng else np.empty((1, len(batch), 0))
        actions = self._actor.choose(batch[None], luck)[0]
        return actions[0] if single else actions

    def probabilities(self, observations: ArrayLike) -> Array:
        """For discrete actions: the chance of each, in the order of `stack.space.values`."""
        if "values" not in self.card.action_space:
            raise InputError("a policy with continuous actions has no probabilities")
        batch, single = self._batch(observations)
        with torch.inference_mode():
            chances = self._actor.outputs(as_tensor(batch[None]))[0].numpy()
        return chances[0] if single else chances

    def _batch(self, observations: ArrayLike) -> tuple[Array, bool]:
        array, shape = np.asarray(observations), self.card.encoding.shape
        if array.dtype.kind not in "biuf" or not np.isfinite(array).all():
            raise InputError("observations must be finite numbers")
        single = array.shape == shape or (array.shape == () and shape == (1,))
        if not single and array.shape[1:] != shape and (array.ndim, shape) != (1, (1,)):
            raise InputError(f"this policy takes observations shaped {shape}, not {array.shape}")
        return array.reshape(-1, *shape), single


def train(
    data: Dataset | PathLike,
    algorithm: str,
    *,
    env: str | None = None,
    out: PathLike | None = None,
    force: bool = False,
    resume: bool = False,
    discount: float | None = None,
    seed: int = 0,
    options: dict[str, Any] | None = None,
    **training: Any,
) -> Policy:
    """Train a population on one dataset, store it in `out`, and return its best policy.

    `options` are the algorithm's, as in params.yaml; a list of values is a sweep. Further
    keywords are those of the `train` section, such as seeds, updates, hidden and batch_size.
    `resume` goes on from the checkpoints of the same call, if that was interrupted.
    """
    if resume and out is None:
        raise InputError("resume needs out, beside which the checkpoints lie")
    settings, schedule = sweep(algorithm, options or {}), parse(Training, training)
    dataset = data if isinstance(data, Dataset) else load(data)
    encoding, entry = plain_encoding(dataset), None if env is None else named_environment(env)
    if entry:
        dataset = in_env_terms(dataset, entry.spec)
        encoding, _ = describe_env(entry.spec, entry.encoding, entry.categories)
    find_algorithm(algorithm, dataset.action_space)
    if discount is None:
        discount = entry.discount if entry else DEFAULT_DISCOUNT
    if not 0 <= discount <= 1:
        raise InputError(f"discount is between 0 and 1, not {discount}")
    job = Job(
        algorithm=algorithm,
        settings=tuple(settings),
        training=schedule,
        encoding=encoding,
        discount=discount,
        env=entry.spec if entry else None,
    )
    with ExitStack() as stack:
        scratch = None
        if out is not None:
            out = Path(out)
            inputs = () if isinstance(data, Dataset) else source_files(data)
            stack.enter_context(claimed(out, force, inputs, (CARD, WEIGHTS)))
            scratch = stack.enter_context(checkpoints_beside(out, job, dataset, seed, resume))
        source = Source(dataset.name, 0, derive_seed(seed), dataset)
        model = train_population(job, [source], algorithm, scratch)
        if out is not None and not all(member.diverged for member in model.card.members):
            write_model(model, out)
    return _pick(model, model.best, range(len(model.card.members)))


def load_policy(
    path: PathLike,
    *,
    seed: int | None = None,
    setting: str | None = None,
    dataset: str | None = None,
    run: int | None = None,
    last: bool = False,
) -> Policy:
    """The best-scored policy in a model folder, among those that match the keywords.

    `last` takes its final weights instead of its best checkpoint.
    """
    model = read_model(Path(path))
    wanted = {"seed": seed, "setting": setting, "dataset": dataset, "run": run}
    places: Sequence[int] = range(len(model.card.members))
    for key, value in wanted.items():
        if value is not None:
            members = {place: model.card.members[place] for place in places}
            values = {
                place: member.setting.label if key == "setting" else getattr(member, key)
                for place, member in members.items()
            }
            if not (places := [place for place in places if values[place] == value]):
                known = ", ".join(map(repr, dict.fromkeys(values.values())))
                raise InputError(f"{path} has no policy with {key} {value!r}; it has {known}")
    return _pick(model, model.last if last else model.best, places)


def _pick(model: Model, stack: Policies, places: Sequence[int]) -> Policy:
    members = model.card.members
    if not (sound := [place for place in places if not members[place].diverged]):
        raise InputError("training diverged: lower learning_rate, or scale the rewards down")

    def score(place: int) -> float:
        return max((point for point in members[place].curve if point is not None), default=0)

    best = max(sound, key=score)
    return Policy(model.card, members[best], stack.select([best]))
