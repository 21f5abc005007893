"""Streaming offlens's own files."""

import math
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from offlens.datasets.parquet import open_table
from offlens.datasets.spaces import DiscreteActions
from offlens.datasets.stream import RowStream, StreamedDataset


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

    def observed(name: str) -> RowStream:
        return RowStream(
            math.prod(header.shape),
            header.dtype,
            values=lambda: (
                rows for part in parts(name) for rows in RowStream.of(header.decode(part)).values()
            ),
            stored=lambda: map(header.stored_rows, parts(name)),
        )

    def action_vectors() -> Iterator[NDArray[Any]]:
        return (part.to_numpy() for part in parts("action"))

    narrow = [pl.col("reward")] if "reward" in stored_types else []
    narrow += [pl.col("action").cast(pl.UInt32)] if discrete else []
    table = scan.select(
        *narrow, "ending", has_final=pl.col("final_observation").is_not_null()
    ).collect()
    last_rows = table["ending"].is_not_null().arg_true()
    return StreamedDataset(
        observations=observed("observation"),
        actions=table["action"].to_numpy()
        if discrete
        else RowStream(header.action_space.size, np.dtype(float), action_vectors, action_vectors),
        rewards=table["reward"].to_numpy() if "reward" in table else None,
        episode_stops=last_rows.to_numpy().astype(np.int64) + 1,
        endings=table["ending"].drop_nulls().to_numpy(),
        final_observations=observed("final_observation"),
        has_final=table["has_final"].gather(last_rows).to_numpy(),
        action_space=header.action_space,
        shape=header.shape,
        name=header.name,
        origin=header.origin,
    )
