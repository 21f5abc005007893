"""Reading an HDF5 array, if all its values were written and lie inside the dataset.

Through h5py's low-level calls: with thousands of short episodes, its objects cost more than data.
"""

import io
import math
from functools import lru_cache
from typing import Any

import h5py
import numpy as np
from h5py import h5d, h5g, h5s, h5t

from offlens._util.errors import InputError
from offlens.data.columns import Array
from offlens.formats.hdf5.links import AbsentError, Hdf5Files
from offlens.formats.limits import Budget

_MAX_NESTING = 4  # Of virtual datasets over virtual datasets.
# Earlier versions judge a chunked array's status by its bytes, which compression upsets.
_COUNTS_CHUNKS = h5py.version.hdf5_version_tuple >= (1, 14)
_UNWRITTEN = "(did its writer stop early?): write the rest, or cut the arrays to the rows there are"


def read_array(files: Hdf5Files, name: str, budget: Budget) -> Array:
    try:
        return _read(files, files.find(name), name, budget, 0)
    except AbsentError as error:
        raise InputError(f"{name!r} {error}") from None


def _read(files: Hdf5Files, stored: Any, name: str, budget: Budget, nesting: int) -> Array:
    if not isinstance(stored, h5d.DatasetID):
        raise AbsentError("is not an array")
    dtype, memory_type, same_bytes = _types(stored.get_type().encode())
    offset = stored.get_offset() if same_bytes and files.is_one_file else None
    # Numbers in one run of the file's own bytes cost less to copy than to ask HDF5 about.
    shape = stored.shape if offset else None
    if (
        offset
        and shape is not None
        and math.prod(shape) * dtype.itemsize == stored.get_storage_size()
    ):
        values = _room(budget, name, shape, dtype)
        files.main_bytes.seek(offset)
        if files.main_bytes.readinto(values.data) != values.nbytes:
            raise AbsentError("lies past the end of the file, which is damaged or cut off")
        return values
    storage = _storage(stored)
    if storage.get_layout() == h5d.VIRTUAL:
        return _read_virtual(files, stored, name, budget, nesting)
    values = _room(budget, name, stored.shape, dtype)
    _check_written(stored, storage, values.shape)
    if memory_type is None:
        return np.asarray(h5py.Dataset(stored)[()])
    stored.read(h5s.ALL, h5s.ALL, values, memory_type)
    return values


@lru_cache
def _types(encoded: bytes) -> tuple[np.dtype[Any], Any, bool]:
    """A stored type's dtype; for numbers, HDF5's type for that, and whether the two are alike."""
    stored = h5t.decode(encoded)
    if (dtype := stored.dtype).kind not in "biuf":
        return dtype, None, False
    return dtype, h5t.py_create(dtype), stored.equal(h5t.py_create(dtype, logical=True))


def _storage(stored: Any) -> Any:
    if not isinstance(stored, h5d.DatasetID):
        raise AbsentError("is not an array")
    storage = stored.get_create_plist()
    if storage.get_external_count():
        file = storage.get_external(0)[0].decode(errors="replace")
        raise AbsentError(
            f"keeps its values in external storage, the raw file {file!r}, which offlens does not "
            "read: copy the values into the HDF5 file"
        )
    return storage


def _room(budget: Budget, name: str, shape: tuple[int, ...] | None, dtype: Any) -> Array:
    if shape is None:
        raise AbsentError("was declared without any values")
    budget.claim(math.prod(shape) * dtype.itemsize, f"{name!r}, of shape {shape},")
    return np.empty(shape, dtype)


