"""What an advisor is fitted on: a row per dataset, with its measures and each algorithm's score."""

from pathlib import Path

import polars as pl

from offlens._util import layout
from offlens._util.errors import InputError
from offlens._util.files import files_in
from offlens.advice.traits import FORMER_NAMES, MEASURES, SIZES, Traits
from offlens.data.spaces import DiscreteActions
from offlens.formats.native.parquet import read_dataset

KEY = ("env", "run", "dataset")
DESCRIPTION = (*KEY, "tq", "saco", *SIZES, *MEASURES)  # Every other column is an algorithm.
MIN_ENVIRONMENTS = 3  # One to test on, and two to choose measures by.


def read_table(source: Path) -> pl.DataFrame:
    """From a finished study's folder, or from a table that was saved earlier."""
    try:
        table = _from_study(source) if source.is_dir() else _read_csv(source)
        table = table.rename(FORMER_NAMES, strict=False)
        numbers = pl.exclude(*KEY)
        table = table.select(*DESCRIPTION, pl.exclude(*DESCRIPTION).cast(float))
        sound = table.select(numbers.cast(float).is_finite().fill_null(False)).to_numpy().all()
    except (OSError, pl.exceptions.PolarsError) as error:
        cause = str(error).partition("\n")[0]
        raise InputError(f"{source} is not a finished study or its table: {cause}") from error
    if not sound or table.null_count().to_numpy().any():
        raise InputError(f"{source} has an empty or infinite cell")
    if table["env"].n_unique() < MIN_ENVIRONMENTS or len(algorithms(table)) < 2:
        raise InputError(
            f"a fit needs the performance of 2 algorithms in {MIN_ENVIRONMENTS} environments with "
            f"discrete actions; {source} has {len(algorithms(table))} in {table['env'].n_unique()}"
        )
    return table


def table_files(source: Path) -> list[Path]:
    """All that `read_table` may read."""
    return [source, *files_in(source / layout.REPORT), *files_in(source / layout.DATA)]


def algorithms(table: pl.DataFrame) -> list[str]:
    return [name for name in table.columns if name not in DESCRIPTION]


def _read_csv(path: Path) -> pl.DataFrame:
    texts = {"env": pl.String, "dataset": pl.String}
    return pl.read_csv(path.read_bytes(), infer_schema_length=None, schema_overrides=texts)


def _from_study(study: Path) -> pl.DataFrame:
    scores = _read_csv(study / layout.REPORT / "performance.csv").drop_nulls(["performance", "tq"])
    rows = []
    for (env, run, name), own in scores.group_by(*KEY, maintain_order=True):
        path = study / layout.dataset_path(layout.DATA / env, run, name)
        brought = study / layout.DATA / name / layout.OWN_DATASET
        dataset = read_dataset(brought if brought.exists() and not path.exists() else path)
        if isinstance(dataset.action_space, DiscreteActions):
            traits = Traits(dataset)
            # With no reference, a dataset is its own.
            row = own.select(*KEY, "tq", pl.col("saco").cast(float).fill_null(1)).row(0, named=True)
            row |= {key: getattr(traits, key) for key in (*SIZES, *MEASURES)}
            rows.append(row | dict(own.select("algorithm", "performance").rows()))
    if not rows:
        raise InputError(f"{study} has no performance on a dataset with discrete actions")
    # An algorithm with no score diverged, which is no better than acting at random. Rounding
    # makes a fit to the study the same as one to its saved table.
    table = pl.DataFrame(rows, infer_schema_length=None).fill_null(0)
    return table.with_columns(pl.col(pl.Float64).round(4))
