"""Tables with a row per step, or a batch of steps per row: Parquet, Arrow, CSV and JSON Lines."""

import math
import os
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import polars as pl

from offlens._util.errors import InputError
from offlens.data.columns import Array, Locate
from offlens.formats.infer.assemble import assemble
from offlens.formats.infer.roles import VECTOR_ROLES, Reading, Roles, account_of, assign_roles
from offlens.formats.limits import Budget
from offlens.formats.options import ReadOptions
from offlens.formats.tables.cells import MISSING_WORDS, Cells, decimal_mark, refuse_pickled
from offlens.formats.tables.text import LINE, read_csv, read_json

_FLAGS = ("terminal", "timeout", "done", "start")
_ITEM_BYTES = {"Boolean": 1, "Int8": 1, "UInt8": 1, "Int16": 2, "Int32": 4, "Float32": 4}


def read_tables(files: Sequence[Path], layout: str, options: ReadOptions) -> Reading:
    """Several files are parts of one table, in the order given."""
    budget, root = Budget(), Path(os.path.commonpath([file.absolute() for file in files]))
    frames: list[pl.DataFrame] = []
    roles: Roles = {}
    names: dict[str, None] = {}
    for file in files:
        try:
            scan = _with_folder_keys(_scan(file, layout, options, budget), file, root)
            scan = unnested(scan)
            if options.columns.get("episode") == ["file"] and "file" not in scan.collect_schema():
                scan = scan.with_columns(file=len(frames))
            found = [name for name in scan.collect_schema() if name != LINE]
            own_roles = assign_roles(found, options)
            if frames and own_roles != roles:
                raise InputError(f"its columns differ from those of {files[0].name}")
            roles, names = own_roles, names | dict.fromkeys(found)
            frames.append(_steps(scan, roles, layout, budget))
        except InputError as error:
            raise InputError(f"{file.name}: {error}") if len(files) > 1 else error from None
    return _joined(frames, files, roles, list(names), layout, options)


def read_table(table: pl.LazyFrame, layout: str, options: ReadOptions) -> Reading:
    """A table that is in no file."""
    table = unnested(table)
    names = table.collect_schema().names()
    roles = assign_roles(names, options)
    return _joined([_steps(table, roles, layout, Budget())], [], roles, names, layout, options)


def _joined(
    frames: Sequence[pl.DataFrame],
    files: Sequence[Path],
    roles: Roles,
    names: Sequence[str],
    layout: str,
    options: ReadOptions,
) -> Reading:
    frame = pl.concat([f for f in frames if f.height] or frames, how="vertical_relaxed")
    if frame.is_empty():
        raise InputError("the table has no rows")
    frame = unnested(frame.lazy()).collect()  # Batches may have held lists of structs.
    roles = {
        role: [c for name in found for c in _members(name, frame.columns)]
        for role, found in roles.items()
    }
    locate = _locator(files, [part.height for part in frames], frame)
    final = _final_rows(frame, roles)
    texts = [
        frame[name]
        for role in (*VECTOR_ROLES, "reward", "step")
        for name in roles.get(role, [])
        if frame.schema[name] == pl.String
    ]
    cells = Cells(locate, options.decimal or decimal_mark(texts, locate))
    columns = {
        role: [cells.column(_filled(frame[name], role, final), role) for name in found]
        for role, found in roles.items()
    }
    final_rows = None if final is None else final.to_numpy()
    dataset = assemble(columns, options, locate=locate, final_rows=final_rows)
    settled = {"episode", "step", "start", "next_observation"} & {*roles, *options.columns}
    if not settled and options.horizon is None and final is None:
        _refuse_merged_files(dataset.episode_stops, [part.height for part in frames])
    listed = [c for name in names for c in _members(name, frame.columns) or [name]]
    return Reading(dataset, account_of(layout, columns, listed, dataset))


def _refuse_merged_files(stops: Array, heights: Sequence[int]) -> None:
    if set(stops.tolist()) < set(np.cumsum(heights).tolist()) - {0}:
        raise InputError(
            "flags occur only where files end, but some files end without one: pass --column "
            "episode=file if each file is an episode, or --column episode= if episodes run on"
        )


def _scan(file: Path, layout: str, options: ReadOptions, budget: Budget) -> pl.LazyFrame:
    if layout == "Parquet":
        return pl.scan_parquet(file.absolute(), glob=False, hive_partitioning=False)
    if layout == "Arrow":
        with file.open("rb") as handle:
            if handle.read(6) == b"ARROW1":
                return pl.scan_ipc(file.absolute(), glob=False, hive_partitioning=False)
    budget.claim(file.stat().st_size, file.name)
    if layout == "Arrow":
        return pl.read_ipc_stream(file.read_bytes()).lazy()
    return (read_csv(file, options) if layout == "CSV" else read_json(file)).lazy()


def _with_folder_keys(scan: pl.LazyFrame, file: Path, root: Path) -> pl.LazyFrame:
    """A partitioned table keeps some of its columns in folder names, as in episode=3."""
    pairs = (folder.partition("=") for folder in file.absolute().relative_to(root).parts[:-1])
    known = scan.collect_schema()
    return scan.with_columns(
        pl.lit(value).alias(key) for key, equals, value in pairs if equals and key not in known
    )


