"""Learning curves, online and offline."""

from collections.abc import Sequence

import polars as pl

from offlens.report.charts import style
from offlens.report.charts.style import Spec, count, data, facets, layer, number, panel, tooltip
from offlens.report.results import in_order

_RETURN = number("mean_return", "Return", scale={"zero": False})


def online(curves: pl.DataFrame, envs: Sequence[str]) -> Spec:
    lines = panel(
        260,
        140,
        _line(curves, "step", color=style.BLUE, opacity=0.65),
        x=count("step", "Environment steps"),
        y=_RETURN,
        detail={"field": "run", "type": "nominal"},
        tooltip=tooltip("env", "run"),
    )
    return facets(data(curves), "env", envs, 3, lines, free="xy")


def offline(
    curves: pl.DataFrame, envs: Sequence[str], algorithms: Sequence[str], schemes: Sequence[str]
) -> Spec:
    """A panel per algorithm and a line per dataset: five colours can be told apart, nine cannot."""
    colour = style.dataset_colour(schemes)

    def row(env: str) -> Spec:
        rows = curves.filter(env=env).drop("env")
        panels = rows["algorithm"].n_unique()
        columns = panels if panels <= 9 else -(-panels // 2)
        lines = panel(
            min(260, 900 // columns - 14),
            110,
            _line(rows, "update"),
            x=count("update", "Updates", ticks=2),
            y=_RETURN,
            color=colour,
            tooltip=tooltip("algorithm", "dataset"),
        )
        return facets(data(rows), "algorithm", algorithms, columns, lines) | {"title": env}

    return {"vconcat": [row(env) for env in in_order(curves["env"], first=envs)]}


def _line(curves: pl.DataFrame, x: str, **mark: object) -> Spec:
    # A line through a single evaluation would be invisible.
    return layer("line", None, strokeWidth=1.4, point=curves[x].n_unique() == 1, **mark)
