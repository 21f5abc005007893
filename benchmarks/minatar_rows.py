"""Two million steps of uniform random play in a real MinAtar game, recorded once and kept."""

import sys
import tempfile
from pathlib import Path

import numpy as np

from offlens.data.dataset import Dataset, Ending
from offlens.data.spaces import DiscreteActions
from offlens.formats.native.parquet import write_dataset

GAMES = ("breakout", "space_invaders")
ROWS = 2_000_000
FOLDER = Path(tempfile.gettempdir()) / "offlens-benchmarks"


def recording(game: str) -> Path:
    path = FOLDER / f"{game}.parquet"
    if not path.exists():
        print(f"recording {ROWS:,} steps of {game} in {path}", file=sys.stderr)
        write_dataset(_play(game), path)
    return path


def _play(game: str) -> Dataset:
    from minatar import Environment

    env = Environment(game)
    env.seed(0)
    env.reset()
    actions = np.random.default_rng(0).integers(env.num_actions(), size=ROWS)
    observations = np.empty((ROWS, *env.state_shape()), bool)
    rewards = np.empty(ROWS)
    stops, endings, finals = [], [], []
    for row, action in enumerate(actions.tolist()):
        observations[row] = env.state()
        rewards[row], over = env.act(action)
        if over or row == ROWS - 1:
            stops.append(row + 1)
            endings.append(Ending.TERMINATED if over else Ending.CUT)
            finals.append(env.state())
            env.reset()
    return Dataset(
        observations=observations,
        actions=actions,
        rewards=rewards,
        episode_stops=np.array(stops),
        endings=np.array(endings, np.uint8),
        final_observations=np.array(finals),
        has_final=np.ones(len(stops), bool),
        action_space=DiscreteActions(tuple(range(env.num_actions()))),
        name=game,
    )
