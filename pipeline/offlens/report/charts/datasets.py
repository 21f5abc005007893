"""What the datasets are like, before anything is trained on them."""

import math
from collections.abc import Sequence
from typing import Any

import polars as pl

from offlens.report.charts import style
from offlens.report.charts.style import Spec, count, data, facets, layer, number, panel, tooltip
from offlens.report.results import DATASET_KEY, in_order
from offlens.report.views import MIXED

_NO_LEAD = "#b4bac1"


def quality_and_coverage(datasets: pl.DataFrame, names: Sequence[str], envs: Sequence[str]) -> Spec:
    numbers = ("tq", "saco", "mean_return", "unique_state_actions")
    points = panel(
        *((400, 280) if len(envs) == 1 else (260, 180)),
        layer("point", filled=True, size=80, opacity=0.85, stroke="white", strokeWidth=0.5),
        x=number("saco", "Coverage (SACo)", scale=style.padded(datasets["saco"], (0, 1))),
        y=number("tq", "Quality (TQ)", scale=style.padded(datasets["tq"], (0, 1))),
        color=style.dataset_colour(names),
        shape=style.dataset_shape(names),
        tooltip=tooltip("dataset", *(["run"] if any(datasets["run"]) else []), numbers=numbers),
    )
    return facets(data(datasets.select(*DATASET_KEY, *numbers)), "env", envs, 3, points)


def states(views: dict[str, dict[str, Any]]) -> Spec:
    """A panel per dataset, from `state_views` by name. Each must have a cell to draw."""
    first = next(iter(views.values()))
    if first["kind"] == "visits":
        return _visits(views)
    x_width, y_width = first["x_width"], first["y_width"]
    rows = [
        {"dataset": name, "x": x + x_width / 2, "y": y + y_width / 2, "action": a, "share": share}
        for name, view in views.items()
        for x, y, a, share in zip(view["x"], view["y"], view["action"], view["share"], strict=True)
    ]
    if (names := first["action_names"]) is None:
        scale = {"scheme": "viridis", "domain": first["action_range"]}
        colour = number("action", first["action_title"], scale=scale)
    else:
        colours = [
            _NO_LEAD if n == MIXED else c for n, c in zip(names, style.PALETTE, strict=False)
        ]
        colour = style.styled("action", first["action_title"], names, colours)
        colour["legend"] = {"symbolType": "square"}
    side = _side(len(views))
    x, columns = _cell_axis(rows, "x", first)
    y, lines = _cell_axis(rows, "y", first)
    largest = (side / max(columns, lines)) ** 2
    shares = [row["share"] for row in rows]
    low, high = min(*shares, max(shares) / 10), max(shares)
    size = number(
        "share",
        "Share of steps",
        scale={"type": "log", "domain": [low, high], "range": [largest / 5, largest]},
        legend={
            "labelExpr": "format(datum.value, '.2~p')",
            "values": [low, float(f"{math.sqrt(low * high):.1g}"), high],
            "symbolFillColor": style.GREY,
        },
    )
    cells = panel(
        side,
        side,
        layer("square", opacity=1, aria=False),
        x=x,
        y=y,
        color=colour,
        size=size,
        tooltip=tooltip("action", numbers=["share"]),
    )
    return facets({"values": rows}, "dataset", list(views), 5, cells)


def _cell_axis(rows: list[dict[str, Any]], field: str, view: dict[str, Any]) -> tuple[Spec, float]:
    """An axis around the cells that are drawn, and how many cells fit along it."""
    centres, width = [row[field] for row in rows], view[f"{field}_width"]
    span = (max(centres) - min(centres)) / width
    margin = width * max(1, (6 - span) / 2)  # A lone cell should not fill the panel.
    low, high = min(centres) - margin, max(centres) + margin
    scale = {"domain": [low, high], "zero": False, "nice": False}
    axis = number(field, view[f"{field}_title"], scale=scale, axis={"grid": False})
    return axis, (high - low) / width