def unnested(scan: pl.LazyFrame) -> pl.LazyFrame:
    """A struct's fields become columns named `struct/field`, and categories plain text."""
    schema = scan.collect_schema()
    while structs := [name for name, dtype in schema.items() if dtype == pl.Struct]:
        scan = scan.unnest(structs, separator="/")
        schema = scan.collect_schema()
    return scan.cast({n: pl.String for n, t in schema.items() if t in (pl.Categorical, pl.Enum)})


def _members(name: str, columns: Sequence[str]) -> list[str]:
    return [name] if name in columns else sorted(c for c in columns if c.startswith(f"{name}/"))


def _steps(scan: pl.LazyFrame, roles: Roles, layout: str, budget: Budget) -> pl.DataFrame:
    """The columns that have a role, with a row per step."""
    schema = scan.collect_schema()
    names = list(dict.fromkeys(name for found in roles.values() for name in found))
    wanted = scan.select(pl.selectors.by_name([*names, *([LINE] if LINE in schema else [])]))
    if layout in ("Parquet", "Arrow"):
        claim_rows(wanted, budget)
    frame = wanted.collect()
    for name in names:
        if frame.schema[name] in (pl.String, pl.Binary):
            refuse_pickled(frame[name])
    per_step = [found[0] for role, found in roles.items() if role not in VECTOR_ROLES]
    lists = [name for name in per_step if frame.schema[name] == pl.List]
    if any((frame[name].list.len() > 1).any() for name in lists):
        return _unbatched(frame, roles, frame[lists[0]].list.len())
    return frame


def claim_rows(scan: pl.LazyFrame, budget: Budget) -> None:
    """The size that the footer promises; a list is taken to be as long as in the first row."""
    schema = scan.collect_schema()
    lists = [name for name, dtype in schema.items() if dtype == pl.List]
    size = int(scan.select(lists).head(1).collect().estimated_size()) if lists else 0
    for dtype in schema.values():
        count = math.prod(dtype.shape) if isinstance(dtype, pl.Array) else 1
        while isinstance(dtype, pl.Array):
            dtype = dtype.inner  # type: ignore[assignment]
        size += count * _ITEM_BYTES.get(str(dtype), 8)
    rows = scan.select(pl.len()).collect().item()
    budget.claim(rows * size, f"its {rows:,} rows")


def _unbatched(frame: pl.DataFrame, roles: Roles, lengths: pl.Series) -> pl.DataFrame:
    """Each row holds parallel lists. One observation more than steps is the final observation."""
    observed = roles["observation"]
    keys = roles.get("episode", []) + roles.get("stream", [])
    lists = [name for name, dtype in frame.schema.items() if dtype == pl.List]
    for name in (name for name in frame.columns if name not in (*lists, *keys, LINE)):
        raise InputError(f"{name!r} has one value in each record, where others have one per step")
    sizes = frame[observed[0]].list.len()
    closing = sizes == lengths + 1
    for name in lists:
        expected = lengths + closing if name in observed else lengths
        if (wrong := frame[name].list.len().ne_missing(expected)).any():
            row = wrong.arg_true()[0]
            raise InputError(
                f"record {row + 1} has {frame[name].list.len()[row] or 0} values of {name!r}, "
                f"where {expected[row]} are expected"
            )
    frame = frame.filter(sizes > 0)
    if closing.any():
        positions = pl.int_ranges(sizes.filter(sizes > 0), eager=True)
        frame = frame.with_columns(
            frame[name].list.gather(positions, null_on_oob=True) for name in lists
        )
    return frame.explode(lists)


def _locator(files: Sequence[Path], heights: Sequence[int], frame: pl.DataFrame) -> Locate:
    stops, lines = np.cumsum(heights), frame.get_column(LINE, default=None)

    def locate(row: int) -> str:
        part = int(np.searchsorted(stops, row, side="right"))
        place = f"row {row - stops[part] + heights[part]}"
        place += "" if lines is None else f" (line {lines[row]})"
        return place + (f" of {files[part].name}" if len(files) > 1 else "")

    return locate


def _final_rows(frame: pl.DataFrame, roles: Roles) -> pl.Series | None:
    """Rows with neither an action nor a reward: what they hold is a final observation."""
    final = pl.repeat(True, frame.height, eager=True)
    for name in roles.get("reward", []) + roles["action"]:
        series = frame[name]
        blank = series.is_null()
        if series.dtype.is_float():
            blank |= series.is_nan()
        elif series.dtype == pl.String and (name not in roles["action"] or "reward" in roles):
            blank |= series.str.to_lowercase().is_in(MISSING_WORDS)
        if not (final := final & blank).any():
            return None
    if final.all():
        raise InputError(f"column {roles['action'][0]!r} is empty")
    return final


def _filled(series: pl.Series, role: str, final: pl.Series | None) -> pl.Series:
    """Final rows borrow what they lack from a step, so that only real gaps are left."""
    if final is None or role == "observation":
        return series
    rows = pl.int_range(len(series), eager=True)
    if role in _FLAGS:
        missing = series.is_nan().fill_null(True) if series.dtype.is_float() else series.is_null()
        false = pl.Series([0]).cast(series.dtype, strict=False)
        if series.dtype == pl.Null or series.filter(~final).has_nulls():
            return series
        return series.zip_with(~(final & missing), false)
    if role in ("episode", "stream"):
        final = final & series.is_null()
    borrowed = rows.scatter(final.arg_true(), None).fill_null(strategy="forward")
    return series.gather(borrowed.fill_null(strategy="backward"))
