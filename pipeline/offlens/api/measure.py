"""Measuring datasets, with a page about them on request."""

from collections.abc import Mapping
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from typing import Any

from offlens._util.claims import claimed
from offlens._util.errors import needs_extra
from offlens._util.keywords import spelled
from offlens.api.data import Several, as_dataset, as_stream, named
from offlens.formats.load import Data, PathLike, source_files
from offlens.formats.options import ReadOptions
from offlens.measures import Measures, Reference, measuring
from offlens.measures.measuring import check_options, checked_range


def measure(
    data: Data | Several,
    reference: Data | Reference | None = None,
    *,
    min_return: float | None = None,
    max_return: float | None = None,
    discount: float = 1.0,
    bins: int | None = None,
    report: PathLike | None = None,
    force: bool = False,
    **reading: Any,
) -> Any:
    """The Measures of a dataset, or a list of them for a list or dict of datasets.

    TQ needs `min_return` and `max_return`, or Minari's reference scores. SACo needs a
    `reference`. Continuous values are counted at a resolution fitted to the reference, or else to
    the dataset; `bins` sets a grid of that many edges per axis instead. `report` is an HTML page
    to write. Further keywords are reading options, as for `load`.
    """
    options = ReadOptions.from_json(reading)
    check_options(discount=discount, bins=bins)
    checked_range(min_return, max_return)
    names, sources = zip(*named(data), strict=True)
    with ExitStack() as stack:
        if report:
            inputs = [file for source in (*sources, reference) for file in source_files(source)]
            stack.enter_context(claimed(Path(report), force, inputs))
            with needs_extra("report"):
                from offlens.report.datasets import write_dataset_report
        if reference is None or isinstance(reference, Reference):
            fitted = reference
        else:
            fitted = Reference.fit(as_stream(reference, options), bins)
        against = fitted.dataset if fitted else None
        # The report bins the rows, so only then are the datasets kept in memory.
        loaded = [as_dataset(source, options) for source in sources] if report else []

        def measured(source: Data) -> Measures:
            again = source is reference or (
                type(source) is type(reference) is str and source == reference
            )
            found = measuring.measure(
                against if against and again else as_stream(source, options, against),
                fitted,
                min_return=min_return,
                max_return=max_return,
                discount=discount,
                bins=bins,
            )
            return replace(found, notes=list(map(spelled, found.notes)))

        results = list(map(measured, loaded or sources))
        if isinstance(data, Mapping) or len({result.name for result in results}) < len(results):
            results = [replace(own, name=name) for own, name in zip(results, names, strict=True)]
        if isinstance(data, Mapping):
            loaded = [replace(own, name=name) for own, name in zip(loaded, names, strict=False)]
        if report:
            write_dataset_report(loaded, results, Path(report))
    return results if isinstance(data, list | tuple | Mapping) else results[0]
