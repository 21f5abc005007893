"""offlens advise: which algorithm to train on a dataset."""

import json
import textwrap
from collections.abc import Iterator
from dataclasses import asdict
from pathlib import Path
from typing import Annotated

import typer

from offlens._util.errors import InputError
from offlens._util.text import aligned, printable
from offlens.advice.advising import Advice
from offlens.advice.advisor import SHIPPED, Advisor, read_advisor
from offlens.api.advise import advise, refit_advisor
from offlens.cli.reading import DataArgument, with_read_options
from offlens.formats.options import ReadOptions

_CHOOSERS = {
    "advisor": "the fitted rule",
    "best_on_average": "the other environments' best on average",
    "tq_and_saco": "a linear fit on TQ and SACo",
    "best_in_hindsight": "the best single choice in hindsight",
}


@with_read_options
def command(
    data: DataArgument,
    model: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Advise by a model that --refit wrote.")
    ] = None,
    refit: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="Write a model, taking DATA for a study or its table."),
    ] = None,
    table: Annotated[
        Path | None, typer.Option(metavar="FILE", help="With --refit: also save that table as CSV.")
    ] = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print the result as JSON.")] = False,
    force: Annotated[bool, typer.Option("--force", help="Replace those files.")] = False,
    *,
    reading: ReadOptions,
) -> None:
    """Rank the algorithms for a dataset, and say what other data would help."""
    if (refit and model) or (table and not refit):
        raise InputError("--table goes with --refit, and --model without it")
    if refit:
        advisor = refit_advisor(data, refit, table=table, force=force)
        result, text = advisor.model_dump(mode="json"), _validation(advisor)
    else:
        advisor = read_advisor(model or SHIPPED)
        advice = advise(data, model=advisor, **reading.to_json())
        result, text = asdict(advice), _explanation(advice, advisor)
    print(json.dumps(result, indent=1) if as_json else "\n\n".join(text))


def _paragraph(text: str) -> str:
    return textwrap.fill(printable(text), 96)


def _validation(advisor: Advisor) -> Iterator[str]:
    rules = {"algorithm": advisor.algorithm, "other data": advisor.data}
    yield _paragraph(
        f"Fitted on {advisor.datasets} datasets. Performance lost against the best choice, with "
        f"each of {len(advisor.environments)} environments left out in turn:"
    )
    rows = [
        [label, *(f"{rule.regrets[key]:.3f}" for rule in rules.values())]
        for key, label in _CHOOSERS.items()
    ]
    rows.append(
        ["inside the 80% interval", *(f"{r.interval_coverage:.0%}" for r in rules.values())]
    )
    yield aligned([["choosing the", *rules], *rows], left=1)
    for name, rule in rules.items():
        basis = ", ".join(rule.measures) or "no measure, since none beat the best on average"
        yield f"The rule for the {name} uses {basis}."


def _explanation(advice: Advice, advisor: Advisor) -> Iterator[str]:
    if advice.outside:
        yield _paragraph(
            f"{advice.name} is unlike the datasets that the advice was validated on, so there are "
            f"no expected scores: {'; '.join(advice.outside)}."
        )
        if len(advice.ranking) > 1:
            order = ", ".join(ranked.algorithm for ranked in advice.ranking)
            yield _paragraph(f"As an untested starting point, the order would be {order}.")
        yield _paragraph(advice.reason)
        return
    if advice.most_like:
        yield _paragraph(f"{advice.name} is most like the study's {advice.most_like} datasets.")
        medians = {name: advisor.study[name].by_scheme for name in advice.measures}
        rows = [
            [name.replace("_", " "), *(f"{x:.2f}" for x in (value, *medians[name].values()))]
            for name, value in advice.measures.items()
        ]
        yield aligned([["", "yours", *next(iter(medians.values()))], *rows], left=1)
    rows = [
        [own.algorithm, f"{own.expected:+z.2f}", f"{own.low:+z.2f} to {own.high:+z.2f}"]
        for own in advice.ranking
    ]
    yield aligned([["algorithm", "expected", "80% interval"], *rows], left=1)
    yield _paragraph(
        "Scores are performance above the mean of these algorithms, where the step from a random "
        "policy to a trained online agent is 1."
    )
    regrets = advisor.algorithm.regrets
    record = (
        f" In unseen environments, the first choice lost {regrets['advisor']:.3f} against "
        f"the best algorithm, and always taking the usual winner lost "
        f"{regrets['best_on_average']:.3f}."
    )
    yield _paragraph(advice.reason + record * bool(advisor.algorithm.measures))
    assert advice.data_gains is not None
    if not advisor.data.measures:
        verdict = "it cannot be told whether more varied or better data helps most. On average"
    elif advice.helps_most == "neither":
        verdict = "neither more varied nor better data is likely to help much. For data like this"
    else:
        verdict = f"{advice.helps_most} data would help most. For data like this"
    gains = " and ".join(f"{gain:+z.2f} with {name}" for name, gain in advice.data_gains.items())
    yield _paragraph(f"By the study, {verdict}, the best score moved by {gains} data.")
