"""A data frame's columns as arrays: nested lists, and numbers, flags and lists spelled as text."""

import json
import re
from dataclasses import dataclass

import numpy as np
import polars as pl

from offlens._util.errors import InputError
from offlens.data.columns import Column, Locate

MISSING_WORDS = ["nan", "na", "n/a", "#n/a", "null", "none", "\\n", "-"]
_FLAG_WORDS = {"true": 1, "false": 0, "t": 1, "f": 0, "yes": 1, "no": 0, "y": 1, "n": 0}
_COMMA_NUMBER = r"^[-+\u2212]?[\d. \u00a0\u202f]*,\d+(?:[eE][-+]?\d+)?$"
_GROUPED = r"^[-+\u2212]?[1-9]\d{{0,2}}(?:[{group}]\d{{3}})+(?:[{mark}]\d+)?$"


def decimal_mark(texts: list[pl.Series], locate: Locate) -> str:
    """One mark for the whole table, taken from a number that can be read in one way only."""
    doubt = None
    for series in texts:
        if not series.str.contains(",", literal=True).any():
            continue
        commas = series.str.contains(_COMMA_NUMBER)
        if (commas & ~series.str.contains(_GROUPED.format(group=",", mark="."))).any():
            return ","
        if doubt is None and commas.any():
            row = commas.arg_true()[0]
            doubt = f"{locate(row)}, column {series.name!r}: {series[row]!r}"
    if doubt is not None:
        raise InputError(f"{doubt} can be read in two ways: pass --decimal , or --decimal .")
    return "."


