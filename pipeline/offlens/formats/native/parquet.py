"""offlens's own format: one Parquet file, a row per step, that describes itself.

| column            | holds                                                              |
|-------------------|--------------------------------------------------------------------|
| observation       | a vector as an array; an image as bytes; booleans as packed bits   |
| action            | an index into the action space's values, or an array               |
| reward            | absent from a dataset without rewards                              |
| ending            | an `Ending` on an episode's last row, else null                    |
| final_observation | like observation on an episode's last row, if it has one; or null  |
"""

import json
import math
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from offlens._util.errors import InputError
from offlens._util.files import atomic
from offlens.data.dataset import Dataset
from offlens.data.spaces import ActionSpace, space_from_json, space_to_json
from offlens.formats.limits import Budget
from offlens.formats.native import seal

_HEADER_KEY = "offlens.dataset"


@dataclass(frozen=True)
class Header:
    """What a file's metadata says of its dataset."""

    name: str
    origin: dict[str, Any]
    action_space: ActionSpace
    shape: tuple[int, ...]  # Of one observation.
    dtype: np.dtype[Any]

    @property
    def as_bytes(self) -> bool:
        # Parquet spends time on every element of an array, which is too slow for images.
        return self.dtype == np.bool_ or len(self.shape) > 1

    @property
    def group_rows(self) -> int:
        """The rows in a Parquet row group, which is the least that a stream holds in memory."""
        return max(1, min(1 << 16, (1 << 26) // (math.prod(self.shape) * self.dtype.itemsize)))

    def encode(self, observations: NDArray[Any]) -> pl.Series:
        flat = observations.reshape(len(observations), math.prod(self.shape))
        if self.dtype == np.bool_:
            flat = np.packbits(flat, axis=1, bitorder="little")
        flat = np.ascontiguousarray(flat, flat.dtype.newbyteorder("<"))
        if self.as_bytes:
            return pl.Series(flat.view(np.uint8)).arr.to_list().cast(pl.Binary)
        return pl.Series(flat)

    def stored_rows(self, column: pl.Series) -> NDArray[Any]:
        """[rows, width] in the stored type, with booleans still packed eight to a byte."""
        size = math.prod(self.shape)
        if not self.as_bytes:
            return column.to_numpy().reshape(len(column), size)
        packed = self.dtype == np.bool_
        width = -(-size // 8) if packed else size * self.dtype.itemsize
        raw = column.bin.reinterpret(dtype=pl.Array(pl.UInt8, width)).to_numpy()
        return raw.reshape(len(column), width).view(np.uint8 if packed else self.dtype)

    def decode(self, column: pl.Series) -> NDArray[Any]:
        rows = self.stored_rows(column)
        if self.dtype == np.bool_:
            bits = np.unpackbits(rows, axis=1, count=math.prod(self.shape), bitorder="little")
            rows = bits.view(np.bool_)
        return np.require(rows, self.dtype, ["C", "W"]).reshape(len(column), *self.shape)


def is_offlens_file(path: Path) -> bool:
    return path.is_file() and seal.has_seal(path)


def write_dataset(dataset: Dataset, path: Path) -> None:
    observations = dataset.observations
    header = Header(
        dataset.name,
        dataset.origin,
        dataset.action_space,
        observations.shape[1:],
        observations.dtype,
    )
    last_rows = dataset.episode_stops - 1
    episode_ending_here = pl.repeat(None, dataset.steps, dtype=pl.UInt32, eager=True).scatter(
        last_rows, np.arange(len(last_rows))
    )
    final_here = episode_ending_here.clone().scatter(last_rows[~dataset.has_final], None)
    finals = header.encode(dataset.final_observations.astype(header.dtype, copy=False))
    columns = {
        "observation": header.encode(observations),
        "action": np.ascontiguousarray(dataset.actions),
        "reward": dataset.rewards,
        "ending": pl.Series(dataset.endings, dtype=pl.UInt8).gather(episode_ending_here),
        "final_observation": finals.gather(final_here),
    }
    table = pl.DataFrame({name: rows for name, rows in columns.items() if rows is not None})
    write_table(table, header, path)


def write_table(table: pl.DataFrame, header: Header, path: Path) -> None:
    record = {
        "name": header.name,
        "origin": header.origin,
        "action_space": space_to_json(header.action_space),
        "observation_space": {"shape": header.shape, "dtype": header.dtype.name},
    }
    with atomic(path) as draft:
        with draft.open("wb") as file:
            table.write_parquet(
                file,
                statistics=False,
                row_group_size=header.group_rows,
                metadata={_HEADER_KEY: json.dumps(record, sort_keys=True), **seal.BLANK_SEAL},
            )
        seal.seal(draft)


def open_table(path: Path) -> tuple[pl.LazyFrame, Header]:
    """Check the whole file against its checksum, and read none of its rows yet."""
    try:
        seal.verify(path)
        with path.open("rb") as file:
            record = json.loads(pl.read_parquet_metadata(file)[_HEADER_KEY])
    except OSError as error:
        raise InputError(f"could not read {path}: {error.strerror or error}") from error
    observed = record["observation_space"]
    header = Header(
        record["name"],
        record["origin"],
        space_from_json(record["action_space"]),
        tuple(observed["shape"]),
        np.dtype(observed["dtype"]),
    )
    return pl.scan_parquet(path.absolute(), glob=False, hive_partitioning=False), header


def read_dataset(path: Path) -> Dataset:
    scan, header = open_table(path)
    rows = scan.select(pl.len()).collect().item()
    Budget().claim(rows * math.prod(header.shape) * header.dtype.itemsize, f"its {rows:,} rows")
    table = scan.collect()
    last_rows = table["ending"].is_not_null().arg_true()
    finals = table["final_observation"].gather(last_rows)
    has_final = finals.is_not_null().to_numpy(writable=True)
    final_observations = np.zeros((len(last_rows), *header.shape), header.dtype)
    final_observations[has_final] = header.decode(finals.drop_nulls())
    return Dataset(
        observations=header.decode(table["observation"]),
        actions=table["action"].to_numpy(writable=True),
        rewards=table["reward"].to_numpy(writable=True) if "reward" in table else None,
        episode_stops=last_rows.to_numpy().astype(np.int64) + 1,
        endings=table["ending"].drop_nulls().to_numpy(writable=True),
        final_observations=final_observations,
        has_final=has_final,
        action_space=header.action_space,
        name=header.name,
        origin=header.origin,
    )
