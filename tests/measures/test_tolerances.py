import pytest

from offlens.measures.baseline import Baseline, compare


@pytest.mark.parametrize("expected", [200, -200])
@pytest.mark.parametrize(("shift", "fails"), [(-11, True), (-9, False), (9, False), (11, True)])
def test_a_percentage_is_of_the_measures_size_whatever_its_sign(expected, shift, fails):
    baseline = Baseline(
        offlens_baseline=1, tolerances={"all": "5%"}, datasets={"log": {"mean_return": expected}}
    )
    [change] = compare(baseline, {"log": {"mean_return": expected + shift}})
    assert change.fails == fails
