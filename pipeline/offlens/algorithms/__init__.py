"""One file per algorithm, named by its key. It defines `Options`, and `DISCRETE`, `CONTINUOUS`
or both. A file in the working directory's `algorithms/` folder counts as one of these."""

import pkgutil
import sys
from dataclasses import dataclass
from importlib import import_module
from pathlib import Path
from types import ModuleType

from offlens._util.errors import InputError
from offlens._util.records import unknown
from offlens.data.spaces import ActionSpace, DiscreteActions
from offlens.learning.algorithm import ActionKind, Algorithm, BaseOptions
from offlens.learning.modules import Factory

_BUILT_IN = Path(__file__).parent


@dataclass(frozen=True)
class OwnCode:
    """What a Python caller gave in place of a key or of the built-in module. It is never stored."""

    algorithm: Algorithm | None = None
    module: Factory | None = None


def _look_in_working_folder() -> None:
    __path__[1:] = [str(own := Path.cwd() / "algorithms")]
    if own.is_dir() and str(own.parent) not in sys.path:
        sys.path.append(str(own.parent))  # For the helpers that those import.


_look_in_working_folder()  # At once, since a worker imports a user's file by unpickling.


def algorithm_keys() -> list[str]:
    _look_in_working_folder()
    return sorted(module.name for module in pkgutil.iter_modules(__path__) if not module.ispkg)


def refuse_clash(key: str) -> None:
    """Before training. A stored model's key always means the built-in algorithm."""
    own = Path("algorithms", f"{key}.py")
    if own.is_file() and is_built_in(key) and not own.parent.samefile(_BUILT_IN):
        raise InputError(
            f"{own} has the name of a built-in algorithm: rename it, and use that as its key"
        )


def algorithm_module(key: str) -> ModuleType:
    if key not in (keys := algorithm_keys()):
        raise InputError(f"{key}: {unknown('algorithm', key, keys)}")
    module = import_module(f"{__name__}.{key}")
    if not hasattr(module, "Options"):
        raise InputError(f"{module.__file__} is not an algorithm: it defines no Options")
    return module


def action_kind(space: ActionSpace) -> ActionKind:
    return "discrete" if isinstance(space, DiscreteActions) else "continuous"


def misfit(key: str, space: ActionSpace) -> str | None:
    """Why this algorithm cannot learn such actions, if it cannot."""
    kind = action_kind(space)
    if hasattr(algorithm_module(key), kind.upper()):
        return None
    return f"{key} does not take {kind} actions"


def find_algorithm(algorithm: str | Algorithm, space: ActionSpace) -> Algorithm:
    if isinstance(algorithm, Algorithm):
        return algorithm
    if reason := misfit(algorithm, space):
        raise InputError(reason)
    return getattr(algorithm_module(algorithm), action_kind(space).upper())


def options_of(algorithm: str | Algorithm) -> type[BaseOptions]:
    if isinstance(algorithm, Algorithm):
        return algorithm.options
    return algorithm_module(algorithm).Options


def is_built_in(key: str) -> bool:
    return (_BUILT_IN / f"{key}.py").is_file()