def _check_written(stored: Any, storage: Any, shape: tuple[int, ...], wanted: Any = None) -> None:
    """HDF5 makes up what was never written. `wanted` selects the values that matter, if not all."""
    if 0 in shape or (_COUNTS_CHUNKS and stored.get_space_status() == h5d.SPACE_STATUS_ALLOCATED):
        return
    if storage.get_layout() != h5d.CHUNKED:
        if not stored.get_storage_size():
            raise AbsentError(f"was declared but never written {_UNWRITTEN}")
        return
    chunk, written = storage.get_chunk(), stored.get_num_chunks()
    declared = math.prod(-(-size // step) for size, step in zip(shape, chunk, strict=True))
    if written >= declared:
        return
    if wanted is not None:
        left = wanted.copy()
        stored.chunk_iter(
            lambda c: left.select_hyperslab(c.chunk_offset, chunk, op=h5s.SELECT_NOTB)
        )
        if not left.get_select_npoints():
            return
    raise AbsentError(
        f"has chunks that were never written, {declared - written:,} of {declared:,} {_UNWRITTEN}"
    )


def _read_virtual(files: Hdf5Files, stored: Any, name: str, budget: Budget, nesting: int) -> Array:
    """A part at a time, since HDF5 would search outside for a source and fill in a missing one."""
    if nesting > _MAX_NESTING:
        raise AbsentError("is virtual too many times over, or is its own source")
    storage = stored.get_create_plist()
    # Before the shape is asked for, because HDF5 opens the sources of a growing array to find it.
    sources = [_source(files, stored, storage, i) for i in range(storage.get_virtual_count())]
    values = _room(budget, name, stored.shape, stored.dtype)
    left = _within(values.shape, None)
    for index, source in enumerate(sources):
        place = _within(values.shape, storage.get_virtual_vspace(index))
        part = storage.get_virtual_srcspace(index)
        try:
            if _is_virtual(source):
                inner = _read(files, source, name, budget, nesting + 1)
                with h5py.File(io.BytesIO(), "w") as scratch:  # Only HDF5 applies its selections.
                    _copy(scratch.create_dataset("inner", data=inner).id, part, values, place)
            else:
                _copy(source, part, values, place)
        except AbsentError as error:
            raise _in_source(storage, index, error) from None
        if place.get_select_npoints() == values.size:
            left.select_none()
        elif place.get_select_npoints() and left.get_select_npoints():
            left.modify_select(place, h5s.SELECT_NOTB)
    if missing := left.get_select_npoints():
        raise AbsentError(
            f"is a virtual dataset with no source for {missing:,} of its {values.size:,} values"
        )
    return values


def _copy(source: Any, selection: Any, values: Array, place: Any) -> None:
    part = _within(source.shape, selection)
    if part.get_select_npoints() != place.get_select_npoints():
        raise AbsentError("does not have the shape that was declared for it")
    if part.get_select_npoints():
        _check_written(source, _storage(source), source.shape, part)
        source.read(place, part, values)


def _is_virtual(source: Any) -> bool:
    return bool(_storage(source).get_layout() == h5d.VIRTUAL)


def _source(files: Hdf5Files, stored: Any, storage: Any, index: int) -> Any:
    file, path = storage.get_virtual_filename(index), storage.get_virtual_dsetname(index)
    grows = _grows(storage.get_virtual_vspace(index))
    if file == ".":
        top = h5g.open(stored, b"/")
    else:
        top = files.other_file(stored, file, "is a virtual dataset with a part in")
    try:
        # HDF5 would look for such a source by itself, and expands % into a series of names.
        if grows and (file != "." or "%" in path):
            raise AbsentError("has no fixed size or place: copy the values into one array")
        source = files.walk(top, path.replace("%%", "%").encode(), within_file=grows)
        if _is_virtual(source) and grows:
            raise AbsentError("is virtual and has no fixed size: copy the values into one array")
    except AbsentError as error:
        raise _in_source(storage, index, error) from None
    return source


def _in_source(storage: Any, index: int, error: AbsentError) -> AbsentError:
    source = storage.get_virtual_dsetname(index)
    return AbsentError(f"is a virtual dataset whose source {source!r} {error}")


def _grows(selection: Any) -> bool:
    if selection.get_select_type() != h5s.SEL_HYPERSLABS or not selection.is_regular_hyperslab():
        return False
    _, _, count, block = selection.get_regular_hyperslab()
    return h5s.UNLIMITED in (*count, *block)


def _within(shape: tuple[int, ...] | None, selection: Any) -> Any:
    """As much of a selection as an array of this shape has; all of the array, without one."""
    kind = h5s.SEL_ALL if selection is None else selection.get_select_type()
    space = h5s.create_simple(shape or ())
    if shape is None or 0 in shape or kind == h5s.SEL_NONE:
        space.select_none()
    elif kind == h5s.SEL_ALL:
        if shape:
            space.select_hyperslab((0,) * len(shape), shape)
    elif len(selection.shape) != len(shape):
        space.select_none()
    else:
        selection.select_hyperslab((0,) * len(shape), shape, op=h5s.SELECT_AND)
        space.select_copy(selection)
    return space
