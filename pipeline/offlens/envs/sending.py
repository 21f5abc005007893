"""Taking an environment that the caller registered along to worker processes."""

import pickle
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

import gymnasium as gym
from gymnasium.envs.registration import load_env_creator
from loky.backend.reduction import dumps

from offlens._util import workers
from offlens._util.errors import InputError
from offlens.envs.making import EnvSpec, Registration, make_env, registrations

_LIBRARIES = ("gymnasium.", "minigrid.", "minatar.")

_last_received: dict[str, bytes] = {}


def require_in_workers(spec: EnvSpec) -> None:
    """Refuse an environment of the caller's own that a worker process cannot make."""
    if all(str(own.entry_point).startswith(_LIBRARIES) for own in registrations(spec)):
        return
    with _sending(spec):
        workers.run_elsewhere(_try_making, spec).result()


def _try_making(spec: EnvSpec) -> None:
    make_env(spec).close()


class _UnsentError(InputError):
    pass


@contextmanager
def _sending(spec: EnvSpec) -> Iterator[None]:
    try:
        yield
    except _UnsentError:
        raise
    except Exception as error:
        raise _UnsentError(
            f"environment {spec.id} cannot be sent to a worker process ({error}): register it in "
            "a module and name it as module:Name-v0, or set OFFLENS_WORKERS=1"
        ) from error


def _with_registrations(spec: EnvSpec) -> Any:
    """A worker has not run the script or notebook that registered the environment."""
    entries = registrations(spec)
    with _sending(spec):
        return _received, (spec.model_dump(), bytes(dumps([*map(_portable, entries)])))


def _portable(entry: Registration) -> Registration:
    """A worker's __main__ is another module, so what lies in ours must go by value."""
    if isinstance(entry.entry_point, str) and entry.entry_point.startswith("__main__:"):
        return replace(entry, entry_point=load_env_creator(entry.entry_point))  # type: ignore[arg-type]
    return entry


def _received(fields: dict[str, Any], pickled: bytes) -> EnvSpec:
    spec = EnvSpec(**fields)
    if _last_received.get(spec.id) != pickled:  # Registering again discards idle environments.
        registrations(spec)  # A library's own come first, or they would replace the caller's.
        with _sending(spec):
            gym.registry.update({entry.id: entry for entry in pickle.loads(pickled)})
        _last_received[spec.id] = pickled
    return spec


workers.reducers[EnvSpec] = _with_registrations
