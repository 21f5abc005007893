"""An algorithm's options, with lists of values as a sweep."""

from collections.abc import Iterator
from itertools import product
from typing import Any

from offlens._util.errors import InputError
from offlens._util.records import parse
from offlens.algorithms import algorithm_module, refuse_clash
from offlens.policies.model import SweepPoint

MAX_MEMBERS = 100_000


def sweep(algorithm: str, options: dict[str, Any], where: str = "") -> list[SweepPoint]:
    """Every combination of the values of the options that are given as lists."""
    refuse_clash(algorithm)
    kind = algorithm_module(algorithm).Options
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
            labels.append(f"{path[-1]}={value:.15g}")
        if (label := ", ".join(labels)) in settings:
            raise InputError(
                f"{where or algorithm}: a sweep needs distinct values, but has {label} twice"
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
        elif isinstance(value, list | tuple) or getattr(value, "ndim", None):
            yield (*above, key), list(value)


def _with(options: dict[str, Any], chosen: dict[Path, Any], above: Path = ()) -> dict[str, Any]:
    return {
        key: _with(value, chosen, (*above, key))
        if isinstance(value, dict)
        else chosen.get((*above, key), value)
        for key, value in options.items()
    }