def _visits(views: dict[str, dict[str, Any]]) -> Spec:
    rows: list[dict[str, Any]] = []
    width = height = 1
    for name, view in views.items():
        counts = view["counts"]
        total = sum(map(sum, counts))
        width, height = max(width, len(counts[0])), max(height, len(counts))
        rows += [
            {"dataset": name, "x": x, "y": y, "visits": visits, "share": visits / total}
            for y, line in enumerate(counts)
            for x, visits in enumerate(line)
            if visits
        ]
    rarest = min((row["share"] for row in rows), default=1)
    ticks = [10.0**power for power in range(math.floor(math.log10(min(rarest, 0.1))), 1)]
    cell = max(1, _side(len(views)) // max(width, height))
    cells = panel(
        cell * width,
        cell * height,
        layer("rect"),
        x={"field": "x", "type": "ordinal", "scale": {"domain": [*range(width)]}, "axis": None},
        y={"field": "y", "type": "ordinal", "scale": {"domain": [*range(height)]}, "axis": None},
        color=number(
            "share",
            "Share of steps",
            scale={"type": "log", "scheme": "viridis", "domain": [ticks[0], 1]},
            legend={"labelExpr": "format(datum.value, '.1~p')", "values": ticks},
        ),
        tooltip=tooltip("x", "y", "visits"),
    )
    return facets({"values": rows}, "dataset", list(views), 5, cells)


def _side(panels: int) -> int:
    return 165 if panels > 3 else 260


def occupancy(profiles: Sequence[dict[str, Any]], names: Sequence[str]) -> Spec:
    rows = _curves(profiles, "occupancy_curve", "rank", "share")
    lines = _lines(
        rows,
        names,
        x=style.decades("rank", "Pairs, most frequent first", "~s", range(11)),
        y=style.decades("share", "Share of steps", ".1~p", range(-10, 1)),
    )
    # Each panel lists its entropies in the corner that a falling curve leaves free.
    label = {
        "x": {"value": lines["width"] - 6},
        "y": {"value": {"expr": "13 * datum.place"}},
        "text": {"field": "label"},
    }
    text = layer("text", label, align="right", fontSize=10.5, fontWeight="bold", limit=150)
    lines["layer"].append(text | {"transform": [{"filter": "datum.rank == 1 && datum.place < 9"}]})
    rows = rows.with_columns(
        place=pl.col("dataset").cast(pl.Enum(names)).to_physical().rank("dense").over("env"),
        label=pl.format("H = {}", pl.col("entropy").round(1)),
    )
    return facets(data(rows), "env", in_order(rows["env"]), 3, lines, free="xy")


def coverage(profiles: Sequence[dict[str, Any]], names: Sequence[str]) -> Spec:
    rows = _curves(profiles, "coverage_curve", "rows", "pairs")
    lines = _lines(rows, names, x=count("rows", "Steps"), y=count("pairs", "Distinct pairs"))
    return facets(data(rows), "env", in_order(rows["env"]), 3, lines, free="xy")


def _curves(profiles: Sequence[dict[str, Any]], curve: str, x: str, y: str) -> pl.DataFrame:
    records = [
        (profile["env"], profile["dataset"], profile["entropy"], *point)
        for profile in profiles
        for point in zip(profile[curve][x], profile[curve][y], strict=True)
    ]
    schema = {"env": str, "dataset": str, "entropy": float, x: float, y: float}
    return pl.DataFrame(records, schema=schema, orient="row")


def _lines(rows: pl.DataFrame, names: Sequence[str], **axes: Spec) -> Spec:
    size = (480, 260) if rows["env"].n_unique() == 1 else (245, 170)
    details = {"tooltip": tooltip("dataset", numbers=["entropy"])}
    line = layer("line", axes | details, strokeWidth=1.7)
    return panel(*size, line, color=style.dataset_colour(names))


def histograms(bins: list[dict[str, Any]], names: Sequence[str], title: str) -> Spec:
    """From rows of dataset, low, high and share."""
    bars = panel(
        _side(len(names)),
        110,
        layer("rect"),
        x=number("low", title, scale={"zero": False, "nice": False, "padding": 4}),
        x2={"field": "high"},
        y=number("share", "Share of episodes", axis={"format": "~%"}),
        y2={"datum": 0},
        color=style.dataset_colour(names) | {"legend": None},
        tooltip=tooltip("dataset", numbers=("low", "high", "share")),
    )
    return facets({"values": bins}, "dataset", names, 5, bars)
