"""From a dataset, and perhaps a reference, to its measures."""

import math
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import cached_property
from numbers import Integral
from typing import Any

import numpy as np
from numpy.typing import NDArray

from offlens._util.errors import InputError
from offlens.data.dataset import Dataset
from offlens.data.spaces import DiscreteActions
from offlens.data.stream import StreamedDataset, streamed
from offlens.measures import _core
from offlens.measures.calibration import fit_resolution
from offlens.measures.coverage import ENDED, Coverage, label_states
from offlens.measures.record import Measures
from offlens.measures.resolution import Resolution
from offlens.measures.returns import ReturnRange, return_measures

MAX_BINS = 1_000_000
SATURATED = 0.9  # An unseen mass at which the count of pairs is little more than one of rows.


@dataclass(frozen=True, eq=False)
class Reference:
    """A reference dataset with its resolution. It is counted once, however often it is used."""

    dataset: StreamedDataset
    resolution: Resolution
    bins: int | None

    @classmethod
    def fit(cls, dataset: Dataset | StreamedDataset, bins: int | None = None) -> "Reference":
        check_options(bins=bins)
        source = streamed(dataset)
        return cls(source, fit_resolution(source, bins and int(bins)), bins)

    def __repr__(self) -> str:
        name, steps = self.dataset.name, self.dataset.steps
        return f"<Reference {name!r}: {steps:,} steps; resolution: {self.resolution.describe()}>"

    @cached_property
    def coverage(self) -> Coverage:
        return Coverage.of(self.dataset, self.resolution)


def measure(
    dataset: Dataset | StreamedDataset,
    reference: Dataset | StreamedDataset | Reference | None = None,
    *,
    min_return: float | None = None,
    max_return: float | None = None,
    discount: float = 1.0,
    bins: int | None = None,
) -> Measures:
    """The measures of a dataset that is already open. `offlens.measure` describes the options."""
    check_options(min_return=min_return, max_return=max_return, discount=discount, bins=bins)
    source = streamed(dataset)
    fitted = _fitted(source, reference, bins)
    against = None if reference is None else fitted
    return measure_at(
        source, fitted.resolution, against, ReturnRange(min_return, max_return), discount
    )


def measure_at(
    dataset: StreamedDataset,
    resolution: Resolution,
    reference: Reference | None,
    given: ReturnRange,
    discount: float,
) -> Measures:
    """Measure at a resolution that is already settled, and is the reference's if there is one."""
    scale = _return_range(given, [dataset, *([reference.dataset] if reference else [])], discount)
    with ThreadPoolExecutor(1) as aside:  # Counting leaves a core idle at times.
        returns = aside.submit(lambda: return_measures(dataset.whole_returns(discount), scale))
        if reference and reference.dataset is dataset:
            coverage = reference.coverage
        else:
            coverage = Coverage.of(dataset, resolution)
    values = {
        "episodes": int(np.count_nonzero(dataset.is_whole)),
        **returns.result(),
        **coverage.measures(reference.coverage if reference else None),
    }
    return Measures(
        name=dataset.name,
        steps=dataset.steps,
        discount=float(discount),
        resolution=resolution.describe(),
        notes=list(_notes(values, dataset, scale)),
        **values,
    )


def state_ids(
    dataset: Dataset | StreamedDataset,
    reference: Dataset | StreamedDataset | Reference | None = None,
    *,
    bins: int | None = None,
) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
    """Each step's state and its successor, at the resolution that `measure` would use.

    Ids count up from 0 in order of first appearance, and states seen only as final observations
    come last. A successor that was not recorded is -1.
    """
    source = streamed(dataset)
    states, successors = label_states(source, _fitted(source, reference, bins).resolution)
    missing = (successors == ENDED) | (successors == _core.UNKNOWN)
    return states.astype(np.int64), np.where(missing, -1, successors.astype(np.int64))


def check_options(
    *,
    min_return: float | None = None,
    max_return: float | None = None,
    discount: float = 1.0,
    bins: int | None = None,
) -> None:
    if not 0 <= discount <= 1:
        raise InputError(f"the discount must be from 0 to 1, not {discount}")
    if bins is not None and not (isinstance(bins, Integral) and 2 <= bins <= MAX_BINS):
        raise InputError(f"bins must be a whole number from 2 to {MAX_BINS:,}, not {bins}")
    for bound in min_return, max_return:
        if bound is not None and not math.isfinite(bound):
            raise InputError(f"the range of returns must be finite, not {bound}")


def checked_range(low: float | None, high: float | None) -> ReturnRange:
    check_options(min_return=low, max_return=high)
    if low is not None and high is not None and high <= low:
        raise InputError(f"--max-return ({high:g}) must be above --min-return ({low:g})")
    return ReturnRange(low, high)


def layout(dataset: StreamedDataset) -> str:
    """What a dataset and its reference must have in common, in words."""
    shape = tuple(size for size in dataset.shape if size != 1) or (1,)
    space = dataset.action_space
    actions = "discrete actions" if isinstance(space, DiscreteActions) else space.describe()
    return f"observations shaped {shape} and {actions}"


def require_same_layout(dataset: StreamedDataset, reference: StreamedDataset) -> None:
    if layout(dataset) != layout(reference):
        raise InputError(
            f"{dataset.name!r} has {layout(dataset)}, "
            f"but the reference {reference.name!r} has {layout(reference)}"
        )


def _fitted(
    dataset: StreamedDataset,
    reference: Dataset | StreamedDataset | Reference | None,
    bins: int | None,
) -> Reference:
    if not isinstance(reference, Reference):
        reference = Reference.fit(dataset if reference is None else reference, bins)
    elif bins not in (None, reference.bins):
        raise InputError(f"bins is {bins}, but the reference was fitted with bins={reference.bins}")
    require_same_layout(dataset, reference.dataset)
    return reference


def _return_range(
    given: ReturnRange, datasets: list[StreamedDataset], discount: float
) -> ReturnRange:
    def bound(value: float | None, key: str) -> float | None:
        # Stored reference scores are undiscounted.
        stored = [dataset.origin.get(key) for dataset in datasets] if discount == 1 else []
        return next((float(found) for found in [value, *stored] if found is not None), None)

    return ReturnRange(bound(given.low, "min_return"), bound(given.high, "max_return"))


def _notes(values: dict[str, Any], dataset: StreamedDataset, scale: ReturnRange) -> Iterator[str]:
    if dataset.rewards is None:
        yield "No TQ: there are no rewards."
    elif values["episodes"] == 0:
        yield "No TQ: no episode is whole."
    elif scale.low is None or scale.high is None:
        yield (
            "No TQ: pass --min-return and --max-return, "
            "the returns of a random policy and of the best one known."
        )
    elif values["tq"] is None:
        yield f"No TQ: the best return, {scale.high:g}, is not above the least, {scale.low:g}."
    elif values["episodes"] > 1 and scale.alike(values["return_min"], values["return_max"]):
        yield (
            "TQ's interval spans the whole range: every episode has the same return, "
            "so nothing shows how large a rare reward or penalty would be."
        )
    if values["saco"] is None:
        yield "No SACo: pass --reference with a dataset to compare coverage with."
    if values["unseen_mass"] >= SATURATED:
        yield "Nearly every pair is seen once, so the counts say more of length than of coverage."
