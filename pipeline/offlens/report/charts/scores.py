"""How well each algorithm did, and on which data."""

from collections.abc import Sequence

import polars as pl

from offlens.report.charts import style
from offlens.report.charts.style import Spec, category, data, facets, layer, number, panel, tooltip
from offlens.report.results import DATASET_KEY, in_order

_ROW_HEIGHT = 15
_FEW_TICKS = {"tickCount": 3}
_RETURN = {"zero": False, "padding": 8, "nice": False}


def tq_saco(scored: pl.DataFrame, algorithms: Sequence[str], schemes: Sequence[str]) -> Spec:
    """The main figure. The page's filter sets its `env` parameter."""
    texts = (*DATASET_KEY, "algorithm", *(["setting"] if any(scored["setting"]) else []))
    numbers = ("tq", "saco", "performance", "return_best")
    ends = "datum.value <= 0 ? '≤ 0 (random)' : datum.value >= 1 ? '≥ 1 (online)' : datum.label"
    shown = in_order(scored["algorithm"], first=algorithms)
    columns = 3 if len(shown) in (1, 2, 3, 5, 6, 9) else 4
    size = 90 if len(scored) <= 60 * len(shown) else 55
    points = panel(
        *((420, 340) if len(shown) == 1 else (250, 190) if columns == 3 else (195, 170)),
        layer("point", filled=True, size=size, opacity=0.95, stroke=style.INK, strokeWidth=0.4),
        x=number("saco", "Coverage (SACo)", scale=style.padded(scored["saco"], (0, 1))),
        y=number("tq", "Quality (TQ)", scale=style.padded(scored["tq"], (0, 1))),
        color=number(
            "performance",
            "Performance",
            scale={"scheme": "viridis", "domain": [0, 1], "clamp": True},
            legend={"values": [0, 0.25, 0.5, 0.75, 1], "labelExpr": ends, "format": ".2~f"},
        ),
        shape=style.dataset_shape(in_order(scored["dataset"], first=schemes))
        | {"legend": {"symbolFillColor": style.GREY}},
        tooltip=tooltip(*texts, numbers=numbers),
    )
    return facets(data(scored.select(*texts, *numbers)), "algorithm", shown, columns, points) | {
        "params": [{"name": "env", "value": None}],
        "transform": [{"filter": "env === null || datum.env === env"}],
    }


def interquartile_means(
    iqm: pl.DataFrame, algorithms: Sequence[str], schemes: Sequence[str]
) -> Spec:
    rows = iqm.with_columns(pl.col("dataset").fill_null("all datasets"))
    order = in_order(rows["dataset"], first=["all datasets", *schemes])
    colour = style.dataset_colour(schemes)["scale"]
    colours = ["all datasets", *colour["domain"]], [style.INK, *colour["range"]]
    intervals = _intervals(
        rows,
        algorithms,
        width=145,
        x=number("value", "IQM performance", scale={"padding": 8, "nice": False}, axis=_FEW_TICKS),
        color=style.styled("dataset", None, *colours) | {"legend": None},
    )
    return facets(data(rows), "dataset", order, 6, intervals)


def correlations(table: pl.DataFrame, algorithms: Sequence[str]) -> Spec:
    titles = {
        "tq": "Performance against quality (TQ)",
        "saco": "Performance against coverage (SACo)",
    }
    rows = table.with_columns(
        pl.col("measure").replace(titles), pl.col("method").str.to_titlecase()
    )
    methods = ["Pearson", "Spearman"]
    intervals = _intervals(
        rows,
        algorithms,
        width=380,
        row_height=30,
        x=number("value", "Correlation", scale={"domain": [-1, 1], "padding": 8, "nice": False}),
        yOffset={"field": "method", "scale": {"domain": methods, "paddingOuter": 0.6}},
        color=style.styled("method", "Coefficient", methods, (style.BLUE, style.ORANGE)),
    )
    intervals["layer"][-1]["encoding"]["shape"] = style.styled(
        "method", "Coefficient", methods, ("circle", "diamond")
    )
    return facets(data(rows), "measure", list(titles.values()), 2, intervals)


def returns(played: pl.DataFrame, envs: Sequence[str], schemes: Sequence[str]) -> Spec:
    """A line per value of the column `learner`, in each environment's own units: it needs no TQ."""
    marks = {"mean_return": "dataset's own return", "max_return": "best online return"}

    def reference(field: str, name: str) -> Spec:
        dash = {
            "datum": name,
            "scale": {"domain": [*marks.values()], "range": [style.SOLID, style.DASHED]},
        }
        colour = {
            "datum": name,
            "scale": {"domain": [*marks.values()], "range": [style.RED, style.GREY]},
        }
        x = number(field, "Return", aggregate="mean")
        return layer("rule", {"x": x, "strokeDash": dash, "color": colour}, strokeWidth=1.4)

    def row(env: str) -> Spec:
        texts, numbers = (*DATASET_KEY, "learner"), ("return_best", "performance")
        rows = played.filter(env=env).select(*texts, *numbers, "mean_return", "max_return")
        names = in_order(rows["learner"])
        y = category("learner", names, axis={"grid": True, "labelLimit": 320})
        x = number("return_best", "Return", scale=_RETURN, axis=_FEW_TICKS)
        details = tooltip(*texts, numbers=numbers)
        inner = panel(
            150,
            _ROW_HEIGHT * max(len(names), 2),
            *(reference(field, name) for field, name in marks.items() if rows[field].count()),
            layer("circle", {"x": x, "y": y, "tooltip": details}, color=style.BLUE, opacity=0.5),
            layer(
                "tick",
                {"x": x | {"aggregate": "mean"}, "y": y},
                color=style.INK,
                thickness=2,
                size=10,
            ),
        )
        return facets(data(rows), "dataset", schemes, 5, inner) | {"title": env}

    return {"vconcat": [row(env) for env in in_order(played["env"], first=envs)]}


def _intervals(
    rows: pl.DataFrame,
    algorithms: Sequence[str],
    width: int,
    row_height: int = 20,
    **encoding: Spec,
) -> Spec:
    names = in_order(rows["algorithm"], first=algorithms)
    details = tooltip("algorithm", "datasets", numbers=("value", "low", "high"))
    span = {"x": encoding["x"] | {"field": "low"}, "x2": {"field": "high"}}
    return panel(
        width,
        row_height * max(len(names), 2),
        *([layer("rule", span, strokeWidth=1.6)] if rows["low"].count() else []),
        layer("point", {"tooltip": details}, filled=True, size=50, opacity=1),
        y=category("algorithm", names, axis=style.CAPITALS),
        **encoding,
    )
