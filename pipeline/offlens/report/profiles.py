"""The figures of where data lies, which the study's report and the dataset report share."""

import re
from collections.abc import Sequence
from typing import Any

from offlens.report.binning import MIN_COUNT
from offlens.report.charts import datasets as charts
from offlens.report.page import Figure
from offlens.report.results import in_order


def by_environment(profiles: Sequence[dict[str, Any]], names: Sequence[str]) -> list[Figure]:
    """From one profile per environment and dataset name."""
    if not profiles:
        return []
    ordered = sorted(profiles, key=lambda profile: names.index(profile["dataset"]))
    found: list[Figure] = []
    for env in in_order(profile["env"] for profile in profiles):
        if views := {p["dataset"]: p["view"] for p in ordered if p["env"] == env and p["view"]}:
            name = _file_name(f"states_{env}", taken=[figure.name for figure in found])
            found += states(name, views, title=env)
    return found + coverage(profiles, names)


def states(name: str, views: dict[str, dict[str, Any]], title: str = "") -> list[Figure]:
    """One figure, or none if no dataset has a cell that may be drawn."""
    drawn = {dataset: view for dataset, view in views.items() if _has_cells(view)}
    if not drawn:
        return []
    view = next(iter(drawn.values()))
    if view["kind"] == "visits":
        caption = "Where the agent stood, on a log scale."
    else:
        caption = (
            "Where the observations lie. Each square is a cell, sized by its share of the steps "
            "on a log scale and coloured by the action taken there."
        )
        if view["x_title"].startswith("PC"):
            caption += " The axes are principal components (PC), fitted to all panels together."
    caption += f" Cells with fewer than {MIN_COUNT} steps are white."
    if empty := [dataset for dataset in views if dataset not in drawn]:
        caption += f" That leaves nothing to draw of {', '.join(empty)}."
    return [Figure(name, caption, charts.states(drawn) | {"title": title})]


def _has_cells(view: dict[str, Any]) -> bool:
    return any(map(any, view["counts"])) if view["kind"] == "visits" else bool(view["share"])


def coverage(profiles: Sequence[dict[str, Any]], names: Sequence[str]) -> list[Figure]:
    return [
        Figure(
            "occupancy",
            "How the steps are shared among distinct (observation, action) pairs, on log axes. "
            "A long, flat curve is even coverage. H is the occupancy entropy in nats.",
            charts.occupancy(profiles, names),
        ),
        Figure(
            "coverage",
            "Distinct pairs against the number of steps. Where a curve has flattened, more of the "
            "same data would add little coverage.",
            charts.coverage(profiles, names),
        ),
    ]


def _file_name(wanted: str, taken: Sequence[str]) -> str:
    """Safe on every file system, including those that ignore case."""
    name = re.sub(r"[^a-z0-9]+", "_", wanted.lower())[:60].strip("_")
    while name in taken:
        name += "_"
    return name
