"""Comparing datasets' measures with a committed baseline."""

import os
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from offlens._util.claims import claimed
from offlens._util.errors import InputError
from offlens._util.text import printable
from offlens.api.data import Several, as_stream, named
from offlens.data.stream import StreamedDataset
from offlens.formats.load import Data, PathLike
from offlens.formats.options import ReadOptions
from offlens.formats.sources import find_source, minari_root
from offlens.measures.baseline import (
    Baseline,
    Change,
    check_tolerance,
    compare,
    guarded_values,
    read_baseline,
    write_baseline,
)
from offlens.measures.measuring import Reference, check_options, checked_range, measure_at


@dataclass(frozen=True)
class Check:
    """What differs from the baseline. It is true if the check passed, so `assert` can take it."""

    datasets: list[str]  # The names of those that were measured.
    changes: list[Change]

    @property
    def failures(self) -> list[Change]:
        return [change for change in self.changes if change.fails]

    def __bool__(self) -> bool:
        return not self.failures

    def __repr__(self) -> str:
        failed = [" ".join(filter(None, [c.dataset, c.measure, c.verdict])) for c in self.failures]
        shown = failed or self.datasets
        listed = ", ".join(shown[:5]) + f" and {len(shown) - 5} more" * (len(shown) > 5)
        return printable(f"<Check {'failed' if failed else 'passed'}: {listed}>")


def check(
    data: Data | Several,
    baseline: PathLike,
    *,
    update: bool = False,
    tolerance: Mapping[str, float | str] | None = None,
    reference: PathLike | None = None,
    min_return: float | None = None,
    max_return: float | None = None,
    discount: float | None = None,
    bins: int | None = None,
    **reading: Any,
) -> Check:
    """Compare the measures of datasets with a baseline, or with `update` write it.

    `tolerance` is like {"tq": 0.02, "all": "1%"}. Options that are not given are the baseline's.
    """
    path, tolerance = Path(baseline), dict(tolerance or {})
    check_options(min_return=min_return, max_return=max_return)
    for entry in tolerance.items():
        check_tolerance(*entry)
    if not isinstance(reference, str | os.PathLike | None):
        raise InputError("the baseline stores where --reference lies, so it must be a path")
    sources = dict(pairs := named(data))
    for name, source in pairs:
        if sources[name] is not source and not isinstance(source, str | os.PathLike):
            raise InputError(f"two datasets are called {name!r}: pass a dict with a name for each")
    # Reading first means that an update never replaces a file that is not a baseline.
    is_new = update and (not path.exists() or path.stat().st_size == 0)
    stored = Baseline() if is_new else read_baseline(path)
    given = {
        "reference": reference and _relative(os.fspath(reference), path.parent),
        "min_return": min_return,
        "max_return": max_return,
        "discount": discount,
        "bins": bins,
        "reading": _merged(stored.options.reading, reading),
    }
    options = stored.options.model_copy(update=_plain(given))
    tolerances = stored.tolerances | _plain(tolerance)
    settled = stored.model_copy(update={"options": options, "tolerances": tolerances})
    if update:
        refitted = settled.model_copy(update={"resolutions": {}})
        with claimed(path, force=True):
            write_baseline(_measured(sources, refitted, path.parent), path)
        return Check(list(sources), [])
    # A dataset that has gone is a failed check, not bad input.
    sources = {k: own for k, own in sources.items() if k not in stored.datasets or _exists(own)}
    found = _measured(sources, settled, path.parent).datasets
    return Check(list(sources), list(compare(settled, found)))


def _measured(sources: dict[str, Data], baseline: Baseline, folder: Path) -> Baseline:
    """The baseline as it would be for these datasets."""
    options = baseline.options
    check_options(discount=options.discount, bins=options.bins)
    scale = checked_range(options.min_return, options.max_return)
    reading = ReadOptions.from_json(options.reading)
    datasets, resolutions = {}, {}

    def fit(key: str, dataset: StreamedDataset) -> Reference:
        fitted = Reference.fit(dataset, options.bins)
        resolutions[key] = fitted.resolution.keeping(
            baseline.resolutions.get(key, fitted.resolution)
        )
        return replace(fitted, resolution=resolutions[key])

    reference = None
    if options.reference is not None:
        reference = fit("", as_stream(_located(options.reference, folder), reading))
    for key, source in sources.items():
        dataset = as_stream(source, reading, reference.dataset if reference else None)
        resolution = (reference or fit(key, dataset)).resolution
        measures = measure_at(dataset, resolution, reference, scale, options.discount)
        datasets[key] = guarded_values(measures)
    return baseline.model_copy(update={"datasets": datasets, "resolutions": resolutions})


def _plain(values: Mapping[str, Any]) -> dict[str, Any]:
    """Those that are given, with NumPy's numbers as Python's, which a baseline can store."""
    return {k: v.item() if hasattr(v, "item") else v for k, v in values.items() if v is not None}


def _merged(*readings: Mapping[str, Any]) -> dict[str, Any]:
    stored, given = (ReadOptions.from_json(reading) for reading in readings)
    columns = {**stored.columns, **given.columns}
    return ReadOptions.from_json(
        stored.to_json() | given.to_json() | {"columns": columns}
    ).to_json()


def _exists(data: Data) -> bool:
    try:
        return not isinstance(data, str | os.PathLike) or bool(find_source(data).files)
    except (InputError, OSError):
        return False


def _is_minari_id(path: str) -> bool:
    return (
        not Path(path).is_absolute() and (minari_root() / path).is_dir() and not Path(path).exists()
    )


def _relative(path: str, folder: Path) -> str:
    """So that the baseline works from any folder, in any clone."""
    place = Path(path).expanduser().absolute()
    if _is_minari_id(path) or place.drive != folder.absolute().drive:
        return path
    return Path(os.path.relpath(place.parent.resolve() / place.name, folder.resolve())).as_posix()


def _located(path: str, folder: Path) -> str:
    return path if _is_minari_id(path) and not (folder / path).exists() else str(folder / path)
