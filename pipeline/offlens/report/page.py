"""The parts of a report, and the one offline HTML file that shows them."""

import json
import re
from collections.abc import Sequence
from dataclasses import dataclass

import jinja2
import polars as pl
import vl_convert

from offlens.report.charts.style import CONFIG, Spec

MISSING = "\N{EN DASH}"
# JSON's escapes of the control characters, which XML, and so SVG, cannot hold.
_ESCAPE = re.compile(r"(\\[bf]|\\u00[01][0-9a-f]|\\ufff[ef])|\\.")


@dataclass(frozen=True)
class Figure:
    name: str  # of its files
    caption: str
    chart: Spec
    filter_envs: Sequence[str] = ()

    @property
    def spec(self) -> Spec:
        text = json.dumps(self.chart | {"config": CONFIG}, allow_nan=False)
        return json.loads(_ESCAPE.sub(lambda found: "\ufffd" if found[1] else found[0], text))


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
    templates.filters["cell"] = cell
    templates.tests["figure"] = lambda block: isinstance(block, Figure)
    templates.policies["json.dumps_kwargs"] = {"separators": (",", ":")}
    return templates.get_template("page.html").render(
        title=title,
        subtitle=subtitle,
        summary=summary,
        notes=notes,
        sections=[section for section in sections if section.blocks],
        vega=vl_convert.javascript_bundle(),
    )


def cell(value: object) -> str:
    """A value as it is printed in a table or a sentence."""
    if value is None:
        return MISSING
    if isinstance(value, bool) or not isinstance(value, int | float):
        return str(value)
    text = f"{value:,}" if isinstance(value, int) else f"{value:z,.2f}"
    return text.replace("-", "\N{MINUS SIGN}")


def with_interval(value: float | None, low: float | None, high: float | None) -> str:
    return cell(value) if low is None else f"{cell(value)} [{cell(low)}, {cell(high)}]"
