"""Paying less for imports, which take most of a short command's time."""

import gc
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from importlib import import_module
from types import ModuleType
from typing import Any


@contextmanager
def importing() -> Iterator[None]:
    """Keep the garbage collector away from what the block makes, now and later.

    It would search a library's objects again and again, though they last as long as the process.
    """
    enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        if enabled:
            gc.enable()


class _Deferred(ModuleType):
    """Stands for a module, and imports it when something of it is first used."""

    def __getattr__(self, name: str) -> Any:
        if name.startswith("__"):  # The import system looks for these.
            raise AttributeError(name)
        self.withdraw()
        return getattr(import_module(self.__name__), name)

    def withdraw(self) -> None:
        if sys.modules.get(self.__name__) is self:
            del sys.modules[self.__name__]


@contextmanager
def deferring(*names: str) -> Iterator[None]:
    """Whoever imports these modules in the block gets them on first use. Later imports are real.

    A package comes before its modules.
    """
    tops = {name.partition(".")[0] for name in names} - sys.modules.keys()
    deferred = {name: _Deferred(name) for name in names if name.partition(".")[0] in tops}
    for name, module in deferred.items():
        package, _, last = name.rpartition(".")
        if package:
            setattr(deferred[package], last, module)
        else:
            sys.modules[name] = module
    try:
        yield
    finally:
        for module in deferred.values():
            module.withdraw()
