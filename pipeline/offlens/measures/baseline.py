"""A committed record of datasets' measures, and what differs from it."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, fields
from pathlib import Path
from typing import Any, Literal

from pydantic import BaseModel, Field, ValidationError, field_validator

from offlens._util.errors import InputError
from offlens._util.files import write_json
from offlens._util.records import Record
from offlens.measures.record import Measures
from offlens.measures.resolution import Resolution
from offlens.measures.returns import ReturnRange, tq_interval

FORMAT = 2
Value = int | float | str | None
_UNGUARDED = {"name", "notes", "coverage_curve", "occupancy_curve"}
GUARDED = [field.name for field in fields(Measures) if field.name not in _UNGUARDED]
ROUNDING = 1e-9  # Relative. Sums and logarithms differ in their last digits between machines.


class Options(Record):
    reference: str | None = None  # Relative to the baseline's folder, unless it is a Minari id.
    min_return: float | None = None
    max_return: float | None = None
    discount: float = 1.0
    bins: int | None = None
    reading: dict[str, Any] = Field(default_factory=dict)


class _Versioned(BaseModel):
    """Read first and alone, since a newer format may hold anything else."""

    offlens_baseline: int = Field(ge=1, strict=True)


class Baseline(Record):
    offlens_baseline: int = FORMAT
    options: Options = Options()
    # A measure or "all" -> a number, or a percentage.
    tolerances: dict[str, float | str] = Field(default_factory=dict)
    datasets: dict[str, dict[str, Value]] = Field(default_factory=dict)
    # By dataset; the reference's is under "".
    resolutions: dict[str, Resolution] = Field(default_factory=dict)

    @field_validator("tolerances")
    @classmethod
    def _check_tolerances(cls, tolerances: dict[str, float | str]) -> dict[str, float | str]:
        for measure, tolerance in tolerances.items():
            check_tolerance(measure, tolerance)
        return tolerances


def read_baseline(path: Path) -> Baseline:
    try:
        text = path.read_text(encoding="utf-8-sig")
        version = _Versioned.model_validate_json(text).offlens_baseline
        if version > FORMAT:
            raise InputError(
                f"{path} is a baseline of format {version}, "
                f"and this offlens reads up to format {FORMAT}: upgrade offlens"
            )
        baseline = Baseline.model_validate_json(text)
    except FileNotFoundError as error:
        raise InputError(f"{path}: no such baseline; write one with --update") from error
    except OSError as error:
        raise InputError(f"could not read {path}: {error.strerror}") from error
    except UnicodeDecodeError as error:
        raise InputError(f"{path} is not an offlens baseline: it is not UTF-8 text") from error
    except ValidationError as error:
        first = error.errors()[0]
        place = f"{'.'.join(map(str, first['loc']))!r}: " if first["loc"] else ""
        raise InputError(f"{path} is not an offlens baseline: {place}{first['msg']}") from error
    if version == 1:
        datasets = {key: _from_format_1(values) for key, values in baseline.datasets.items()}
        return baseline.model_copy(update={"offlens_baseline": FORMAT, "datasets": datasets})
    return baseline


def _from_format_1(values: dict[str, Value]) -> dict[str, Value]:
    """Format 1 held Student's t interval for TQ, beside all that today's is computed from."""
    match values:
        case {
            "episodes": int(episodes),
            "mean_return": int(mean) | float(mean),
            "return_std": int(std) | float(std),
            "return_min": int(least) | float(least),
            "return_max": int(most) | float(most),
            "tq_min_return": int(start) | float(start),
            "tq_max_return": int(end) | float(end),
        } if episodes > 1:
            low, high = tq_interval(episodes, mean, std, least, most, ReturnRange(start, end))
            return values | {"tq_low": low, "tq_high": high}
    return values


def write_baseline(baseline: Baseline, path: Path) -> None:
    write_json(path, baseline.model_dump(mode="json"))


def guarded_values(measures: Measures) -> dict[str, Value]:
    return {name: getattr(measures, name) for name in GUARDED}


def check_tolerance(measure: str, tolerance: float | str) -> None:
    if measure not in ("all", *GUARDED):
        raise InputError(f"{measure!r} is not a measure; those are all, {', '.join(GUARDED)}")
    try:
        valid = 0 <= _allowance(tolerance, 1) < math.inf
    except (TypeError, ValueError):
        valid = False
    if not valid:
        raise InputError(f"the tolerance of {measure} must be like 0.05 or 2%, not {tolerance!r}")


def _allowance(tolerance: float | str, expected: float) -> float:
    if isinstance(tolerance, str) and tolerance.endswith("%"):
        return float(tolerance[:-1]) / 100 * abs(expected)
    return float(tolerance)


@dataclass(frozen=True)
class Change:
    dataset: str
    measure: str  # Empty when the whole dataset is missing or new.
    expected: Value
    found: Value
    tolerance: float | str
    verdict: Literal["within tolerance", "moved", "missing", "not in the baseline"]

    @property
    def fails(self) -> bool:
        return self.verdict != "within tolerance"


def compare(baseline: Baseline, datasets: dict[str, dict[str, Value]]) -> Iterator[Change]:
    for dataset in baseline.datasets | datasets:
        if dataset not in datasets:
            yield Change(dataset, "", None, None, "", "missing")
        elif dataset not in baseline.datasets:
            yield Change(dataset, "", None, None, "", "not in the baseline")
        else:
            yield from _compare_dataset(baseline, dataset, datasets[dataset])


def _compare_dataset(baseline: Baseline, dataset: str, now: dict[str, Value]) -> Iterator[Change]:
    before = baseline.datasets[dataset]
    for measure in before | now:
        expected, found = before.get(measure), now.get(measure)
        if measure not in now or (found is None and expected is not None):
            yield Change(dataset, measure, expected, found, "", "missing")
        elif measure not in before or (expected is None and found is not None):
            yield Change(dataset, measure, expected, found, "", "not in the baseline")
        elif isinstance(expected, int | float) and isinstance(found, int | float):
            if math.isclose(found, expected, rel_tol=ROUNDING, abs_tol=1e-12):
                continue
            tolerance = baseline.tolerances.get(measure, baseline.tolerances.get("all", 0))
            within = abs(found - expected) <= _allowance(tolerance, expected) * (1 + ROUNDING)
            yield Change(
                dataset,
                measure,
                expected,
                found,
                tolerance,
                "within tolerance" if within else "moved",
            )
        elif expected != found:
            yield Change(dataset, measure, expected, found, "", "moved")
