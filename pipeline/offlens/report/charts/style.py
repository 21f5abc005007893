"""The look that all charts share, and the pieces of Vega-Lite that they repeat."""

from collections.abc import Sequence
from itertools import cycle
from typing import Any

import polars as pl
import polars.selectors as cs

Spec = dict[str, Any]

INK, GREY, FAINT = "#1f2933", "#66727f", "#e8ebee"
# Okabe and Ito's colours, which stay distinct under the common kinds of colour blindness.
BLUE, ORANGE, GREEN, RED = "#0072B2", "#E69F00", "#009E73", "#D55E00"
PINK, SKY, BLACK = "#CC79A7", "#56B4E9", "#000000"
PALETTE = (BLUE, ORANGE, GREEN, PINK, SKY, RED, BLACK, "#999999")  # Their yellow is too pale.
_SCHEME_COLOURS = {"random": SKY, "mixed": BLUE, "replay": GREEN, "noisy": ORANGE, "expert": RED}
_SHAPES = ("circle", "square", "diamond", "triangle-up", "cross", "triangle-down", "triangle-left")
DASHED, SOLID = [5, 3], [1, 0]
CAPITALS: Spec = {"labelExpr": "upper(datum.value)"}  # Algorithms' keys are acronyms.

CONFIG: Spec = {
    # vl-convert carries Liberation Sans, whose letters are as wide as Arial's.
    "font": "Liberation Sans, Arial, Helvetica, sans-serif",
    "background": "white",
    "padding": 8,
    "view": {"stroke": "#cfd5db"},
    "axis": {
        "domain": False,
        "gridColor": FAINT,
        "tickColor": "#cfd5db",
        "tickSize": 3,
        "labelColor": INK,
        "labelFontSize": 11,
        "titleColor": INK,
        "titleFontSize": 12,
        "titleFontWeight": "normal",
    },
    "axisQuantitative": {"tickCount": 4, "labelSeparation": 4},
    "header": {"labelFontSize": 12, "labelFontWeight": "bold", "labelPadding": 4, "title": None},
    "legend": {
        "labelFontSize": 11,
        "titleFontSize": 12,
        "labelColor": INK,
        "titleColor": INK,
        "gradientLabelOffset": 5,
        "gradientLength": 130,
        "symbolOpacity": 1,
        "padding": 4,
    },
    "title": {"anchor": "start", "fontSize": 13, "color": INK, "offset": 4, "limit": 800},
    "facet": {"spacing": 14},
    "concat": {"spacing": 18},
}


def data(frame: pl.DataFrame) -> Spec:
    return {"values": frame.with_columns(cs.float().round_sig_figs(6)).to_dicts()}


def number(field: str, title: str | None, **more: Any) -> Spec:
    return {"field": field, "type": "quantitative", "title": title, **more}


def count(field: str, title: str | None, ticks: int = 3) -> Spec:
    """A quantity that runs to thousands or millions: 20k, 1.5M."""
    axis = {"labelExpr": "format(datum.value, '.3~s')", "tickCount": ticks}
    return number(field, title, axis=axis)


def decades(field: str, title: str, label: str, exponents: range) -> Spec:
    """A log axis with a tick at each power of ten that it spans."""
    ticks = [10.0**exponent for exponent in exponents]
    axis = {"values": ticks, "tickCount": 99, "labelExpr": f"format(datum.value, '{label}')"}
    return number(field, title, scale={"type": "log"}, axis=axis)


def category(field: str, order: Sequence[str], **more: Any) -> Spec:
    scale = {"domain": list(order)}
    return {"field": field, "type": "nominal", "title": None, "scale": scale, **more}


def styled(field: str, title: str | None, order: Sequence[str], styles: Sequence[Any]) -> Spec:
    """A colour, shape or dash for each name."""
    scale = {"domain": list(order), "range": [s for s, _ in zip(cycle(styles), order)]}
    return {"field": field, "type": "nominal", "title": title, "scale": scale}


def dataset_colour(names: Sequence[str]) -> Spec:
    """A scheme has the same colour in every figure; other names take those that are left."""
    taken = [_SCHEME_COLOURS.get(name) for name in names]
    spare = cycle([colour for colour in PALETTE if colour not in taken])
    return styled("dataset", "Dataset", names, [colour or next(spare) for colour in taken])


def dataset_shape(names: Sequence[str]) -> Spec:
    return styled("dataset", "Dataset", names, _SHAPES)


def tooltip(*texts: str, numbers: Sequence[str] = ()) -> list[Spec]:
    return [{"field": field, "type": "nominal"} for field in texts] + [
        number(field, field, format=",.4~r") for field in numbers
    ]


def panel(width: int, height: int, *layers: Spec, **encoding: Any) -> Spec:
    return {"width": width, "height": height, "layer": list(layers), "encoding": encoding}


def layer(kind: str, encoding: Spec | None = None, **mark: Any) -> Spec:
    return {"mark": {"type": kind, **mark}, "encoding": encoding or {}}


def facets(
    values: Spec, field: str, order: Sequence[str], columns: int, inner: Spec, free: str = ""
) -> Spec:
    """A panel per value of `field`. Each panel has its own scale on the axes named in `free`."""
    header = {"labelLimit": inner["width"]} | (CAPITALS if field == "algorithm" else {})
    # Axes shared along the bottom would also be drawn under the last row's empty places.
    panels = len({row[field] for row in values["values"]})
    own_axes = free + ("x" if panels > columns and panels % columns else "")
    return {
        "data": values,
        "facet": {"field": field, "type": "nominal", "sort": list(order), "header": header},
        "columns": columns,
        "spec": inner,
        "resolve": {
            "scale": dict.fromkeys(free, "independent"),
            "axis": dict.fromkeys(own_axes, "independent"),
        },
    }


def padded(values: pl.Series, include: Sequence[float] = ()) -> Spec:
    """A fixed scale with room for the marks at its ends."""
    known = [*values.drop_nulls(), *include]
    low, high = min(known), max(known)
    margin = 0.06 * (high - low) or 0.5
    return {"domain": [low - margin, high + margin], "nice": False, "zero": False}
