import numpy as np
import pytest

import offlens
from offlens import Dataset
from offlens.policies.onnx import needed_input_type


@pytest.mark.parametrize(
    ("low", "needed"), [(0.5, "float32"), (1e9 + 0.5, "float64"), (-1e9 - 0.5, "float64")]
)
def test_a_narrow_range_of_actions_far_from_zero_needs_float64(low, needed):
    # Actions come out in the input's type, and float32 would give the whole range one value.
    dataset = Dataset.from_arrays([[0.0], [1.0]], np.array([[low], [low + 1]]), horizon=2)
    assert needed_input_type(offlens.train(dataset, "bc", hidden=[], updates=1).stack) == needed
