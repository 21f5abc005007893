from dataclasses import replace

import numpy as np
import pytest
from pytest import approx

from measured import cloud, make
from offlens import Reference, count_unique, measure
from offlens.measures import state_ids


@pytest.mark.parametrize("dimensions", [1, 2, 6, 40, 60])
def test_the_default_neither_saturates_nor_collapses(dimensions):
    reference = cloud(dimensions)
    found = measure(cloud(dimensions, seed=1), reference)
    assert 0.06 < found.unique_state_actions / found.steps < 0.11
    assert found.saco == approx(1, abs=0.05)
    assert "standard deviations" in found.resolution


def test_in_40_dimensions_narrow_scores_far_below_broad_and_a_shift_barely_matters():
    reference = Reference.fit(cloud(40))
    broad, narrow, wider = (
        [measure(cloud(40, scale=scale, shift=s, seed=1), reference).saco for s in (0, 0.05, 0.3)]
        for scale in (1, 0.2, 1.5)
    )
    assert broad == approx([1] * 3, abs=0.05)
    assert max(narrow) < 0.05
    assert max(narrow) - min(narrow) < 0.015
    assert min(wider) > 2


def test_continuous_actions_count_towards_coverage():
    random = np.random.default_rng(0)
    seen, taken = random.integers(50, size=20_000), random.standard_normal((20_000, 8))
    found = measure(make(seen, taken * 0.1), make(seen, taken))
    assert found.unique_states == 50
    assert found.saco < 0.2


def test_the_grid_is_the_studys():
    random = np.random.default_rng(0)
    reference, rows = random.standard_normal((500, 2)), random.standard_normal((30_000, 2)) * 2
    reference, rows = reference.astype("f4"), rows.astype("f4")
    edges = np.linspace(reference.min(0), reference.max(0), 100, dtype=float)
    cells = np.stack([np.digitize(rows[:, axis], edges[:, axis]) for axis in (0, 1)], axis=1)
    found = measure(make(rows), make(reference), bins=100)
    assert found.unique_state_actions == len(np.unique(cells, axis=0))


def test_the_grid_keeps_its_outer_bins_for_values_outside_the_range():
    rows = [[x, 0.5] for x in (-9, -0.1, 0, 0.4, 0.6, 1, 1.1, 9)] + [[0, 0.4], [0, 0.6]]
    states, _ = state_ids(make(rows), make([[0, 0.5], [1, 0.5]]), bins=3)
    assert states.tolist() == [0, 0, 1, 1, 2, 2, 3, 3, 4, 5]


@pytest.mark.parametrize("bins", [None, 3])
@pytest.mark.parametrize("dtype", ["i8", "f4", "f8"])
def test_whole_numbers_are_counted_exactly(dtype, bins):
    rows = np.random.default_rng(0).integers(-20, 20, (5000, 2))
    found = measure(make(rows.astype(dtype)), bins=bins)
    assert found.unique_state_actions == count_unique(rows, np.zeros(5000))
    assert found.resolution == "exact"


@pytest.mark.parametrize("bins", [None, 100])
def test_copies_in_another_type_or_order_measure_the_same(bins):
    dataset = cloud(7)
    dataset.observations[::3, 0] = 0.0
    signed = dataset.observations.copy()
    signed[::6, 0] = -0.0
    expected = measure(dataset, bins=bins)
    for copy in signed, signed.astype("f4"), np.asfortranarray(signed):
        assert measure(replace(dataset, observations=copy), bins=bins) == expected


def test_units_offsets_and_one_wild_value_do_not_change_the_count():
    dataset = cloud(2)
    rescaled = dataset.observations * [1e-6, 1] + [0, 1e9]
    rescaled[5, 0] = 1e12
    found = measure(replace(dataset, observations=rescaled)).unique_state_actions
    assert found == approx(measure(dataset).unique_state_actions, rel=0.02)
    moved = make(rescaled[:, 1])
    still = make(dataset.observations[:, 1])
    assert measure(moved, bins=50).unique_states == measure(still, bins=50).unique_states


def test_a_single_row_and_constant_axes_are_one_state():
    assert measure(make([[0.5, 0.25]])).unique_states == 1
    constant = make(np.full((100, 9), 0.1))
    found = measure(constant, constant)
    assert (found.unique_states, found.entropy, found.saco, found.log_saco) == (1, 0, 1, None)
