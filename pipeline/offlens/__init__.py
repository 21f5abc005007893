"""What an offline reinforcement learning dataset is like, and which algorithm suits it."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from offlens._util.errors import needs_extra

if TYPE_CHECKING:
    from offlens._util.errors import InputError as InputError
    from offlens._util.errors import OfflensError as OfflensError
    from offlens.api.train import train as train
    from offlens.data.dataset import Dataset as Dataset
    from offlens.formats.load import load as load
    from offlens.measures import Measures as Measures
    from offlens.measures import Reference as Reference
    from offlens.measures import count_unique as count_unique
    from offlens.measures import measure as measure
    from offlens.policies.policy import load_policy as load_policy

# Names load on first use, so that measuring never pays for importing torch.
_HOMES = {
    "load_policy": "offlens.policies.policy",
    "train": "offlens.api.train",
    "Dataset": "offlens.data.dataset",
    "load": "offlens.formats.load",
    "InputError": "offlens._util.errors",
    "OfflensError": "offlens._util.errors",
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
