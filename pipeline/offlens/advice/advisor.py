"""The fitted model, as it is stored: a few linear rules, their record, and where they hold."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any, Self

from pydantic import Field, model_validator

from offlens._util.errors import InputError
from offlens._util.records import Record, parse
from offlens.advice.traits import FORMER_NAMES, MEASURES, SIZES

SHIPPED = Path(__file__).with_name("advisor.json")


class Line(Record):
    """Expected: `base` + the sum over measures of slope x (measure - its mean in the study)."""

    base: float
    slopes: dict[str, float]
    errors: tuple[float, float]  # The 10th and 90th percentile, in environments left out.


class Rule(Record):
    """A choice among options. With no measures, it is the baseline: the best on average."""

    measures: tuple[str, ...]
    options: dict[str, Line] = Field(min_length=2)
    regrets: dict[str, float]  # Of this way of choosing and of others, in environments left out.
    interval_coverage: float


class Spread(Record):
    least: float
    mean: float
    most: float
    by_scheme: dict[str, float]  # The median for each kind of dataset.


class Advisor(Record):
    environments: tuple[str, ...]
    datasets: int
    algorithm: Rule  # Performance above the mean of all the algorithms.
    data: Rule  # What the best algorithm gains from other data.
    study: dict[str, Spread]

    def __repr__(self) -> str:
        return f"<Advisor fitted on {self.datasets} datasets of {', '.join(self.environments)}>"

    @model_validator(mode="after")
    def _is_whole(self) -> Self:
        for rule in (self.algorithm, self.data):
            used = set(rule.measures)
            if not used <= MEASURES.keys() or not {*used, *SIZES} <= self.study.keys():
                raise ValueError("it names a measure that is unknown, or lacks one's range")
            if any(line.slopes.keys() != used for line in rule.options.values()):
                raise ValueError("its slopes do not match its measures")
        return self

    def effects(self, line: Line, values: Mapping[str, float]) -> dict[str, float]:
        """What each measure adds. Past the study's range, it counts as at the end of it."""
        return {
            name: slope * (min(max(values[name], seen.least), seen.most) - seen.mean)
            for name, slope in line.slopes.items()
            for seen in [self.study[name]]
        }

    def expect(self, rule: Rule, values: Mapping[str, float]) -> dict[str, float]:
        """Best first."""
        expected = {
            name: line.base + sum(self.effects(line, values).values())
            for name, line in rule.options.items()
        }
        return dict(sorted(expected.items(), key=lambda item: -item[1]))


def _renamed(record: dict[str, Any]) -> dict[str, Any]:
    if isinstance(names := record.get("measures"), list):
        record["measures"] = [FORMER_NAMES.get(str(name), name) for name in names]
    return {FORMER_NAMES.get(key, key): value for key, value in record.items()}


def read_advisor(path: Path) -> Advisor:
    try:
        return parse(Advisor, json.loads(path.read_bytes(), object_hook=_renamed))
    except (OSError, ValueError) as error:
        raise InputError(
            f"{path} is not a model that offlens advise --refit wrote: {error}"
        ) from error