@dataclass(frozen=True)
class Cells:
    locate: Locate
    decimal: str

    def refuse(self, series: pl.Series, wrong: pl.Series, problem: str) -> None:
        if wrong.any():
            row = wrong.arg_true()[0]
            value = f"{series[row][:40]!r} " if isinstance(series[row], str) else ""
            raise InputError(f"{self.locate(row)}, column {series.name!r}: {value}{problem}")

    def column(self, series: pl.Series, role: str) -> Column:
        if series.dtype.is_temporal():
            series = series.rank("dense") if role == "step" else series.cast(pl.String)
        elif series.dtype == pl.Int128 and role in ("episode", "stream"):
            series = series.cast(pl.String)
        elif series.dtype in (pl.Int128, pl.Null) or series.dtype.is_decimal():
            series = series.cast(pl.Float64)
        if role in ("terminal", "timeout", "done", "start"):
            return self._flags(series)
        if series.dtype == pl.String and "observation" in role and self._is_prose(series):
            return Column(series.name, np.zeros(len(series), np.int8), [""])
        self.refuse(series, series.is_null(), "the value is missing or NaN")
        if series.dtype == pl.String:
            return self._from_text(series, role)
        return self.from_numbers(series)

    def _flags(self, series: pl.Series) -> Column:
        if series.dtype == pl.String:
            words = series.str.to_lowercase().replace_strict(_FLAG_WORDS, default=None)
            flags = words.cast(pl.Float64).fill_null(self._numbers(series))
            self.refuse(series, flags.is_null() & series.is_not_null(), "is not true or false")
            series = flags
        # Blank means false in a column that marks only the rows where it is true.
        if series.has_nulls() and not series.dtype.is_nested():
            if (series.cast(pl.Float64) == 0).any():
                self.refuse(series, series.is_null(), "the flag is missing")
            series = series.is_not_null()
        return self.from_numbers(series)

    def from_numbers(self, series: pl.Series) -> Column:
        """Numbers in lists or arrays of any depth."""
        flat, shape = series, [len(series)]
        while isinstance(flat.dtype, pl.List | pl.Array):
            if isinstance(flat.dtype, pl.Array):
                size = flat.dtype.size
            else:
                lengths = flat.list.len().fill_null(0)
                size = lengths[0]
                if lengths.min() != lengths.max():
                    size = lengths.mode().sort()[-1]
                    odd = (lengths != size).to_numpy().reshape(len(series), -1).any(axis=1)
                    self.refuse(series, pl.Series(odd), f"the list's length is not {size}")
            if size == 0:
                raise InputError(f"the lists in column {series.name!r} are empty")
            shape.append(size)
            flat = flat.explode()
        if flat.dtype == pl.String:
            flat = flat.cast(pl.Float64, strict=False)
        if not (flat.dtype.is_numeric() or flat.dtype == pl.Boolean):
            raise InputError(f"column {series.name!r} holds {flat.dtype}, not numbers")
        if flat.has_nulls():
            row, position = divmod(flat.is_null().arg_true()[0], len(flat) // len(series))
            raise InputError(
                f"{self.locate(row)}, column {series.name!r}[{position}]: "
                "the value is missing or not a finite number"
            )
        return Column.of(series.name, flat.to_numpy().reshape(shape))

    def _numbers(self, text: pl.Series) -> pl.Series:
        """Null where a cell is not a number."""
        for dtype in (pl.Int64, pl.Float64) if self.decimal == "." else (pl.Int64,):
            if text.head(100).cast(dtype, strict=False).has_nulls():
                continue
            if (numbers := text.cast(dtype, strict=False)).null_count() == text.null_count():
                return numbers
        group = {".": ",", ",": "."}[self.decimal] + " '\u00a0\u202f\u2019"
        cell = pl.first().str.replace("\u2212", "-", literal=True)
        grouped = cell.str.contains(_GROUPED.format(group=group, mark=self.decimal))
        cell = pl.when(grouped).then(cell.str.replace_all(f"[{group}]", "")).otherwise(cell)
        if self.decimal == ",":
            cell = cell.str.strip_suffix(".0")
            cell = pl.when(~cell.str.contains(".", literal=True)).then(
                cell.str.replace(",", ".", literal=True)
            )
        return text.to_frame().select(cell.cast(pl.Float64, strict=False)).to_series()

    def _is_prose(self, text: pl.Series) -> bool:
        """Text of which no cell even begins like a number, a flag or a list."""
        if text.str.contains(r"(?i)^(?:[\[(]|\W{0,2}\d|-?(?:true|false|nan|inf)$)").any():
            return False
        refuse_pickled(text)
        return text.null_count() < len(text)

    def _from_text(self, text: pl.Series, role: str) -> Column:
        self.refuse(text, text.str.contains("\ufffd"), "is not UTF-8 text: save the file as UTF-8")
        text = text.str.strip_chars()
        self.refuse(text, text == "", "is empty")
        if role in ("episode", "stream"):
            numbers = text.cast(pl.Int64, strict=False)
            if 0 < 2 * numbers.null_count() < len(text):  # Else a stray cell is a new episode.
                stray = numbers.is_null() & ~text.str.contains(r"^[0-9a-fA-F.+-]+$")
                self.refuse(text, stray, "is not a number, unlike the other ids")
            distinct = not numbers.has_nulls() and numbers.n_unique() == text.n_unique()
            return self.from_numbers(numbers) if distinct else _words(text)
        if re.match(r"\[|\(.*,[ )]", text[0]):  # An accountant's (1.5) is not a tuple.
            return self._from_lists(text)
        numbers = self._numbers(text)
        if numbers.has_nulls():
            lowered = text.str.to_lowercase()
            if lowered.is_in(["true", "false"]).all():
                return self.from_numbers(lowered == "true")
            if role == "action" and not numbers.is_finite().any():
                refuse_pickled(text)
                return _words(text.str.normalize("NFC"))  # An accent has two encodings.
            self.refuse(text, numbers.is_null(), "is not a number")
        return self.from_numbers(numbers)

    def _from_lists(self, text: pl.Series) -> Column:
        """Lists as Python, JSON and NumPy print them."""
        self.refuse(text, ~text.str.contains(r"[\])]$"), "is not a whole list")
        items = text.str.replace_all(r"np\.\w+\(", "").str.extract_all(r"[^\s,;\[\]()]+")
        items = items.list.eval(pl.element().replace(["True", "False"], ["1", "0"]))
        values = self.from_numbers(items).values
        try:
            return Column(text.name, values.reshape(len(text), *np.shape(json.loads(text[0]))))
        except ValueError:  # Only JSON's spelling gives the nesting; any other is read as flat.
            return Column(text.name, values)


def _words(text: pl.Series) -> Column:
    words = text.unique().sort()
    codes = text.cast(pl.Enum(words)).to_physical()
    return Column(text.name, codes.to_numpy(), words.to_list())


def refuse_pickled(series: pl.Series) -> None:
    # RLlib stores base64 of an LZ4 frame of a pickle, which always begins with these letters.
    packed = series.dtype == pl.String and series.head(1).str.starts_with("BCJNG").any()
    if packed or series.dtype == pl.Binary:
        raise InputError(
            f"column {series.name!r} is pickled or packed bytes, which offlens never unpacks: "
            "store lists of numbers (in RLlib, set output_compress_columns=[])"
        )
