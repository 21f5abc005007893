"""Writing what `offlens check` found, for a terminal or a pull request."""

import re

from offlens._util.text import aligned, printable
from offlens.measures.baseline import Change, Value

HEADINGS = ["dataset", "measure", "verdict", "baseline", "now", "change", "tolerance"]


def as_text(changes: list[Change], datasets: int) -> str:
    table = [aligned([HEADINGS, *map(_cells, changes)], left=3)] if changes else []
    return "\n\n".join([*table, _summary(changes, datasets)])


def as_markdown(changes: list[Change], datasets: int) -> str:
    lines = [f"**offlens check** {_summary(changes, datasets)}"]
    if changes:
        rows = [HEADINGS, ["---"] * 3 + ["--:"] * 4]
        for dataset, measure, verdict, *numbers in map(_cells, changes):
            rows.append([_code(dataset), _code(measure), verdict, *map(_code, numbers)])
        lines += ["", *(f"| {' | '.join(row)} |" for row in rows)]
    return "\n".join(lines)


def _summary(changes: list[Change], datasets: int) -> str:
    failures = sum(change.fails for change in changes)
    if failures:
        count = f"{failures} difference{'s' * (failures != 1)}"
        return f"Failed: {count} from the baseline. If that is intended, run again with --update."
    return f"Passed: {datasets} dataset{'s' * (datasets != 1)} within the baseline's tolerances."


def _cells(change: Change) -> list[str]:
    expected, found, difference = change.expected, change.found, ""
    if isinstance(expected, int | float) and isinstance(found, int | float):
        step = found - expected
        difference = f"{step:+,}" if isinstance(step, int) else f"{step:+.3g}"
    values = [_number(expected), _number(found), difference, _number(change.tolerance)]
    return [change.dataset, change.measure, change.verdict, *values]


def _number(value: Value) -> str:
    if isinstance(value, float):
        return f"{value:.6g}"
    return f"{value:,}" if isinstance(value, int) else value or ""


def _code(text: str) -> str:
    """Only inside a code span does GitHub leave links, mentions and markup alone."""
    text = printable(text).replace("|", r"\|")
    longest = max(map(len, re.findall("`+", text)), default=0)
    fence, pad = "`" * (longest + 1), " " * bool(longest)
    return text and f"{fence}{pad}{text}{pad}{fence}"
