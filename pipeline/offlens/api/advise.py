"""Which algorithm to train on a dataset, and fitting the rule that says so."""

from contextlib import ExitStack
from pathlib import Path
from typing import Any

from offlens._util.claims import claimed
from offlens._util.errors import InputError
from offlens._util.files import write_json, write_text
from offlens.advice import advising
from offlens.advice.advisor import SHIPPED, Advisor, read_advisor
from offlens.advice.regression import fit_advisor
from offlens.advice.table import read_table, table_files
from offlens.api.data import as_dataset
from offlens.formats.load import Data, PathLike
from offlens.formats.options import ReadOptions


def advise(data: Data, *, model: PathLike | Advisor = SHIPPED, **reading: Any) -> advising.Advice:
    """Rank the algorithms for a dataset, by the shipped model or one from `refit_advisor`."""
    advisor = model if isinstance(model, Advisor) else read_advisor(Path(model))
    return advising.advise(as_dataset(data, ReadOptions.from_json(reading)), advisor)


def refit_advisor(
    study: PathLike, out: PathLike, *, table: PathLike | None = None, force: bool = False
) -> Advisor:
    """Fit a model to a finished study or its saved table. `table` saves that table as CSV."""
    source, outputs = Path(study), [Path(path) for path in (out, table) if path is not None]
    if len({path.resolve() for path in (source, *outputs)}) <= len(outputs):
        raise InputError("the study, the model and --table must be different paths")
    with ExitStack() as stack:
        for path in outputs:
            stack.enter_context(claimed(path, force, table_files(source)))
        rows = read_table(source)
        advisor = fit_advisor(rows)
        write_json(Path(out), advisor.model_dump(mode="json"))
        if table is not None:
            write_text(Path(table), rows.write_csv())
    return advisor
