"""From a dataset and an advisor to advice, or to why there can be no numbers."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field

from offlens.advice.advisor import Advisor
from offlens.advice.traits import MEASURES, SIZES, Traits
from offlens.data.dataset import Dataset
from offlens.data.spaces import DiscreteActions

# How far past the study's own range a dataset may lie: a factor for sizes, and a margin for
# measures, which run from 0 to 1.
SIZE_FACTORS = {"steps": 4, "actions": 2, "continuous_axes": 2}
MARGIN = 0.1
WORTHWHILE = 0.05  # A smaller gain in performance is no reason to collect other data.


@dataclass(frozen=True)
class Ranked:
    """Performance above the mean of all the algorithms, with an 80% interval."""

    algorithm: str
    expected: float | None = None
    low: float | None = None
    high: float | None = None


@dataclass(frozen=True)
class Advice:
    name: str
    ranking: list[Ranked]
    reason: str
    outside: list[str]  # How the dataset differs from those that the advice was tested on.
    measures: dict[str, float] = field(default_factory=dict)
    most_like: str | None = None  # A kind of dataset in the study.
    data_gains: dict[str, float] | None = None
    helps_most: str | None = None  # "more varied", "better" or "neither".

    def __repr__(self) -> str:
        order = ", ".join(ranked.algorithm for ranked in self.ranking) or "no ranking"
        doubts = [f"There are no expected scores: {doubt}." for doubt in self.outside]
        return "\n".join([f"<Advice for {self.name!r}: {order}>", self.reason, *doubts])


def advise(dataset: Dataset, advisor: Advisor) -> Advice:
    if dataset.rewards is None:
        reason = "Without rewards, only behaviour cloning can learn."
        return Advice(dataset.name, [Ranked("bc")], reason, ["it has no rewards"])
    if not isinstance(dataset.action_space, DiscreteActions):
        reason = "Train bc, iql, td3_bc and cql_sac, and rank them with offlens evaluate --data."
        return Advice(dataset.name, [], reason, ["its actions are continuous"])
    traits = Traits(dataset)
    values = {name: getattr(traits, name) for name in advisor.study}
    measures = {name: value for name, value in values.items() if name not in SIZES}
    expected = advisor.expect(advisor.algorithm, values)
    reason = _reason(advisor, next(iter(expected)), values)
    if outside := list(_differences(advisor, values)):
        return Advice(dataset.name, list(map(Ranked, expected)), reason, outside, measures)
    ranking = [
        Ranked(name, value, *(value + error for error in advisor.algorithm.options[name].errors))
        for name, value in expected.items()
    ]
    gains = advisor.expect(advisor.data, values)
    helps_most = next((name for name, gain in gains.items() if gain >= WORTHWHILE), "neither")
    most_like = _most_like(advisor, measures)
    return Advice(dataset.name, ranking, reason, [], measures, most_like, gains, helps_most)


def _differences(advisor: Advisor, values: Mapping[str, float]) -> Iterator[str]:
    for name, seen in advisor.study.items():
        value, words = values[name], name.replace("_", " ")
        if factor := SIZE_FACTORS.get(name):
            if not seen.least / factor <= value <= seen.most * factor:
                span = f"{seen.least:,.0f} to {seen.most:,.0f}"
                yield f"its number of {words} is {value:,}, against {span}"
        elif not seen.least - MARGIN <= value <= seen.most + MARGIN:
            yield f"its {words} is {value:.2f}, against {seen.least:.2f} to {seen.most:.2f}"


def _reason(advisor: Advisor, best: str, values: Mapping[str, float]) -> str:
    rule = advisor.algorithm
    if not rule.measures:
        return (
            f"{best} did best on average. No measure chose better than that in environments "
            "left out of the fit, so this order is the same for every dataset."
        )
    effects = advisor.effects(rule.options[best], values)
    usual = max(rule.options, key=lambda name: rule.options[name].base)
    if best != usual:  # What matters is what lifts it past the usual choice.
        theirs = advisor.effects(rule.options[usual], values)
        effects = {name: effect - theirs[name] for name, effect in effects.items()}
    name = max(effects, key=effects.__getitem__)
    if effects[name] <= 0:
        return f"{best} leads because it did best on average, and no measure here outweighs that."
    value, mean = values[name], advisor.study[name].mean
    phrase = MEASURES[name].high if value > mean else MEASURES[name].low
    figures = f"{name.replace('_', ' ')} {value:.2f}, against a mean of {mean:.2f}"
    return f"{best} leads because {phrase} ({figures})."


def _most_like(advisor: Advisor, measures: Mapping[str, float]) -> str | None:
    distances: dict[str, float] = {}
    for name, value in measures.items():
        seen = advisor.study[name]
        for scheme, median in seen.by_scheme.items():
            gap = (value - median) / (seen.most - seen.least)
            distances[scheme] = distances.get(scheme, 0) + gap**2
    return min(distances, key=distances.__getitem__, default=None)
