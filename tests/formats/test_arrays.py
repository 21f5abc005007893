"""HDF5 and NPZ files, and files that are not what they claim to be."""

import io
import pickle
import zipfile

import h5py
import numpy as np
import pytest

from logs import TERMINATED, TRUNCATED, arrays, assert_identical, clean, episodes, table
from offlens import InputError, load
from offlens.data.spaces import ContinuousActions
from offlens.formats import limits
from offlens.formats.load import read
from offlens.formats.native.parquet import write_dataset
from offlens.formats.options import ReadOptions


def save(path, contents):
    if path.suffix == ".npz":
        np.savez_compressed(path, **contents)
    else:
        with h5py.File(path, "w") as file:
            file.update(contents)
    return path


@pytest.fixture(params=["log.npz", "log.hdf5"])
def path(request, tmp_path):
    return tmp_path / request.param


def test_d4rl(path):
    reading = read(save(path, arrays() | {"infos/qpos": np.ones(12)}), ReadOptions())
    assert_identical(reading.dataset, clean())
    assert reading.dataset.name == "log"
    assert "timeout = timeouts; skipped infos/qpos" in reading.account


def test_d3rlpy_1_episode_terminals_decide(path):
    log = arrays()
    log["episode_terminals"] = (log.pop("timeouts") | log["terminals"]).astype(np.float32)
    log["terminals"] |= np.roll(log["terminals"], -1)
    assert_identical(load(save(path, log)), clean())


def test_d3rlpy_1_states_the_kind_of_action(tmp_path):
    dataset = load(save(tmp_path / "log.h5", arrays() | {"discrete_action": False}))
    assert dataset.action_space == ContinuousActions((0,), (2,))


def test_stable_baselines(path):
    log = {"obs": np.eye(3), "actions": [[0], [1], [0]], "episode_starts": [True, False, True]}
    dataset = load(save(path, log | {"episode_returns": [9.0, 9.0], "env_id": "Mine-v0"}))
    assert episodes(dataset) == [(2, TRUNCATED), (1, TRUNCATED)]


@pytest.mark.parametrize("as_tuple", [False, True])
def test_d3rlpy_2(tmp_path, as_tuple):
    dump = {"num_episodes": 99, "version": "2.1"}
    for i in range(11):
        states = np.full((i + 1, 2), i)
        parts = {"_0": states[:, :1], "_1": states[:, 1:]} if as_tuple else {"": states}
        dump |= {f"observations_{i}{suffix}": part for suffix, part in parts.items()}
        dump |= {f"actions_{i}": states[:, :1] % 2, f"rewards_{i}": states[:, :1] / 2}
        dump[f"terminated_{i}"] = i % 2 == 0
    dataset = load(save(tmp_path / "dump.h5", dump))
    assert episodes(dataset) == [(i + 1, TRUNCATED if i % 2 else TERMINATED) for i in range(11)]
    assert dataset.observations[-1].tolist() == [10, 10]
    assert dataset.rewards[-1] == 5
    assert not dataset.has_final.any()


def test_a_group_of_observations(path):
    log = arrays()
    x, y = log.pop("observations").T
    log |= {"observations/y": y, "observations/x": x, "observations/task": [b"go"] * 12}
    reading = read(save(path, log), ReadOptions())
    assert_identical(reading.dataset, clean())
    assert "skipped observations/task" in reading.account


class Announces:
    def __reduce__(self):
        return print, ("unpickled",)


def test_nothing_is_unpickled(tmp_path, capsys):
    objects = np.array([Announces()] * 12)
    assert_identical(load(save(tmp_path / "a.npz", arrays() | {"infos": objects})), clean())
    with pytest.raises(InputError, match=r"'observations' is an array of pickled.*np\.stack"):
        load(save(tmp_path / "b.npz", arrays() | {"observations": objects}))
    (tmp_path / "c.pkl").write_bytes(pickle.dumps(Announces()))
    with pytest.raises(InputError, match="is a pickle"):
        load(tmp_path / "c.pkl")
    assert capsys.readouterr().out == ""


def test_an_enormous_hdf5_header(tmp_path):
    path = save(tmp_path / "log.h5", {"actions": [0]})
    with h5py.File(path, "a") as file:
        file.create_dataset("observations", (10**11, 100), "f4", chunks=(10, 100))
    with pytest.raises(InputError, match=r"log\.h5: .*past the limit of [\d.]+ GiB"):
        load(path)


def test_an_enormous_npz_header(tmp_path):
    header = io.BytesIO()
    claim = {"descr": "<f4", "fortran_order": False, "shape": (10**11, 100)}
    np.lib.format.write_array_header_1_0(header, claim)
    with zipfile.ZipFile(save(tmp_path / "log.npz", {"actions": [0]}), "a") as archive:
        archive.writestr("observations.npy", header.getvalue())
    with pytest.raises(InputError, match="past the limit"):
        load(tmp_path / "log.npz")


WRITERS = {
    "log.npz": lambda path: save(path, arrays()),
    "log.h5": lambda path: save(path, arrays()),
    "log.parquet": lambda path: table().write_parquet(path),
    "own.parquet": lambda path: write_dataset(clean(), path),
    "log.arrow": lambda path: table().write_ipc(path),
    "log.csv": lambda path: table().write_csv(path),
    "log.jsonl": lambda path: table().write_ndjson(path),
}
DAMAGE = {
    "empty": lambda data: b"",
    "cut off": lambda data: data[: len(data) // 2 - 9],
    "a picture": lambda data: b"\x89PNG\r\n\x1a\n" + bytes(range(256)),
    "a web page": lambda data: b"<html>\n<p>Sorry, not found</p>\n</html>",
}


@pytest.mark.parametrize("damage", DAMAGE)
@pytest.mark.parametrize("name", WRITERS)
def test_a_broken_file_is_named_in_one_line(tmp_path, name, damage):
    path = tmp_path / name
    WRITERS[name](path)
    path.write_bytes(DAMAGE[damage](path.read_bytes()))
    with pytest.raises(InputError, match=name) as caught:
        load(path)
    assert str(caught.value).isprintable()


@pytest.mark.parametrize("name", WRITERS)
def test_every_reader_keeps_to_the_limit(tmp_path, monkeypatch, name):
    WRITERS[name](tmp_path / name)
    monkeypatch.setattr(limits, "MAX_BYTES", 100)
    with pytest.raises(InputError, match="past the limit"):
        load(tmp_path / name)


@pytest.mark.parametrize("name", ["absent.csv", "*.csv", "", "mine/absent-v0"])
def test_a_path_with_no_data(tmp_path, name):
    with pytest.raises(InputError, match=r"no such|holds no file"):
        load(tmp_path / name)
