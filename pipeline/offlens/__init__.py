"""What an offline reinforcement learning dataset is like, and which algorithm suits it."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from offlens._util.errors import needs_extra

if TYPE_CHECKING:
    from offlens._util.errors import InputError as InputError
    from offlens._util.errors import OfflensError as OfflensError
    from offlens.api.advise import advise as advise
    from offlens.api.advise import refit_advisor as refit_advisor
    from offlens.api.check import check as check
    from offlens.api.convert import convert as convert
    from offlens.api.evaluate import evaluate as evaluate
    from offlens.api.measure import measure as measure
    from offlens.api.new import new as new
    from offlens.api.train import train as train
    from offlens.data.dataset import Dataset as Dataset
    from offlens.formats.load import load as load
    from offlens.measures import Measures as Measures
    from offlens.measures import Reference as Reference
    from offlens.measures import count_unique as count_unique
    from offlens.policies.policy import load_policy as load_policy

# Names load on first use, so that measuring never pays for importing torch.
_HOMES = {
    "InputError": "offlens._util.errors",
    "OfflensError": "offlens._util.errors",
    "advise": "offlens.api.advise",
    "refit_advisor": "offlens.api.advise",
    "check": "offlens.api.check",
    "convert": "offlens.api.convert",
    "evaluate": "offlens.api.evaluate",
    "measure": "offlens.api.measure",
    "new": "offlens.api.new",
    "train": "offlens.api.train",
    "Dataset": "offlens.data.dataset",
    "load": "offlens.formats.load",
    "Measures": "offlens.measures",
    "Reference": "offlens.measures",
    "count_unique": "offlens.measures",
    "load_policy": "offlens.policies.policy",
}
__all__ = list(_HOMES)


def __dir__() -> list[str]:
    return __all__


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'offlens' has no attribute {name!r}")
    with needs_extra("study"):
        return getattr(import_module(_HOMES[name]), name)
