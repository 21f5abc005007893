"""offlens.count_unique against the usual ways to count pairs. Exits with 1 on a missed target."""

import sys
from collections.abc import Iterator

import numpy as np
from counting_peers import PEERS, as_words
from minatar_rows import GAMES, ROWS, recording
from numpy.typing import NDArray
from timing import race

from offlens import count_unique
from offlens.formats.native.parquet import read_dataset


def cases() -> Iterator[tuple[str, NDArray, NDArray, float]]:
    """A name, the arrays, and how many times faster than the fastest peer offlens must be."""
    for game in GAMES:
        dataset = read_dataset(recording(game))
        yield game, dataset.observations, dataset.actions, 4
    yield "1,000 images", dataset.observations[:1000], dataset.actions[:1000], 1
    random = np.random.default_rng(0)
    actions = random.integers(6, size=ROWS)
    floats = random.standard_normal((ROWS, 17), np.float32)
    yield "17 floats, repeated", floats[random.integers(50_000, size=ROWS)], actions, 1
    yield "17 floats, all distinct", floats, actions, 1
    yield "1 integer, all distinct", random.permutation(ROWS), actions, 1
    yield "1,000 float rows", floats[:1000], actions[:1000], 1


def compare(name: str, observations: NDArray, actions: NDArray, target: float) -> bool:
    contenders = {
        peer.__name__: lambda peer=peer: peer(as_words(observations, actions)) for peer in PEERS
    }
    first = race(contenders, rounds=1 if len(actions) == ROWS else 20)
    # Only the peers that come near the lead earn more rounds.
    lead = min(seconds for seconds, _ in first.values())
    close = {peer: run for peer, run in contenders.items() if first[peer][0] < 2 * lead}
    final = race(
        {"offlens": lambda: count_unique(observations, actions), **close},
        rounds=5 if len(actions) == ROWS else 200,
    )
    ours, count = final.pop("offlens")
    peers = {peer: min(first[peer][0], final.get(peer, first[peer])[0]) for peer in first}
    speed_up, exact = min(peers.values()) / ours, first["numpy_unique"][1]
    print(f"{name}: {count:,} pairs (exact: {exact:,}); {speed_up:.1f}x (target {target}x)")
    times = {"offlens": ours, **peers}
    print("  " + ", ".join(f"{who} {seconds * 1e3:.4g} ms" for who, seconds in times.items()))
    return count == exact and speed_up >= target


if __name__ == "__main__":
    met = [compare(*case) for case in cases()]
    sys.exit(not all(met))
