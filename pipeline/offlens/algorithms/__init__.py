"""One file per algorithm, named by its key. It defines `Options`, and `DISCRETE`, `CONTINUOUS`
or both. A file in the working directory's `algorithms/` folder counts as one of these."""

import pkgutil
import sys
from importlib import import_module
from pathlib import Path
from types import ModuleType

from offlens._util.errors import InputError
from offlens._util.records import unknown
from offlens.data.spaces import ActionSpace, DiscreteActions
from offlens.learning.algorithm import ActionKind, Algorithm

_BUILT_IN = Path(__file__).parent


def algorithm_keys() -> list[str]:
    __path__[1:] = [str(Path.cwd() / "algorithms")]
    return sorted(module.name for module in pkgutil.iter_modules(__path__) if not module.ispkg)


def refuse_clash(key: str) -> None:
    """Before training. A stored model's key always means the built-in algorithm."""
    own, built_in = Path("algorithms", f"{key}.py"), _BUILT_IN / f"{key}.py"
    if own.is_file() and built_in.is_file() and not own.samefile(built_in):
        raise InputError(
            f"{own} has the name of a built-in algorithm: rename it, and use that as its key"
        )


def algorithm_module(key: str) -> ModuleType:
    if key not in (keys := algorithm_keys()):
        raise InputError(f"{key}: {unknown('algorithm', key, keys)}")
    if not (_BUILT_IN / f"{key}.py").exists() and str(Path.cwd()) not in sys.path:
        sys.path.append(str(Path.cwd()))  # For the helpers that it imports.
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


def find_algorithm(key: str, space: ActionSpace) -> Algorithm:
    if reason := misfit(key, space):
        raise InputError(reason)
    return getattr(algorithm_module(key), action_kind(space).upper())
