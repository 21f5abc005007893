"""offlens export: a stored policy as an ONNX file."""

from pathlib import Path
from typing import Annotated, Literal

import typer

from offlens._util.errors import needs_extra
from offlens._util.text import printable
from offlens.cli.terminal import in_terminal


def command(
    folder: Annotated[Path, typer.Argument(metavar="DIR", help="A model's folder.")],
    out: Annotated[Path, typer.Argument(metavar="OUT", help="The ONNX file to write.")],
    seed: Annotated[int | None, typer.Option(help="Only policies with this seed.")] = None,
    setting: Annotated[
        str | None, typer.Option(metavar="LABEL", help="Only this point of a sweep.")
    ] = None,
    dataset: Annotated[
        str | None, typer.Option(metavar="NAME", help="Only policies trained on this dataset.")
    ] = None,
    run: Annotated[int | None, typer.Option(help="Only this run of a study.")] = None,
    last: Annotated[
        bool, typer.Option("--last", help="The final weights, not the best checkpoint.")
    ] = False,
    input_type: Annotated[
        Literal["float32", "float64"] | None,
        typer.Option(help="By default float32, unless the features need float64."),
    ] = None,
    force: Annotated[bool, typer.Option("--force", help="Replace OUT.")] = False,
) -> None:
    """Write the best-scored policy as ONNX: raw observations in, your own action values out."""
    with needs_extra("study"):
        from offlens.policies.policy import load_policy
    with in_terminal():
        policy = load_policy(
            folder, seed=seed, setting=setting, dataset=dataset, run=run, last=last
        )
        card, taken = policy.card, policy.export(out, input_type=input_type, force=force)
    shape = ", ".join(map(str, ["batch", *card.encoding.shape]))
    columns = f": {', '.join(card.observation_columns)}" if card.observation_columns else ""
    lines = [
        f"{out} holds {card.algorithm} ({policy.member})",
        f"  observations   {taken} [{shape}]{columns}",
    ]
    if values := card.action_space.get("values"):
        shown = ", ".join(map(repr, values[:12])) + ", ..." * (len(values) > 12)
        lines += [
            "  actions        [batch]: the likeliest action",
            f"  probabilities  float32 [batch, {len(values)}]: of {shown}",
        ]
    else:
        lines.append(f"  actions        {taken} [batch, {policy.stack.space.size}]")
    if policy.stack.architecture.algorithm.samples:
        lines.append("This policy's scores are for actions drawn from its probabilities.")
    print(*map(printable, lines), sep="\n")
