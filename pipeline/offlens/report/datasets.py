"""The report on a user's own datasets, for `offlens measure --report`."""

from collections.abc import Sequence
from importlib.metadata import version
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from offlens._util.files import write_text
from offlens._util.keywords import spelled
from offlens.data.dataset import Dataset
from offlens.measures import Measures
from offlens.report import page, profiles, summary, tables
from offlens.report.binning import MIN_COUNT, binned
from offlens.report.charts import datasets as charts
from offlens.report.page import Figure, Section, Table, cell
from offlens.report.views import state_views

_ONE_PANEL = ""  # The study's charts have a panel per environment; files have none.
_FURTHER_TITLES = {
    "return_std": "Return, std",
    "tq_low": "TQ, low",
    "tq_high": "TQ, high",
    "saco_matched": "Matched SACo",
    "unseen_mass": "Unseen mass",
    "revisited_share": "Revisited share",
    "action_variety": "Action variety",
    "transition_entropy": "Transition entropy",
}
# From these, the returns of a few episodes could be worked out.
_OF_RETURNS = ("mean_return", "return_std", "tq", "tq_low", "tq_high")
_METHOD_TITLES = {
    "resolution": "Resolution",
    "discount": "Discount",
    "tq_min_return": "Return at TQ 0",
    "tq_max_return": "Return at TQ 1",
}


def write_dataset_report(
    datasets: Sequence[Dataset], measures: Sequence[Measures], path: Path
) -> None:
    """Write one offline HTML page about `datasets`, given the measures of each."""
    named = dict(zip(_distinct([dataset.name for dataset in datasets]), datasets, strict=True))
    records: list[dict[str, Any]] = [
        found.to_dict()
        | dict.fromkeys(_OF_RETURNS if found.episodes < MIN_COUNT else ())
        | {"env": _ONE_PANEL, "run": 0, "dataset": name}
        | {"discount": f"{found.discount:g}"}  # As a number, 0.999 would be shown as 1.00.
        for name, found in zip(named, measures, strict=True)
    ]
    method = f"Measured by offlens {version('offlens')}."
    sections = [
        Section("Measures", _measures(records)),
        Section("Episodes", _episodes(named, measures)),
        Section("Where the data lies", _where(named, records)),
        Section("How it was made", [_table(method, records, _METHOD_TITLES, labels=2)]),
    ]
    subtitle = next(iter(named)) if len(named) == 1 else summary.counted(len(named), "dataset")
    notes = [f"{r['dataset']}: {note}" for r in records for note in r["notes"]]
    notes += [
        f"{name}: with fewer than {MIN_COUNT} whole episodes, its returns and TQ are left off this "
        "page, since single rewards could be read from them."
        for name, found in zip(named, measures, strict=True)
        if found.mean_return is not None and found.episodes < MIN_COUNT
    ]
    if len(measures) > 1 and measures[0].saco is None:
        notes.append(
            spelled(
                "Without --reference, each dataset's continuous values are counted in cells "
                "of its own, so such counts and entropies cannot be compared."
            )
        )
    write_text(path, page.render("Dataset report", subtitle, sections, _findings(records), notes))


def _distinct(names: Sequence[str]) -> list[str]:
    """Files in different folders may share a name."""
    given: list[str] = []
    for name in names:
        unique, copy = name, 1
        while unique in given:
            copy += 1
            unique = f"{name} ({copy})"
        given.append(unique)
    return given


def _findings(records: list[dict[str, Any]]) -> list[str]:
    if len(records) == 1:
        steps, pairs = records[0]["steps"], records[0]["unique_state_actions"]
        return [
            f"The dataset holds {summary.counted(pairs, 'distinct pair')} of observation and "
            f"action in {summary.counted(steps, 'step')}. Its occupancy entropy is that of "
            f"{np.exp(records[0]['entropy']):,.0f} pairs visited equally often."
        ]
    sentences = []
    # Not the raw counts: only a shared reference puts continuous data in the same cells.
    for key, title in (("mean_return", "Mean return"), ("saco", "Coverage (SACo)")):
        known = sorted((r[key], r["dataset"]) for r in records if r[key] is not None)
        if known and known[0][0] < known[-1][0]:
            low, high = (f"{name} ({cell(value)})" for value, name in (known[0], known[-1]))
            sentences.append(f"{title} is highest in {high} and lowest in {low}.")
    return sentences


