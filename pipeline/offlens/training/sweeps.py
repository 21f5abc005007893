"""An algorithm's options, with lists of values as a sweep."""

from collections.abc import Iterator
from itertools import product
from typing import Any

from offlens._util.errors import InputError
from offlens._util.records import parse
from offlens.algorithms import options_of, refuse_clash
from offlens.learning.algorithm import Algorithm
from offlens.policies.model import SweepPoint

MAX_MEMBERS = 100_000


def sweep(algorithm: str | Algorithm, options: dict[str, Any], where: str = "") -> list[SweepPoint]:
    """Every combination of the values of the options that are given as lists."""
    if isinstance(algorithm, str):
        refuse_clash(algorithm)
    kind = options_of(algorithm)
    swept = dict(_lists(options))
    combinations = 1
    for path, values in swept.items():
        combinations *= len(values)
        if not values:
            raise InputError(f"{_dotted(where, path)}: a sweep needs at least one value")
    if combinations > MAX_MEMBERS:
        raise InputError(f"{where}: a sweep has at most {MAX_MEMBERS:,} settings")
    settings: dict[str, SweepPoint] = {}
    for point in product(*swept.values()):
        chosen = dict(zip(swept, point, strict=True))
        record = parse(kind, _with(options, chosen), where).model_dump(mode="json")
        labels = []
        for path in swept:
            value: Any = record
            for key in path:
                value = value[key]
            if not isinstance(value, float):
                raise InputError(f"{_dotted(where, path)}: only real-valued options can be swept")
            if path[0] == "networks" and path[-1] != "learning_rate":
                raise InputError(
                    f"{_dotted(where, path)}: of a network, only the rate can be swept"
                )
            name = ".".join(path[1:]) if path[0] == "networks" else path[-1]
            labels.append(f"{name}={value:.15g}")
        if (label := ", ".join(labels)) in settings:
            raise InputError(
                f"{where or 'options'}: a sweep needs distinct values, but has {label} twice"
            )
        settings[label] = SweepPoint(label=label, options=record)
    return list(settings.values())


Path = tuple[str, ...]


def _dotted(where: str, path: Path) -> str:
    return ".".join(filter(None, [where, *path]))


def _lists(options: dict[str, Any], above: Path = ()) -> Iterator[tuple[Path, list[Any]]]:
    for key, value in options.items():
        if isinstance(value, dict):
            yield from _lists(value, (*above, key))
        elif above[:1] == ("networks",) and key == "hidden":
            continue  # Its list is one value.
        elif isinstance(value, list | tuple) or getattr(value, "ndim", None):
            yield (*above, key), list(value)


def _with(options: dict[str, Any], chosen: dict[Path, Any], above: Path = ()) -> dict[str, Any]:
    return {
        key: _with(value, chosen, (*above, key))
        if isinstance(value, dict)
        else chosen.get((*above, key), value)
        for key, value in options.items()
    }
