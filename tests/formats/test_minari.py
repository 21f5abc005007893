"""Against Minari's own writer and loader."""

import json
import sys

import gymnasium as gym
import h5py
import minari
import numpy as np
import pytest
from gymnasium import spaces
from minari.data_collector import EpisodeBuffer

from logs import TERMINATED, TRUNCATED, arrays, assert_identical, clean, episodes
from offlens import Dataset, InputError, load
from offlens.data.spaces import ContinuousActions
from offlens.formats.load import read, source_files
from offlens.formats.minari.writer import write_minari
from offlens.formats.options import ReadOptions

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")
STORAGES = ["hdf5", "arrow", "parquet"]
ID = "mine/log-v0"
VECTOR = spaces.Box(-np.inf, np.inf, (2,), np.float32)


@pytest.fixture(autouse=True)
def root(tmp_path, monkeypatch):
    monkeypatch.setenv("MINARI_DATASETS_PATH", str(tmp_path))
    return tmp_path


def samples(space, count):
    if isinstance(space, spaces.Dict):
        return {key: samples(part, count) for key, part in space.items()}
    if isinstance(space, spaces.Tuple):
        return tuple(samples(part, count) for part in space)
    drawn = [space.sample() for _ in range(count)]
    return drawn if isinstance(space, spaces.Text) else np.array(drawn)


def record(storage="hdf5", observed=VECTOR, acted=None, count=3, short=None, **keywords):
    """Episode i has i + 1 steps, and terminates if i is even."""
    acted = acted or spaces.Discrete(3)
    observed.seed(0)
    acted.seed(0)
    buffers = [
        EpisodeBuffer(
            observations=samples(observed, i + 1 + (i != short)),
            actions=samples(acted, i + 1),
            rewards=[i / 2] * (i + 1),
            terminations=[False] * i + [i % 2 == 0],
            truncations=[False] * i + [i % 2 == 1],
        )
        for i in range(count)
    ]
    minari.create_dataset_from_buffers(
        ID, buffers, observation_space=observed, action_space=acted, data_format=storage, **keywords
    )
    return buffers


def edit_metadata(root, **changes):
    path = root / ID / "data" / "metadata.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | changes))


@pytest.mark.parametrize("storage", STORAGES)
def test_every_storage(root, storage):
    buffers = record(storage, acted=spaces.Discrete(50, start=-1), count=12)
    edit_metadata(root, total_steps=5, total_episodes=2)
    dataset = load(ID)
    assert episodes(dataset) == [(i + 1, TRUNCATED if i % 2 else TERMINATED) for i in range(12)]
    assert dataset.observations.tobytes() == b"".join(
        b.observations[:-1].tobytes() for b in buffers
    )
    assert dataset.final_observations.tolist() == [b.observations[-1].tolist() for b in buffers]
    assert dataset.action_space.values == tuple(range(-1, 49))
    assert (dataset.actions - 1).tolist() == [a for b in buffers for a in b.actions]
    assert dataset.rewards.tolist() == [r for b in buffers for r in b.rewards]
    for path in (root / ID, root / ID / "data"):
        assert_identical(load(path), dataset)
        assert load(path).name == "log-v0"
    assert root / ID / "data" / "metadata.json" in source_files(ID)


@pytest.mark.parametrize("storage", STORAGES)
def test_nested_observations_with_text(storage):
    pair = spaces.Tuple([spaces.Discrete(5), spaces.Box(0, 9, (2, 2), np.uint8)])
    parts = spaces.Dict({"z": VECTOR, "mission": spaces.Text(5), "pair": pair})
    first = record(storage, parts)[0].observations
    reading = read(ID, ReadOptions())
    expected = [first["pair"][0][0], *first["pair"][1][0].ravel(), *first["z"][0]]
    assert reading.dataset.observations[0].tolist() == expected
    assert "skipped observations/mission" in reading.account


@pytest.mark.parametrize("storage", STORAGES)
@pytest.mark.parametrize("shape", [(7, 7, 3), (32, 32)])
def test_grids_come_back_byte_for_byte(storage, shape):
    buffers = record(storage, spaces.Box(0, 255, shape, np.uint8), jpeg_encoding=False)
    observations = load(ID).observations
    assert observations.shape == (6, *shape)
    assert observations.tobytes() == b"".join(b.observations[:-1].tobytes() for b in buffers)


@pytest.mark.parametrize("storage", ["hdf5", "arrow"])
def test_jpeg_photos_are_read_as_minari_reads_them(storage):
    record(storage, spaces.Box(0, 255, (32, 32, 3), np.uint8), jpeg_encoding=True)
    reading = read(ID, ReadOptions())
    theirs = np.concatenate([episode.observations[:-1] for episode in minari.load_dataset(ID)])
    np.testing.assert_array_equal(reading.dataset.observations, theirs)
    assert "lossy JPEG" in reading.account


def test_small_grids_stored_as_jpeg_are_refused(monkeypatch):
    # Minari 0.5.3 took every uint8 grid for a photo.
    storage = "minari.dataset._storages.hdf5_storage"
    monkeypatch.setattr(f"{storage}.is_image_space", lambda space: len(space.shape) == 3)
    record(observed=spaces.Box(0, 255, (7, 7, 3), np.uint8), jpeg_encoding=True)
    with pytest.raises(InputError, match=r"JPEG.*accept_jpeg=True"):
        load(ID)
    assert load(ID, accept_jpeg=True).observations.shape == (6, 7, 7, 3)


