"""What an offline reinforcement learning dataset is like, and which algorithm suits it."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from offlens.errors import needs_extra

if TYPE_CHECKING:
    from offlens.agents.api import load_policy as load_policy
    from offlens.agents.api import train as train
    from offlens.datasets.dataset import Dataset as Dataset
    from offlens.datasets.load import load as load
    from offlens.errors import InputError as InputError
    from offlens.errors import OfflensError as OfflensError
    from offlens.measures import Measures as Measures
    from offlens.measures import Reference as Reference
    from offlens.measures import count_unique as count_unique
    from offlens.measures import measure as measure

# Names load on first use, so that measuring never pays for importing torch.
_HOMES = {
    "load_policy": "offlens.agents.api",
    "train": "offlens.agents.api",
    "Dataset": "offlens.datasets.dataset",
    "load": "offlens.datasets.load",
    "InputError": "offlens.errors",
    "OfflensError": "offlens.errors",
    "Measures": "offlens.measures",
    "Reference": "offlens.measures",
    "count_unique": "offlens.measures",
    "measure": "offlens.measures",
}
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'offlens' has no attribute {name!r}")
    with needs_extra("study"):
        return getattr(import_module(_HOMES[name]), name)
