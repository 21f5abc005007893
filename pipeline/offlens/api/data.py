"""Opening what the verbs are given: a path, a table or a Dataset, alone or several."""

import logging
import os
from collections.abc import Mapping
from pathlib import Path
from typing import TypeAlias

from offlens._util.errors import InputError
from offlens.data.dataset import Dataset
from offlens.data.stream import StreamedDataset, streamed
from offlens.formats.load import OWN_FORMAT, Data, read
from offlens.formats.native.seal import has_seal
from offlens.formats.options import ReadOptions
from offlens.measures.measuring import require_same_layout

Several: TypeAlias = list[Data] | tuple[Data, ...] | Mapping[str, Data]

_log = logging.getLogger(__name__)


def as_dataset(data: Data, reading: ReadOptions | None = None) -> Dataset:
    """Load the data, and log what each column was taken for and what was skipped."""
    found = read(data, reading or ReadOptions())
    dataset = found.dataset
    if not isinstance(data, Dataset):
        size = f"{dataset.steps:,} steps, {dataset.describe_episodes()}"
        _log.info("%s: %s; %s", label(data), size, found.account)
    return dataset


def as_stream(
    data: Data | StreamedDataset, reading: ReadOptions, reference: StreamedDataset | None = None
) -> StreamedDataset:
    """Stream offlens's own files, and load any other. The data must be like the `reference`."""
    if isinstance(data, StreamedDataset):
        dataset = data
    elif isinstance(data, str | os.PathLike) and _is_own(data) and reading.declared_kind is None:
        from offlens.formats.native.stream import stream_file  # Some formats need no polars.

        dataset = stream_file(Path(data))
        _log.info("%s: %s steps; %s", label(data), f"{dataset.steps:,}", OWN_FORMAT)
    else:
        dataset = streamed(as_dataset(data, reading))
    if reference:
        try:
            require_same_layout(dataset, reference)
        except InputError as error:
            raise InputError(f"{label(data)}: {error}") from error
    return dataset


def _is_own(path: str | os.PathLike[str]) -> bool:
    return os.access(path, os.R_OK) and Path(path).is_file() and has_seal(Path(path))


def label(data: Data | StreamedDataset) -> str:
    if isinstance(data, str | os.PathLike):
        return os.fspath(data)
    return data.name if isinstance(data, Dataset | StreamedDataset) else "table"


def named(data: Data | Several) -> list[tuple[str, Data]]:
    """A path goes by its last part, with as many folders as tell it from the other paths."""
    if isinstance(data, list | tuple | Mapping) and not data:
        raise InputError("there are no datasets")
    if isinstance(data, Mapping):
        return list(data.items())
    sources = list(data) if isinstance(data, list | tuple) else [data]
    paths = {
        index: Path(os.path.abspath(source)).parts  # noqa: PTH100 (keeps links)
        for index, source in enumerate(sources)
        if isinstance(source, str | os.PathLike)
    }

    def shortest(own: tuple[str, ...]) -> str:
        depth = 1
        while any(other != own and other[-depth:] == own[-depth:] for other in paths.values()):
            depth += 1
        return Path(*own[-depth:]).as_posix()

    return [
        (shortest(paths[index]) if index in paths else label(source), source)
        for index, source in enumerate(sources)
    ]
