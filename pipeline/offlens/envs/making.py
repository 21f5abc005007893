"""Real Gymnasium environments, with array observations and episodes that a seed fully decides."""

import sys
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium import spaces, wrappers
from pydantic import Field, PositiveInt

from offlens._util.errors import InputError, OfflensError
from offlens._util.records import Record
from offlens._util.startup import deferring
from offlens.data.spaces import ActionSpace, ContinuousActions, DiscreteActions

Env = gym.Env[Any, Any]
Registration = gym.envs.registration.EnvSpec

# For environments with no limit of their own, so that no episode can hang a stage.
FALLBACK_TIME_LIMIT = 10_000


class EnvSpec(Record):
    id: str
    kwargs: dict[str, Any] = Field(default_factory=dict)
    actions: PositiveInt | None = None  # Use only the first so many discrete actions.
    max_episode_steps: PositiveInt | None = None

    @property
    def modules(self) -> list[str]:
        """An id such as `maze:Maze-v0` names the module, or the package, that registers it."""
        return [f"{self.id.partition(':')[0]}.*"] if ":" in self.id else []

    @property
    def is_grid_world(self) -> bool:
        return self.id.startswith(("MiniGrid-", "BabyAI-"))


class _MinAtarReset(gym.Wrapper[Any, Any, Any, Any]):
    def reset(self, *, seed: int | None = None, options: Any = None) -> Any:
        game = self.unwrapped.game  # type: ignore[attr-defined]
        game.last_action = 0  # Or a sticky action could carry over from the episode before.
        if seed is not None:
            # MinAtar would make a new generator: the same numbers, in ten times as long.
            game.random.seed(seed)
            game.env.random = game.random
        return self.env.reset(options=options)


@contextmanager
def blaming(spec: EnvSpec) -> Iterator[None]:
    """Turn whatever an environment raises into one line that names it."""
    try:
        yield
    except Exception as error:
        raise OfflensError(f"environment {spec.id} failed: {error!r}") from error


def make_env(spec: EnvSpec) -> Env:
    with blaming(spec), warnings.catch_warnings():
        # Gymnasium calls MinAtar's -v0 out of date, but it is the one with all six actions.
        warnings.filterwarnings("ignore", ".*out of date")
        _register(spec)
        env = gym.make(
            spec.id,
            max_episode_steps=spec.max_episode_steps,
            disable_env_checker=True,
            **spec.kwargs,
        )
    if env.spec is None or env.spec.max_episode_steps is None:
        env = wrappers.TimeLimit(env, FALLBACK_TIME_LIMIT)
    if spec.id.startswith("MinAtar/"):
        return _MinAtarReset(env)
    if spec.is_grid_world:
        from minigrid.wrappers import ImgObsWrapper

        return ImgObsWrapper(env)
    if env.observation_space.shape is not None:
        return env
    if not env.observation_space.is_np_flattenable:
        raise InputError(f"{spec.id} observes {env.observation_space}, which is not numeric")
    return wrappers.FlattenObservation(env)


def action_space(spec: EnvSpec, env: Env) -> ActionSpace:
    space = env.action_space
    if isinstance(space, spaces.Discrete) and (spec.actions or 0) <= space.n:
        first = int(space.start)
        return DiscreteActions(tuple(range(first, first + (spec.actions or int(space.n)))))
    if spec.actions is not None:
        raise InputError(f"{spec.id} has actions {space}, so actions: {spec.actions} does not fit")
    if isinstance(space, spaces.Box) and space.is_bounded():
        low, high = (tuple(np.ravel(bound).tolist()) for bound in (space.low, space.high))
        return ContinuousActions(low, high)
    raise InputError(f"{spec.id} has actions {space}; offlens needs Discrete or a bounded Box")


def registrations(spec: EnvSpec) -> list[Registration]:
    """What Gymnasium has under this id: every version, if it names none."""
    with blaming(spec):
        _register(spec)
    return [own for key, own in gym.registry.items() if spec.id in (key, key.rpartition("-v")[0])]


def _register(spec: EnvSpec) -> None:
    # What is deferred serves only to draw, or to build levels of other kinds.
    if spec.id.startswith("MinAtar/") and "MinAtar/Breakout-v0" not in gym.registry:
        with deferring("seaborn", "matplotlib", "matplotlib.pyplot", "matplotlib.colors"):
            from minatar.gym import register_envs

        register_envs()
    elif spec.is_grid_world and "minigrid" not in sys.modules:
        with deferring("networkx"):
            import minigrid  # noqa: F401
    elif ":" in spec.id and str(Path.cwd()) not in sys.path:
        sys.path.append(str(Path.cwd()))  # `module:Name-v0` may name a file of the study.
