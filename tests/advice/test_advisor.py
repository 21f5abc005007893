import pytest

from offlens.advice.advisor import SHIPPED, Line, read_advisor


def test_past_the_studys_range_a_measure_counts_as_at_the_end_of_it():
    advisor = read_advisor(SHIPPED)
    name = advisor.algorithm.measures[0]
    seen, line = advisor.study[name], Line(base=0, slopes={name: 2}, errors=(0, 0))
    for value, counts_as in [
        (seen.least - 0.05, seen.least),
        (seen.mean + 0.01, seen.mean + 0.01),
        (seen.most + 0.05, seen.most),
    ]:
        effect = advisor.effects(line, {name: value})[name]
        assert effect == pytest.approx(2 * (counts_as - seen.mean))
