"""Matching datasets, environments and input encodings to each other, before any work."""

import math
from dataclasses import replace

import numpy as np
from gymnasium import spaces

from offlens._util.errors import InputError
from offlens.data.dataset import Dataset
from offlens.data.spaces import ActionSpace, ContinuousActions, DiscreteActions
from offlens.envs.catalogue import EncodingKind
from offlens.envs.making import EnvSpec, action_space, make_env
from offlens.learning.features import Encoding

_GRID_OBJECT_IDS = tuple(range(11))


def describe_env(
    spec: EnvSpec, kind: EncodingKind | None = None, categories: tuple[int, ...] = ()
) -> tuple[Encoding, ActionSpace]:
    env = make_env(spec)
    observed, actions = env.observation_space, action_space(spec, env)
    env.close()
    shape = observed.shape or (1,)
    if isinstance(observed, spaces.Discrete):
        kind = kind or "one_hot"
        categories = categories or tuple(range(observed.start, observed.start + observed.n))
    elif spec.is_grid_world:
        kind, categories = kind or "grid_objects", categories or _GRID_OBJECT_IDS
    kind = kind or "standardised"
    if kind in ("grid_objects", "grid_ids", "top_channel") and len(shape) != 3:
        raise InputError(f"the {kind} encoding needs images, but {spec.id} observes {observed}")
    if kind not in ("one_hot", "grid_objects"):
        categories = ()
    elif not categories:
        raise InputError(f"the {kind} encoding needs a list of categories for {spec.id}")
    return Encoding(kind=kind, shape=shape, categories=categories), actions


def plain_encoding(dataset: Dataset) -> Encoding:
    return Encoding(kind="standardised", shape=dataset.observations.shape[1:])


def require_fit(
    name: str, shape: tuple[int, ...], space: ActionSpace, spec: EnvSpec
) -> ActionSpace:
    """Refuse data or a policy that is not of this environment. Gives the environment's actions."""
    encoding, own = describe_env(spec)
    flat = len(shape) <= 1 and math.prod(shape) == math.prod(encoding.shape)
    if shape != encoding.shape and not flat:
        raise InputError(
            f"{name} has observations shaped {shape}, but {spec.id} gives {encoding.shape}"
        )
    if isinstance(own, DiscreteActions):
        if not isinstance(space, DiscreteActions) or not set(space.values) <= set(own.values):
            raise InputError(f"{name} has {_describe(space)}, but {spec.id} takes {_describe(own)}")
    elif not isinstance(space, ContinuousActions) or space.size != own.size:
        hint = "; if they are continuous, pass --action-kind continuous" * (own.size == 1)
        raise InputError(
            f"{name} has {_describe(space)}, but {spec.id} takes {_describe(own)}{hint}"
        )
    return own


def in_env_terms(dataset: Dataset, spec: EnvSpec) -> Dataset:
    """The dataset with the environment's action space, which may hold actions that it lacks."""
    space = require_fit(dataset.name, dataset.observations.shape[1:], dataset.action_space, spec)
    if isinstance(space, ContinuousActions):
        # Loggers often record an action before the environment clips it.
        actions = np.clip(dataset.actions, space.low, space.high).astype(dataset.actions.dtype)
    else:
        assert isinstance(dataset.action_space, DiscreteActions)
        indices = [space.values.index(value) for value in dataset.action_space.values]
        actions = np.array(indices, np.int64)[dataset.actions]
    return replace(dataset, actions=actions, action_space=space)


def _describe(space: ActionSpace) -> str:
    if isinstance(space, DiscreteActions):
        more = ", ..." * (space.size > 8)
        return f"the actions {', '.join(map(repr, space.values[:8]))}{more}"
    return f"continuous actions of size {space.size}"
