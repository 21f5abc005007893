"""offlens check: fail when datasets' measures leave a committed baseline."""

import os
from dataclasses import replace
from pathlib import Path
from typing import Annotated

import typer

from offlens._util.claims import claimed
from offlens._util.errors import InputError
from offlens.cli import measuring as shared
from offlens.cli.changes import as_markdown, as_text
from offlens.cli.reading import printable, with_read_options
from offlens.data.stream import StreamedDataset
from offlens.formats.options import ReadOptions
from offlens.formats.sources import find_source, minari_root
from offlens.measures.baseline import (
    Baseline,
    check_tolerance,
    compare,
    guarded_values,
    read_baseline,
    write_baseline,
)
from offlens.measures.measuring import Reference, check_options, measure_at


@with_read_options
def command(
    data: shared.DatasetsArgument,
    baseline: Annotated[
        Path,
        typer.Option(metavar="FILE", help="The measures to keep, and the options behind them."),
    ],
    update: Annotated[bool, typer.Option("--update", help="Write the baseline.")] = False,
    tolerance: Annotated[
        list[str] | None,
        typer.Option(metavar="MEASURE=T", help="Such as tq=0.02, saco=5% or all=1%; repeatable."),
    ] = None,
    markdown: Annotated[bool, typer.Option("--markdown", help="Print Markdown.")] = False,
    reference: shared.ReferenceOption = None,
    min_return: shared.MinReturnOption = None,
    max_return: shared.MaxReturnOption = None,
    discount: shared.DiscountOption = None,
    bins: shared.BinsOption = None,
    *,
    reading: ReadOptions,
) -> None:
    """Compare datasets' measures with a baseline, and exit with 1 if any moved or is missing."""
    check_options(min_return=min_return, max_return=max_return)
    # Reading first means that --update never replaces a file that is not a baseline.
    is_new = update and (not baseline.exists() or baseline.stat().st_size == 0)
    stored = Baseline() if is_new else read_baseline(baseline)
    given = {
        "reference": reference and _relative(reference, baseline.parent),
        "min_return": min_return,
        "max_return": max_return,
        "discount": discount,
        "bins": bins,
        "reading": _merged(ReadOptions.from_json(stored.options.reading), reading).to_json(),
    }
    options = stored.options.model_copy(update={k: v for k, v in given.items() if v is not None})
    tolerances = stored.tolerances | dict(map(_tolerance, tolerance or []))
    settled = stored.model_copy(update={"options": options, "tolerances": tolerances})
    paths = dict(zip(shared.short_names(data), data, strict=True))
    if update:
        refitted = settled.model_copy(update={"resolutions": {}})
        with claimed(baseline, force=True):
            write_baseline(_measured(paths, refitted, baseline.parent), baseline)
        print(printable(f"Wrote the measures of {', '.join(paths)} to {baseline}."))
        return
    # A dataset that has gone is a failed check, not bad input.
    paths = {
        key: path for key, path in paths.items() if key not in stored.datasets or _exists(path)
    }
    changes = list(compare(settled, _measured(paths, settled, baseline.parent).datasets))
    print((as_markdown if markdown else as_text)(changes, len(paths)))
    if any(change.fails for change in changes):
        raise typer.Exit(1)


def _measured(paths: dict[str, str], baseline: Baseline, folder: Path) -> Baseline:
    """The baseline as it would be for these datasets."""
    options = baseline.options
    check_options(discount=options.discount, bins=options.bins)
    scale = shared.checked_range(options.min_return, options.max_return)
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
        reference = fit("", shared.open_dataset(_located(options.reference, folder), reading))
    for key, path in paths.items():
        dataset = shared.open_dataset(path, reading, reference.dataset if reference else None)
        resolution = (reference or fit(key, dataset)).resolution
        measures = measure_at(dataset, resolution, reference, scale, options.discount)
        datasets[key] = guarded_values(measures)
    return baseline.model_copy(update={"datasets": datasets, "resolutions": resolutions})


def _merged(stored: ReadOptions, given: ReadOptions) -> ReadOptions:
    columns = {**stored.columns, **given.columns}
    return ReadOptions.from_json(stored.to_json() | given.to_json() | {"columns": columns})


def _tolerance(entry: str) -> tuple[str, str]:
    measure, _, tolerance = (part.strip() for part in entry.partition("="))
    check_tolerance(measure, tolerance)
    return measure, tolerance


def _exists(path: str) -> bool:
    try:
        return bool(find_source(path).files)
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
