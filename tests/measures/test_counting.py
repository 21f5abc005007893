import json
import os
import subprocess
import sys

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes, arrays

from offlens import InputError, count_unique
from offlens.measures import _core


def plain_count(observations, actions):
    rows = (array.reshape(len(array), -1).tolist() for array in (observations, actions))
    return len({(tuple(seen), tuple(taken)) for seen, taken in zip(*rows, strict=True)})


@settings(max_examples=150, derandomize=True, deadline=None, database=None)
@given(st.data(), st.integers(1, 40))
def test_counts_match_plain_python(data, rows):
    def column(shapes):
        dtype = data.draw(st.sampled_from(["?", "u1", "i2", "i8", "f2", "f4", "f8", ">f8", "U4"]))
        values = st.sampled_from([0.0, -0.0, 1.0, 2.0])
        return data.draw(arrays(float, (rows, *data.draw(shapes)), elements=values)).astype(dtype)

    observations = column(array_shapes(min_dims=0, max_dims=2, max_side=12))
    actions = column(array_shapes(min_dims=0, max_dims=1, max_side=2))
    assert count_unique(observations, actions) == plain_count(observations, actions)


@pytest.mark.parametrize("width", [1, 63, 64, 65, 400, 5000])
def test_every_single_bit_tells_rows_apart(width):
    rows = np.tile(np.eye(width + 1, width, dtype=bool), (2, 1))
    assert count_unique(rows, np.zeros(len(rows), int)) == width + 1


def test_copies_of_many_sparse_images_give_the_exact_count():
    random = np.random.default_rng(0)
    images = random.random((60_000, 6, 6, 2), np.float32) < 0.03
    actions = random.integers(6, size=len(images))
    expected = plain_count(images, actions)
    for copy in images, images.astype("u1"), images.astype("f4"), np.asfortranarray(images):
        assert count_unique(copy, actions) == expected
    assert count_unique(images[::-1], actions[::-1].astype("i1")) == expected


def test_edge_cases():
    assert count_unique(np.empty((0, 3)), np.empty(0, int)) == 0
    assert count_unique([1.0, 2.0], [2.0, 1.0]) == 2
    assert count_unique([2**62, 2**62 + 1], [0, 0]) == 2
    assert count_unique(np.array([1, 2, 255], np.uint8).view(bool), [0, 0, 0]) == 1


@pytest.mark.parametrize(
    ("observations", "actions", "message"),
    [
        ([[0.0, 1.0], [2.0, np.nan]], [0, 0], "observations hold nan at row 1, column 1"),
        ([1, 2], [np.inf, 0], "actions hold inf at row 0, column 0"),
        ([1, 2], [0], "2 observations but 1 actions"),
        ([{}, {}], [0, 0], "not object"),
        ([[1], [1, 2]], [0, 0], "differ in shape"),
        (1, 1, "a row of values per step"),
    ],
)
def test_bad_arrays_are_named(observations, actions, message):
    with pytest.raises(InputError, match=message):
        count_unique(observations, actions)


def test_measures_do_not_depend_on_the_thread_count():
    script = (
        "import json, sys, measured, offlens; "
        "print(json.dumps(offlens.measure(measured.cloud(3, 100_000)).to_dict())); "
        "assert 'torch' not in sys.modules"
    )
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)}
    one, five = (
        subprocess.check_output(
            [sys.executable, "-c", script], env=environment | {"RAYON_NUM_THREADS": threads}
        )
        for threads in "15"
    )
    assert one == five
    assert json.loads(one)["steps"] == 100_000


def test_the_core_carries_a_fingerprint_of_its_sources():
    assert len(bytes.fromhex(_core.SOURCE_FINGERPRINT)) == 16
