"""offlens measure: what each dataset is like."""

import gc
import json
import shutil
from pathlib import Path
from typing import Annotated

import numpy as np
import typer

from offlens._util.text import aligned, printable
from offlens.api.measure import measure
from offlens.cli import measuring as shared
from offlens.cli.reading import with_read_options
from offlens.formats.options import ReadOptions
from offlens.measures import Measures

# Each line of the table: its label, and how it writes the measures that it names.
LINES = {
    "steps": "{steps:,}",
    "whole episodes": "{episodes:,}",
    "mean return": "{mean_return:.6g}",
    "  standard deviation": "{return_std:.4g}",
    "  least / median / most": "{return_min:.4g} / {return_median:.4g} / {return_max:.4g}",
    "TQ": "{tq:z.3f}",
    "  95% interval": "{tq_low:z.3f} to {tq_high:z.3f}",
    "  returns at 0 and 1": "{tq_min_return:.5g}, {tq_max_return:.5g}",
    "distinct states": "{unique_states:,}",
    "distinct state-action pairs": "{unique_state_actions:,}",
    "  expected in half the steps": "{half_way:,.0f}",
    "  chance the next is new": "{unseen_mass:.2%}",
    "SACo": "{saco:#.3g}",
    "  at matched size": "{saco_matched:#.3g}",
    "  log SACo": "{log_saco:.3f}",
    "occupancy entropy (nats)": "{entropy:.3f}",
    "  Miller-Madow": "{entropy_miller_madow:.3f}",
    "  Chao-Shen": "{entropy_chao_shen:.3f}",
    "transition entropy": "{transition_entropy:.3f}",
    "  outcome given the pair": "{outcome_entropy:.3f}",
    "action variety": "{action_variety:.3f}",
    "  steps in revisited states": "{revisited_share:.1%}",
}


@with_read_options
def command(
    data: shared.DatasetsArgument,
    reference: shared.ReferenceOption = None,
    min_return: shared.MinReturnOption = None,
    max_return: shared.MaxReturnOption = None,
    discount: shared.DiscountOption = None,
    bins: shared.BinsOption = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print every measure as JSON.")] = False,
    report: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Also write an HTML page with charts.")
    ] = None,
    force: Annotated[bool, typer.Option("--force", help="Replace the report's file.")] = False,
    *,
    reading: ReadOptions,
) -> None:
    """Measure datasets: returns and TQ, coverage and SACo, entropies."""
    # Collecting garbage during imports takes longer than measuring a small file.
    gc.set_threshold(100_000)
    results = measure(
        [*data],
        reference,
        min_return=min_return,
        max_return=max_return,
        discount=1.0 if discount is None else discount,
        bins=bins,
        report=report,
        force=force,
        **reading.to_json(),
    )
    if as_json:
        print(json.dumps([result.to_dict() for result in results], indent=1, allow_nan=False))
    else:
        print(*_tables(results), "\n".join(_remarks(results, reference is not None)), sep="\n\n")


def _tables(results: list[Measures]) -> list[str]:
    """A column per dataset, in as many tables as the terminal's width calls for."""
    labels = ["", *LINES]
    tables: list[list[list[str]]] = []
    room = 0
    for column in map(_column, results):
        width = max(map(len, column)) + 2
        if width > room:
            tables.append([labels])
            room = shutil.get_terminal_size((120, 24)).columns - max(map(len, labels))
        tables[-1].append(column)
        room -= width
    return [_without_empty_lines(table) for table in tables]


def _without_empty_lines(columns: list[list[str]]) -> str:
    names, *lines = map(list, zip(*columns, strict=True))
    return aligned([names, *(line for line in lines if set(line[1:]) != {"-"})], left=1)


def _column(result: Measures) -> list[str]:
    values = {key: value for key, value in result.to_dict().items() if value is not None}
    curve = result.coverage_curve
    values["half_way"] = np.interp(result.steps / 2, curve["rows"], curve["pairs"])

    def cell(template: str) -> str:
        try:
            return template.format_map(values)
        except KeyError:
            return "-"

    return [result.name, *map(cell, LINES.values())]


def _remarks(results: list[Measures], has_reference: bool) -> list[str]:
    said = [(f"Resolution: {result.resolution}.", result.name) for result in results]
    said += [(note, result.name) for result in results for note in result.notes]
    named: dict[str, list[str]] = {}
    for remark, name in said:
        named.setdefault(remark, []).append(name)
    remarks = [
        remark if len(names) == len(results) else f"{remark} ({', '.join(names)})"
        for remark, names in named.items()
    ]
    if len(results) > 1 and not has_reference and any(r.resolution != "exact" for r in results):
        remarks.append("Each dataset has cells of its own: compare their counts with --reference.")
    return [printable(remark) for remark in remarks]
