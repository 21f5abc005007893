"""The parts of a report, and the one offline HTML file that shows them."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import jinja2
import polars as pl
import vl_convert

from offlens.report.charts.style import CONFIG, Spec

MISSING = "\N{EN DASH}"
_NOT_IN_XML = re.compile(r"[\x00-\x08\x0b\x0c\x0e-\x1f\ufffe\uffff]")
# Vega looks names up in plain JavaScript objects, which already have these.
_INHERITED = re.compile(
    "constructor|hasOwnProperty|isPrototypeOf|propertyIsEnumerable|to(Locale)?String|valueOf|__.+__"
)


@dataclass(frozen=True)
class Figure:
    name: str  # of its files
    caption: str
    chart: Spec
    filter_envs: Sequence[str] = ()

    @property
    def spec(self) -> Spec:
        return _drawable(self.chart | {"config": CONFIG})

    @property
    def filter_options(self) -> list[str]:
        return _drawable(list(self.filter_envs))


@dataclass(frozen=True, eq=False)
class Table:
    caption: str
    frame: pl.DataFrame
    labels: int = 1  # How many columns, from the left, name the row; the others are values.
    mark_best: bool = False  # Shade a row's scores, and set its highest in bold.
    folded: bool = False


@dataclass(frozen=True)
class Section:
    title: str
    blocks: Sequence[Figure | Table]


def render(
    title: str,
    subtitle: str,
    sections: Sequence[Section],
    summary: Sequence[str] = (),
    notes: Sequence[str] = (),
) -> str:
    templates = jinja2.Environment(
        loader=jinja2.PackageLoader("offlens.report"),
        autoescape=True,
        trim_blocks=True,
        lstrip_blocks=True,
        undefined=jinja2.StrictUndefined,
    )
    templates.filters["cell"] = _table_cell
    templates.tests["figure"] = lambda block: isinstance(block, Figure)
    templates.policies["json.dumps_kwargs"] = {"separators": (",", ":")}
    return templates.get_template("page.html").render(
        title=title,
        subtitle=subtitle,
        summary=summary,
        notes=notes,
        sections=[section for section in sections if section.blocks],
        vega=vl_convert.javascript_bundle(),  # type: ignore[call-arg]  # Its stub lacks a default.
    )


def _drawable(part: Any) -> Any:
    """A copy of part of a chart, in which no name that a user chose can break the drawing."""
    if isinstance(part, dict):
        return {key: _drawable(value) for key, value in part.items()}
    if isinstance(part, list):
        return [_drawable(value) for value in part]
    if not isinstance(part, str):
        return part
    if _INHERITED.fullmatch(part):
        return part + "\N{NO-BREAK SPACE}"
    return _NOT_IN_XML.sub("\N{REPLACEMENT CHARACTER}", part)


def cell(value: object) -> str:
    """A value as it is printed in a table or a sentence."""
    if value is None:
        return MISSING
    if isinstance(value, bool) or not isinstance(value, int | float):
        return str(value)
    text = f"{value:,}" if isinstance(value, int) else f"{value:z,.2f}"
    return text.replace("-", "\N{MINUS SIGN}")


def _table_cell(value: object) -> str:
    # Returns come in the user's units, in which 0.004 need not be nothing.
    if isinstance(value, float) and 0 < abs(value) < 0.01:
        return f"{value:.2g}".replace("-", "\N{MINUS SIGN}")
    return cell(value)


def with_interval(value: float | None, low: float | None, high: float | None) -> str:
    text = cell(value) if low is None else f"{cell(value)} [{cell(low)}, {cell(high)}]"
    return text.replace(" ", "\N{NO-BREAK SPACE}")
