"""Streaming offlens's own files."""

import math
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from offlens.data.spaces import DiscreteActions
from offlens.data.stream import RowStream, StoredRows, StreamedDataset
from offlens.formats.native.parquet import open_table


def stream_file(path: Path) -> StreamedDataset:
    """Open one of offlens's own files, leaving its observations on the disk."""
    scan, header = open_table(path)
    stored_types = scan.collect_schema()
    discrete = isinstance(header.action_space, DiscreteActions)

    def parts(name: str) -> Iterator[pl.Series]:
        present = scan.select(pl.col(name).drop_nulls())
        return (
            batch.to_series() for batch in present.collect_batches(chunk_size=header.group_rows)
        )

    def as_stored(part: pl.Series) -> StoredRows:
        # Equal floats need not have equal bytes: there are two zeros.
        plain = header.as_bytes and header.dtype.kind != "f"
        return part.to_frame() if plain else header.stored_rows(part)

    def observed(name: str) -> RowStream:
        return RowStream(
            math.prod(header.shape),
            header.dtype,
            values=lambda: (
                rows for part in parts(name) for rows in RowStream.of(header.decode(part)).values()
            ),
            stored=lambda: map(as_stored, parts(name)),
        )

    def action_vectors() -> Iterator[NDArray[Any]]:
        return (part.to_numpy() for part in parts("action"))

    narrow = [pl.col("reward")] if "reward" in stored_types else []
    narrow += [pl.col("action").cast(pl.UInt32)] if discrete else []
    table = scan.select(*narrow, "ending").collect()
    last_rows = table["ending"].is_not_null().arg_true()

    def has_final() -> NDArray[np.bool_]:
        present = scan.select(pl.col("final_observation").is_not_null()).collect()
        return present.to_series().gather(last_rows).to_numpy()

    return StreamedDataset(
        observations=observed("observation"),
        actions=table["action"].to_numpy()
        if discrete
        else RowStream(header.action_space.size, np.dtype(float), action_vectors, action_vectors),
        rewards=table["reward"].to_numpy() if "reward" in table else None,
        episode_stops=last_rows.to_numpy().astype(np.int64) + 1,
        endings=table["ending"].drop_nulls().to_numpy(),
        final_observations=observed("final_observation"),
        has_final=has_final,
        action_space=header.action_space,
        shape=header.shape,
        name=header.name,
        origin=header.origin,
    )
