"""CSV and JSON files as data frames."""

import csv
import io
import json
import re
from itertools import islice
from pathlib import Path

import polars as pl

from offlens._util.errors import InputError
from offlens.formats.infer.roles import is_known
from offlens.formats.options import ReadOptions

LINE = "\0line"  # The column that holds each row's line in the file.
_MOST_TITLE_LINES = 50
_SEPARATORS = ",;\t| "


def _text(path: Path) -> str:
    with path.open("rb") as file:
        encoding = json.detect_encoding(file.read(4))
    # A stray byte in a column that is skipped does no harm; cells.py refuses it elsewhere.
    return path.read_text(encoding, errors="replace")


def read_csv(path: Path, options: ReadOptions) -> pl.DataFrame:
    text = _text(path)
    skipped, separator, names = _header(text, options)
    data = text.encode()
    del text
    body = sum(map(len, islice(io.BytesIO(data), skipped + 1)))
    mark = _evident_decimal_mark(data, body, separator, options)

    def parse(infer_schema: bool) -> pl.DataFrame:
        return pl.read_csv(
            data,
            separator=separator,
            skip_lines=skipped,
            infer_schema=infer_schema,
            infer_schema_length=1000,
            decimal_comma=mark == ",",
        )

    try:
        frame = parse(infer_schema=mark is not None)
    except pl.exceptions.PolarsError:
        # Some column is not what its first rows promised: cells.py reads it, or names the cell.
        try:
            frame = parse(infer_schema=False)
        except pl.exceptions.PolarsError as error:
            raise InputError(_malformed_line(data, skipped, separator)) from error
    if frame.width != len(names):
        raise InputError(f"the header on line {skipped + 1} has a stray quote or line break")
    frame.columns = _unique(names, options)
    texts = [name for name, dtype in frame.schema.items() if dtype == pl.String]
    frame = frame.with_columns(pl.selectors.string().str.strip_chars().replace("", None))
    filler = pl.all_horizontal(pl.nth(range(frame.width)).is_null())
    if len(texts) == frame.width:  # Files joined with `cat` repeat their header.
        filler |= pl.nth(frame.width - 1).eq_missing(names[-1]) & pl.nth(1).eq_missing(names[1])
    lines = pl.int_range(skipped + 2, skipped + 2 + pl.len(), dtype=pl.UInt32)
    return frame.with_columns(lines.alias(LINE)).filter(~filler)


def _header(text: str, options: ReadOptions) -> tuple[int, str, list[str]]:
    """The line and separator that give the most familiar names, or else the most cells."""
    lines = (found[0] for found in islice(re.finditer(r"^.*$", text, re.M), _MOST_TITLE_LINES))
    best, best_score = (0, ",", [""]), (0, 1)
    for number, line in enumerate(lines):
        for separator in _SEPARATORS:
            if separator not in line or (separator == " " and re.search("[,;\t|]", line)):
                continue
            try:
                cells = next(csv.reader([line], delimiter=separator, skipinitialspace=True))
            except csv.Error:
                continue
            cells = [cell.strip().removeprefix("#").strip() for cell in cells]
            known = sum(is_known(cell, options) for cell in cells if re.search(r"[^\d.eE+-]", cell))
            score = (known if known > 1 else 0, len(cells))
            if score > best_score and (score[0] or separator != " "):
                best, best_score = (number, separator, cells), score
        if best_score[0] > 2:
            break
    if len(best[2]) < 2 or ("\0" in text[:4096] and not best_score[0]):
        raise InputError("it is not a table with a header, nor in any other known format")
    return best


def _evident_decimal_mark(
    data: bytes, body: int, separator: str, options: ReadOptions
) -> str | None:
    """None where cells.py has to see how each number is spelled, which is several times slower."""
    if separator == ",":
        return None if options.decimal == "," else "."
    edge = f"[{re.escape(separator)}\n]"

    def has_cell(number: str) -> bool:
        cell = re.compile(f'{edge}[ "]*-?(?:{number})[ "]*(?:{edge}|$)'.encode())
        return cell.search(data, body - 1) is not None

    def has_fraction(mark: str) -> bool:
        """Unlike 1,234, which may be a thousand and more."""
        return has_cell(rf"(?:0|\d{{4,}})[{mark}]\d+|\d+[{mark}](?:\d\d?|\d{{4,}})")

    points, commas = (data.find(mark, body) >= 0 for mark in (b".", b","))
    if commas:
        return "," if not points and options.decimal != "." and has_fraction(",") else None
    # Semicolons come from places where a point groups thousands.
    doubtful = points and separator == ";" and options.decimal is None and not has_fraction(".")
    if doubtful and has_cell(r"\d{1,3}\.\d{3}"):
        raise InputError(
            "a number like 1.234 between semicolons can be read in two ways: "
            "pass --decimal . or --decimal ,"
        )
    return None if options.decimal == "," else "."


def _unique(names: list[str], options: ReadOptions) -> list[str]:
    unique: dict[str, None] = {}
    for position, name in enumerate(names, 1):
        if name in unique and is_known(name, options):
            raise InputError(f"two columns are named {name!r}")
        unique[name if name and name not in unique else f"column_{position}"] = None
    return list(unique)


def _malformed_line(data: bytes, skipped: int, separator: str) -> str:
    reader = csv.reader(data.decode().split("\n")[skipped:], delimiter=separator, strict=True)
    width, start = 0, skipped + 1
    try:
        for cells in reader:
            width = width or len(cells)
            if len(cells) > width:
                return f"line {start} has {len(cells)} cells, but the header has {width}"
            start = skipped + reader.line_num + 1
    except csv.Error:
        return f"line {start} has a stray or unclosed quote"
    return "its quotes do not pair up"


def read_json(path: Path) -> pl.DataFrame:
    text = _text(path).strip()
    try:
        return _parse_json(text)
    except pl.exceptions.PolarsError:
        # Python writes NaN and Infinity, which JSON lacks. As nulls they are refused by row and
        # column where they matter, and ignored where they do not.
        strict = pl.Series([text]).str.replace_all(r"-?\b(?:NaN|Infinity)(\s*[,\]}])", "null$1")
    try:
        return _parse_json(strict.item())
    except pl.exceptions.PolarsError as error:
        for number, line in enumerate([text] if _is_one_document(text) else text.split("\n"), 1):
            try:
                json.loads(line.strip() or "{}")
            except json.JSONDecodeError as fault:
                where = f"line {number + fault.lineno - 1}"
                raise InputError(f"{where} is cut off or is not JSON ({fault.msg})") from error
        raise InputError("its records are not JSON objects with one type for each key") from error


def _is_one_document(text: str) -> bool:
    return re.match(r"\[|\{\s*\n", text) is not None


def _parse_json(text: str) -> pl.DataFrame:
    # Every record has a say in the types: a key may first appear, or turn fractional, late.
    read = pl.read_json if _is_one_document(text) else pl.read_ndjson
    return read(text.encode(), infer_schema_length=None)
