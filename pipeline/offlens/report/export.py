"""Figures as SVG and PNG, and tables as CSV."""

import re
from pathlib import Path

import polars as pl
import polars.selectors as cs
import vl_convert

from offlens._util.files import atomic, write_text
from offlens.report.page import Figure

# What a spreadsheet would run as a formula. An apostrophe in front keeps it text.
_FORMULA = r"^(\s*[=+\-@]|[\t\r])"
_SVG_ID = re.compile(r'(?<= id=")[^"]+(?="[^<>]*>)|(?<="url\(#)[^)]+(?=\)"[^<>]*>)')


def write_figure(figure: Figure, folder: Path) -> None:
    svg = _renumber(vl_convert.vegalite_to_svg(figure.spec, allowed_base_urls=[]))
    write_text(folder / f"{figure.name}.svg", svg)
    with atomic(folder / f"{figure.name}.png") as draft:
        draft.write_bytes(vl_convert.svg_to_png(svg, scale=2))


def write_csv(frame: pl.DataFrame, path: Path) -> None:
    safe = frame.with_columns(cs.string().str.replace(_FORMULA, "'${1}"))
    write_text(path, safe.rename(lambda name: re.sub(_FORMULA, r"'\1", name)).write_csv())


def _renumber(svg: str) -> str:
    """Vega numbers gradients and clips across the process; a file must not depend on the last."""
    ids: dict[str, str] = {}
    return _SVG_ID.sub(lambda found: ids.setdefault(found[0], f"id{len(ids)}"), svg)