def _table(
    caption: str, records: list[dict[str, Any]], titles: dict[str, str], labels: int = 1
) -> Table:
    titles = {"dataset": "Dataset"} | titles
    columns = {title: [record[key] for record in records] for key, title in titles.items()}
    return Table(caption, pl.DataFrame(columns, strict=False), labels)


def _measures(records: list[dict[str, Any]]) -> list[Figure | Table]:
    main = (
        "TQ places the mean return between a minimum (0) and a maximum (1). SACo is the number of "
        "distinct (observation, action) pairs relative to the reference's. "
        "A dash marks a measure that is undefined for these inputs, or withheld."
    )
    further = (
        "TQ's low and high bound its 95% interval over episodes. Matched SACo compares equal "
        "numbers of steps. Unseen mass is the chance that one more step shows a new pair, "
        "revisited share is of the steps whose state recurs, and action variety is the chance "
        "that two visits to a state differ in action."
    )
    blocks: list[Figure | Table] = [
        _table(main, records, tables.MEASURE_TITLES),
        _table(further, records, _FURTHER_TITLES),
    ]
    if placed := [r for r in records if r["tq"] is not None and r["saco"] is not None]:
        names = [record["dataset"] for record in records]
        chart = charts.quality_and_coverage(
            pl.DataFrame(placed, infer_schema_length=None, strict=False), names, [_ONE_PANEL]
        )
        blocks.append(Figure("datasets", "Quality against coverage.", chart))
    return blocks


def _episodes(named: dict[str, Dataset], measures: Sequence[Measures]) -> list[Figure]:
    returns, lengths = {}, {}
    for (name, dataset), found in zip(named.items(), measures, strict=True):
        if found.episodes:
            lengths[name] = dataset.episode_lengths[dataset.is_whole]
        if found.mean_return is not None:
            returns[name] = dataset.whole_returns(found.discount)
    shown: list[tuple[str, str, str, dict[str, NDArray[Any]]]] = [
        ("returns", "Returns of the whole episodes.", "Return", returns),
        ("lengths", "Lengths of the whole episodes.", "Steps", lengths),
    ]
    withheld = f" Bins with fewer than {MIN_COUNT} episodes are left out."
    return [
        Figure(name, caption + withheld, charts.histograms(bars, list(named), axis))
        for name, caption, axis, values in shown
        if values and (bars := _bars(values))
    ]


def _bars(values: dict[str, NDArray[Any]]) -> list[dict[str, Any]]:
    (axis,), cells = binned([own.astype(np.float64)[:, None] for own in values.values()])
    return [
        {"dataset": name, "low": axis.start(index), "high": axis.start(index + 1), "share": share}
        for name, found in zip(values, cells, strict=True)
        for index, share in zip(found.bins[:, 0].tolist(), found.shares, strict=True)
    ]


def _where(named: dict[str, Dataset], records: list[dict[str, Any]]) -> list[Figure]:
    # Only datasets with the same kinds of observation and action can share axes.
    groups: dict[object, dict[str, Dataset]] = {}
    for name, dataset in named.items():
        kind = dataset.observations.shape[1:], dataset.actions.shape[1:], "visits" in dataset.origin
        groups.setdefault(kind, {})[name] = dataset
    figures = []
    for number, group in enumerate(groups.values(), start=1):
        views = dict(zip(group, state_views(list(group.values())), strict=True))
        figures += profiles.states(f"states_{number}", views)
    return figures + profiles.coverage(records, list(named))