@pytest.mark.parametrize("storage", STORAGES)
def test_an_episode_without_its_final_observation_is_named(storage):
    record(storage, short=1)
    with pytest.raises(InputError, match="episode_1 has"):
        load(ID)


@pytest.mark.parametrize("storage", STORAGES)
def test_infos_may_differ_between_episodes(storage):
    steps = {"actions": [0], "rewards": [1.0], "terminations": [True], "truncations": [False]}
    infos = [{}, {"a": np.zeros(2)}, {"a": np.zeros((2, 3)), "b": np.ones(2, bool)}]
    buffers = [EpisodeBuffer(observations=np.arange(2), infos=info, **steps) for info in infos]
    both = dict.fromkeys(["observation_space", "action_space"], spaces.Discrete(2))
    minari.create_dataset_from_buffers(ID, buffers, data_format=storage, **both)
    assert episodes(load(ID)) == [(1, TERMINATED)] * 3


def test_nan_is_named_by_episode(root):
    record()
    with h5py.File(root / ID / "data" / "main_data.hdf5", "a") as file:
        file["episode_2/observations"][1, 0] = np.nan
    with pytest.raises(InputError, match=r"episode_2, row 1, column 'observations'\[0\]"):
        load(ID)


def test_declared_bounds_stand_unless_the_arrays_disagree(root):
    low, high = np.float32([-5, 0]), np.float32([5, np.inf])
    actions = np.concatenate([b.actions for b in record(acted=spaces.Box(low, high))])
    assert load(ID).action_space == ContinuousActions((-5, 0), (5, actions[:, 1].max()))
    narrow = {"type": "Box", "shape": [2], "low": [0, 0], "high": [0, 0]}
    edit_metadata(root, action_space=json.dumps(narrow))
    assert load(ID).action_space.high == tuple(actions.max(axis=0).tolist())


def test_multi_discrete_actions_are_one_choice():
    buffers = record(acted=spaces.MultiDiscrete([2, 3]))
    dataset = load(ID)
    chosen = [json.loads(dataset.action_space.values[index]) for index in dataset.actions]
    assert chosen == [action for b in buffers for action in b.actions.tolist()]


def test_metadata_is_only_ever_text(root, monkeypatch):
    record()
    monkeypatch.setattr(gym, "make", None)
    spec = {"id": "Mine-v1", "entry_point": "this:Env"}
    edit_metadata(root, env_spec=json.dumps(spec), ref_min_score=0, ref_max_score=9.5)
    assert load(ID).origin == {"env_id": "Mine-v1", "min_return": 0, "max_return": 9.5}
    edit_metadata(root, env_spec=json.dumps({"id": "this:Mine-v1"}), action_space=None)
    assert "env_id" not in load(ID).origin
    assert "this" not in sys.modules


@pytest.mark.parametrize("notes", [{"episodes": 3}, {"episodes": 3, "action_space": 5}])
def test_broken_metadata_is_a_plain_error(root, notes):
    record()
    edit_metadata(root, offlens=notes)
    with pytest.raises(InputError, match=ID):
        load(ID)


RANDOM = np.random.default_rng(0)
CHANGES = {
    "plain": {},
    "final observations": {"next_observations": np.roll(arrays()["observations"], -1, axis=0)},
    "small grids": {"observations": RANDOM.integers(256, size=(12, 7, 7, 3), dtype=np.uint8)},
    "photos": {"observations": RANDOM.integers(256, size=(12, 32, 32, 3), dtype=np.uint8)},
    "booleans": {"observations": RANDOM.random((12, 4, 4)) > 0.5},
    "state numbers": {"observations": np.arange(12)},
    "continuous": {"actions": RANDOM.random((12, 2), np.float32)},
    "gaps between actions": {"actions": [-1, 2, 3] * 4},
    "words": {"actions": ["b", "a", "c"] * 4},
    "no rewards": {"rewards": None},
    "partial episode": {"terminals": np.arange(12) == 3},
}


@pytest.mark.parametrize("change", CHANGES)
def test_what_is_written_loads_in_minari_and_comes_back_byte_for_byte(root, change):
    dataset = Dataset.from_arrays(**arrays() | CHANGES[change])
    write_minari(dataset, root / ID)
    assert_identical(load(ID), dataset)
    theirs = minari.load_dataset(ID)
    assert (theirs.spec.total_steps, theirs.spec.total_episodes, theirs.id) == (12, 3, ID)
    observed = b"".join(episode.observations[:-1].tobytes() for episode in theirs)
    assert observed == dataset.observations.tobytes()
    assert all(theirs.action_space.contains(a) for episode in theirs for a in episode.actions)
    assert [episode.terminations[-1] for episode in theirs] == list(dataset.endings == TERMINATED)
    assert [episode.truncations[-1] for episode in theirs] == list(dataset.endings == TRUNCATED)


def test_stand_ins_are_announced(root):
    (note,) = write_minari(clean(), root / ID)
    assert note.startswith("3 episodes have no final observation")
