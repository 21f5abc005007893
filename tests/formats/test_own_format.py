from dataclasses import fields, replace
from pathlib import Path

import numpy as np
import polars as pl
import pytest

from offlens._util.errors import InputError
from offlens.data.dataset import Dataset
from offlens.data.spaces import ContinuousActions, DiscreteActions
from offlens.formats.native import seal
from offlens.formats.native.parquet import is_offlens_file, read_dataset, write_dataset

VERSION_1 = Path(__file__).parents[1] / "fixtures" / "dataset-v1.parquet"


def sample(shape=(3, 3), dtype="bool"):
    values = (np.arange(9 * int(np.prod(shape))) ** 2 % 7).reshape(9, *shape).astype(dtype)
    values[7] = 0
    return Dataset(
        observations=values[:6],
        actions=np.array([0, 1, 1, 0, 1, 0]),
        rewards=np.array([1.0, 0.5, 0.0, -2.0, 0.1, 3.0]),
        episode_stops=np.array([2, 3, 6]),
        endings=np.array([0, 2, 1], np.uint8),
        final_observations=values[6:],
        has_final=np.array([True, False, True]),
        action_space=DiscreteActions(("left", "right")),
        name="tiny é",
        origin={"seed": 0},
    )


def assert_same(read, written):
    for field in fields(Dataset):
        got, expected = getattr(read, field.name), getattr(written, field.name)
        if isinstance(expected, np.ndarray):
            np.testing.assert_array_equal(got, expected, strict=True)
            assert got.flags.writeable
        else:
            assert got == expected


@pytest.mark.parametrize("shape", [(), (1,), (5,), (3, 3, 2)])
@pytest.mark.parametrize("dtype", ["bool", "uint8", "int64", "float16", "float32", "float64"])
def test_types_and_shapes_round_trip(tmp_path, shape, dtype):
    dataset = sample(shape, dtype)
    write_dataset(dataset, tmp_path / "a[1]*.parquet")
    assert_same(read_dataset(tmp_path / "a[1]*.parquet"), dataset)


@pytest.mark.parametrize("shape", [(4,), (2, 2)])
def test_continuous_actions_without_rewards_or_finals_round_trip(tmp_path, shape):
    dataset = replace(
        sample(shape, "float32"),
        actions=np.linspace(0, 1, 6, dtype=np.float32)[:, None],
        action_space=ContinuousActions((0.0,), (1.0,)),
        rewards=None,
        has_final=np.zeros(3, bool),
        final_observations=np.zeros((3, *shape), np.float32),
        name="offlens.sha256\x18@ offlens.format\x18\x019",
    )
    write_dataset(dataset, tmp_path / "a.parquet")
    assert_same(read_dataset(tmp_path / "a.parquet"), dataset)


def test_the_same_dataset_gives_the_same_bytes(tmp_path):
    dataset = sample(dtype="float32")
    write_dataset(dataset, tmp_path / "a.parquet")
    fortran = replace(dataset, observations=np.asfortranarray(dataset.observations))
    write_dataset(fortran, tmp_path / "b.parquet")
    assert (tmp_path / "a.parquet").read_bytes() == (tmp_path / "b.parquet").read_bytes()


def test_version_1_stays_readable():
    assert_same(read_dataset(VERSION_1), sample())


def test_plain_polars_opens_it_and_its_copy_is_a_plain_table(tmp_path):
    table = pl.read_parquet(VERSION_1)
    assert table["observation"].bin.size().to_list() == [2] * 6
    table.write_parquet(tmp_path / "copy.parquet")
    assert is_offlens_file(VERSION_1)
    assert not is_offlens_file(tmp_path / "copy.parquet")
    assert not is_offlens_file(tmp_path)


def test_every_flipped_byte_and_every_cut_is_refused(tmp_path):
    whole, path = VERSION_1.read_bytes(), tmp_path / "hurt.parquet"
    for at in range(len(whole)):
        for damaged in whole[:at], whole[:at] + bytes([whole[at] ^ 1]) + whole[at + 1 :]:
            path.unlink(missing_ok=True)  # Rewriting in place would wait for the disk.
            path.write_bytes(damaged)
            with pytest.raises(InputError, match=r"hurt\.parquet is .*damaged"):
                read_dataset(path)


def test_a_newer_version_is_refused_by_name(tmp_path, monkeypatch):
    monkeypatch.setitem(seal.BLANK_SEAL, "offlens.format", "12")
    write_dataset(sample(), tmp_path / "new.parquet")
    with pytest.raises(InputError, match="format version 12"):
        read_dataset(tmp_path / "new.parquet")
