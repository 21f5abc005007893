"""One trained policy, chosen from a population."""

import os
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, Literal

import numpy as np
import torch
from numpy.typing import ArrayLike

from offlens._util.claims import claimed
from offlens._util.errors import InputError, needs_extra
from offlens.algorithms import OwnCode
from offlens.learning.algorithm import Algorithm
from offlens.learning.features import as_tensor
from offlens.learning.modules import Factory
from offlens.policies.model import CARD, WEIGHTS, Card, Member, Model, read_model
from offlens.policies.stack import Actor, Array, Policies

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
        uniforms = rng.random((1, len(batch), 1)) if rng else np.empty((1, len(batch), 0))
        actions = self._actor.choose(batch[None], uniforms)[0]
        return actions[0] if single else actions

    def probabilities(self, observations: ArrayLike) -> Array:
        """For discrete actions: the chance of each, in the order of `stack.space.values`."""
        if "values" not in self.card.action_space:
            raise InputError("a policy with continuous actions has no probabilities")
        batch, single = self._batch(observations)
        with torch.inference_mode():
            chances = self._actor.outputs(as_tensor(batch[None]))[0].numpy()
        return chances[0] if single else chances

    def export(
        self,
        path: PathLike,
        *,
        input_type: Literal["float32", "float64"] | None = None,
        force: bool = False,
    ) -> str:
        """Write an ONNX file, and return its input's type: float32, unless float64 is needed."""
        if input_type not in (None, "float32", "float64"):
            raise InputError(f"input_type is float32 or float64, not {input_type!r}")
        out = Path(path)
        # A policy does not know its folder, so the files of any model are kept.
        model = [out.resolve().with_name(name) for name in (CARD, WEIGHTS)] if out.is_file() else []
        with (
            claimed(out, force, model if all(map(Path.exists, model)) else ()),
            needs_extra("onnx"),
        ):
            from offlens.policies.onnx import export_policy, needed_input_type

            input_type = input_type or needed_input_type(self.stack)
            export_policy(self.card, self.stack, out, input_type)
        return input_type

    def _batch(self, observations: ArrayLike) -> tuple[Array, bool]:
        array, shape = np.asarray(observations), self.card.encoding.shape
        if array.dtype.kind not in "biuf" or not np.isfinite(array).all():
            raise InputError("observations must be finite numbers")
        single = array.shape == shape or (array.shape == () and shape == (1,))
        if not single and array.shape[1:] != shape and (array.ndim, shape) != (1, (1,)):
            raise InputError(f"this policy takes observations shaped {shape}, not {array.shape}")
        return array.reshape(-1, *shape), single


def load_policy(
    path: PathLike,
    *,
    seed: int | None = None,
    setting: str | None = None,
    dataset: str | None = None,
    run: int | None = None,
    last: bool = False,
    module: Factory | None = None,
    algorithm: Algorithm | None = None,
) -> Policy:
    """The best-scored policy in a model folder, among those that match the keywords.

    `last` takes its final weights instead of its best checkpoint. A model holds no code, so one
    that was trained with your own `module` or `algorithm` object needs that again.
    """
    model = read_model(Path(path), OwnCode(algorithm, module))
    wanted = {"seed": seed, "setting": setting, "dataset": dataset, "run": run}
    indices: Sequence[int] = range(len(model.card.members))
    for key, value in wanted.items():
        if value is not None:
            members = {index: model.card.members[index] for index in indices}
            values = {
                index: member.setting.label if key == "setting" else getattr(member, key)
                for index, member in members.items()
            }
            if not (indices := [index for index in indices if values[index] == value]):
                known = ", ".join(map(repr, dict.fromkeys(values.values())))
                raise InputError(f"{path} has no policy with {key} {value!r}; it has {known}")
    return best_policy(model, model.last if last else model.best, indices)


def best_policy(model: Model, stack: Policies, indices: Sequence[int]) -> Policy:
    members = model.card.members
    if not (sound := [index for index in indices if not members[index].diverged]):
        raise InputError("training diverged: lower learning_rate, or scale the rewards down")

    def score(index: int) -> float:
        return max((point for point in members[index].curve if point is not None), default=0)

    best = max(sound, key=score)
    return Policy(model.card, members[best], stack.select([best]))
