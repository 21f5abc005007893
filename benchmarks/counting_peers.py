"""The usual ways to count distinct (observation, action) pairs, from the same NumPy arrays."""

import duckdb
import numpy as np
import polars as pl
import xxhash
from numpy.typing import NDArray


def as_words(observations: NDArray, actions: NDArray) -> NDArray[np.uint64]:
    """A pair per row: the observation's bytes (bits, if boolean), padding, and an action byte."""
    rows = observations.reshape(len(observations), -1)
    if rows.dtype == np.bool_:
        rows = np.packbits(rows, axis=1)
    payload = rows.view(np.uint8)
    words = np.zeros((len(rows), payload.shape[1] // 8 + 1), np.uint64)
    words.view(np.uint8)[:, : payload.shape[1]] = payload
    words.view(np.uint8)[:, -1] = actions
    return words


def numpy_unique(words: NDArray[np.uint64]) -> int:
    """Compares the rows themselves, so it is the exact count that the others are held to."""
    return np.unique(words.view((np.void, words.strides[0]))).size


def xxhash_set(words: NDArray[np.uint64]) -> int:
    return len(set(map(xxhash.xxh3_128_intdigest, words)))


def polars_unique(words: NDArray[np.uint64]) -> int:
    return pl.from_numpy(words).n_unique()


def polars_row_hashes(words: NDArray[np.uint64]) -> int:
    return pl.from_numpy(words).hash_rows().n_unique()


def duckdb_distinct(words: NDArray[np.uint64]) -> int:
    [(count,)] = duckdb.from_arrow(pl.from_numpy(words).to_arrow()).distinct().count("*").fetchall()
    return count


PEERS = [numpy_unique, xxhash_set, polars_unique, polars_row_hashes, duckdb_distinct]
