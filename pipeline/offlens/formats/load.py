"""Any supported file, folder, glob, local Minari id or table in memory as a Dataset."""

import os
import zlib
from dataclasses import replace
from pathlib import Path
from typing import Any, Protocol, TypeAlias
from zipfile import BadZipFile

import numpy as np

from offlens._util.errors import InputError
from offlens.data.columns import Column, row_number
from offlens.data.dataset import Dataset
from offlens.data.spaces import DiscreteActions
from offlens.formats.infer.actions import encode_actions
from offlens.formats.infer.roles import Reading
from offlens.formats.options import ReadOptions
from offlens.formats.sources import SUFFIXES, TABLE_SUFFIXES, Source, find_source
from offlens.formats.sources import source_files as source_files


class Table(Protocol):
    """A polars or pandas table. Naming them here would import them."""

    @property
    def columns(self) -> Any: ...


PathLike: TypeAlias = str | os.PathLike[str]
Data: TypeAlias = PathLike | Table | Dataset

OWN_FORMAT = "offlens Parquet"
_SIGNATURES = {
    b"\x89HDF": "HDF5",
    b"PK": "NPZ",
    b"PAR1": "Parquet",
    b"ARROW1": "Arrow",
    b"\xff\xff\xff\xff": "Arrow",
}
_REFUSED = {
    b"\x80": "a pickle, which could run code when read: save its arrays with np.savez",
    b"\x93NUMPY": "a single array: save observations, actions and the rest together with np.savez",
    b"\x1f\x8b": "compressed with gzip: unpack it first",
    b"version https://git-lfs": "a Git LFS pointer: run git lfs pull",
}


def load(data: Data, options: ReadOptions | None = None, **keywords: Any) -> Dataset:
    """Read a dataset. Keywords are fields of ReadOptions, and replace those of `options`."""
    settled = ReadOptions.from_json((options.to_json() if options else {}) | keywords)
    return read(data, settled).dataset


def read(data: Data, options: ReadOptions) -> Reading:
    """As `load`, with an account of what each column was taken for."""
    if isinstance(data, str | os.PathLike):
        return _read_path(data, options)
    if isinstance(data, Dataset):
        return Reading(_with_declared_actions(data, options), "a Dataset")
    from offlens.formats.tables.frames import read_frame

    return read_frame(data, options)


def _read_path(path: PathLike, options: ReadOptions) -> Reading:
    try:
        source = find_source(path)
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}") from error
    try:
        reading = _read(source, options)
    except InputError as error:
        if str(error).startswith(f"{path} "):
            raise
        raise InputError(f"{path}: {error}") from error
    except MemoryError as error:
        raise InputError(f"{path}: the data does not fit in this machine's free memory") from error
    except PermissionError as error:
        raise InputError(f"{path}: {error.strerror}") from error
    except BaseException as error:
        # Each library has its own errors for bytes that make no sense; polars may even panic.
        damage = (OSError, ValueError, EOFError, KeyError, RuntimeError, BadZipFile, zlib.error)
        from_polars = type(error).__module__.startswith(("polars", "pyo3_runtime"))
        if not isinstance(error, damage) and not from_polars:
            raise
        reason = "".join(c for c in str(error).partition("\n")[0][:200] if c.isprintable())
        raise InputError(f"{path}: the file is damaged or cut off ({reason})") from error
    # offlens's own files hold their name.
    name = reading.dataset.name if reading.account == OWN_FORMAT else source.name
    files = tuple(file.absolute() for file in source.files)
    return replace(reading, dataset=replace(reading.dataset, name=name, files=files))


def _read(source: Source, options: ReadOptions) -> Reading:
    if source.minari is not None:
        from offlens.formats.minari.reader import read_minari

        return read_minari(source.minari, options)
    first, layouts = source.files[0], sorted({_layout(file) for file in source.files})
    if len(layouts) > 1:
        raise InputError(f"it mixes {' and '.join(layouts)} files: pick the parts with a glob")
    layout = layouts[0]
    if layout in TABLE_SUFFIXES.values():
        from offlens.formats.tables.reader import read_tables

        return read_tables(source.files, layout, options)
    if len(source.files) > 1:
        raise InputError(f"it holds {len(source.files)} {layout} datasets: name each by itself")
    if layout == "HDF5":
        from offlens.formats.hdf5.reader import read_hdf5

        return read_hdf5(first, options)
    if layout == "NPZ":
        from offlens.formats.flat import read_npz

        return read_npz(first, options)
    from offlens.formats.native.parquet import read_dataset

    return Reading(_with_declared_actions(read_dataset(first), options), OWN_FORMAT)


def _layout(file: Path) -> str:
    """The bytes decide; the suffix only says what a broken file was meant to be."""
    with file.open("rb") as handle:
        head = handle.read(4096)
    if not head:
        raise InputError(f"{file.name} is empty")
    for signature, what in _REFUSED.items():
        if head.startswith(signature):
            raise InputError(f"{file.name} is {what}")
    layout = next((name for sign, name in _SIGNATURES.items() if head.startswith(sign)), None)
    if layout == "Parquet":
        from offlens.formats.native.parquet import is_offlens_file

        return "offlens" if is_offlens_file(file) else layout
    if layout is not None:
        return layout
    meant = SUFFIXES.get(file.suffix.lower())
    if meant in _SIGNATURES.values():
        raise InputError(f"{file.name} is not in {meant} format, despite its name")
    return "JSON" if meant == "JSON" or head.startswith((b'{"', b"[{")) else "CSV"


def _with_declared_actions(dataset: Dataset, options: ReadOptions) -> Dataset:
    if options.declared_kind is None:
        return dataset
    space, values = dataset.action_space, dataset.actions
    if isinstance(space, DiscreteActions):
        if options.declared_kind == "discrete" and options.action_count in (None, space.size):
            return dataset
        values = np.asarray(space.values)[values]
    actions, space = encode_actions([Column.of("actions", values)], options, row_number, space)
    return replace(dataset, actions=actions, action_space=space)
