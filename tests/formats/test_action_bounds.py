"""Continuous actions stay within their space at both ends, since training scales them by it."""

import numpy as np
import pytest

from offlens import Dataset, InputError
from offlens.data.columns import Column
from offlens.data.spaces import ContinuousActions
from offlens.formats.infer.assemble import assemble
from offlens.formats.options import ReadOptions


@pytest.mark.parametrize("stray", [-1.5, 1.5])
def test_an_action_beyond_either_declared_bound_is_refused(stray):
    with pytest.raises(InputError, match=f"action {stray} lies outside"):
        Dataset.from_arrays(
            np.zeros((2, 1)), [[0.5], [stray]], horizon=2, action_low=-1, action_high=1
        )


def test_a_files_stated_bounds_widen_at_either_end_to_hold_its_actions():
    columns = {
        "observation": [Column.of("observations", np.zeros((2, 1)))],
        "action": [Column.of("actions", np.array([[-1.5, 0.5], [0.5, 2.5]]))],
    }
    stated = ContinuousActions((-1, -1), (1, 1))
    dataset = assemble(columns, ReadOptions.from_json({"horizon": 2}), stated_actions=stated)
    assert dataset.action_space == ContinuousActions((-1.5, -1), (1, 2.5))
