"""Everything that decides the result of collecting or training, as records."""

from collections.abc import Iterator
from itertools import product
from typing import Any, Self

from pydantic import Field, NonNegativeInt, PositiveFloat, PositiveInt, model_validator

from offlens.algorithms import algorithm_module, refuse_clash
from offlens.envs.making import EnvSpec
from offlens.errors import InputError
from offlens.learning.encoding import Encoding
from offlens.learning.settings import Settings
from offlens.records import Record, Share, parse

SCHEMES = ("random", "expert", "mixed", "noisy", "replay")
MAX_MEMBERS = 100_000


class Online(Settings):
    """The agent whose learning and final policy make the datasets."""

    batch_size: int = Field(default=32, gt=0, le=1_000_000)
    learning_rate: PositiveFloat = 1e-4
    anneal: bool = False  # Lower the learning rate evenly to zero, which settles the final policy.
    copies: int = Field(default=1, gt=0, le=1024)
    steps_per_update: PositiveInt = 1
    warm_up: NonNegativeInt = 32  # Uniform steps before the first update.
    buffer: PositiveInt = 50_000
    final_epsilon: Share = 0.01
    epsilon_steps: PositiveInt = 1000
    evaluations: PositiveInt = 500
    episodes: PositiveInt = 10


class Schemes(Record):
    noise: Share = 0.2
    expert_share: float = Field(default=0.2, gt=0, lt=1)
    check_episodes: int = Field(
        default=50, ge=2
    )  # Fresh episodes on which the agent must beat random.


class Collection(Record):
    name: str
    env: EnvSpec
    encoding: Encoding
    discount: Share
    steps: int = Field(ge=10, le=100_000_000)
    run_seeds: tuple[int, ...]
    online: Online
    schemes: Schemes

    @model_validator(mode="after")
    def _copies_share_the_steps(self) -> Self:
        if self.steps % self.online.copies:
            raise ValueError(f"steps must be a multiple of online.copies ({self.online.copies})")
        return self


class Training(Settings):
    seeds: int = Field(default=1, gt=0, le=10_000)
    updates: PositiveInt = 20_000
    evaluations: PositiveInt = 10
    episodes: PositiveInt = 10


class Setting(Record):
    """One point of a sweep. `label` names the swept options, and is empty if there are none."""

    label: str
    options: dict[str, Any]


def sweep(algorithm: str, options: dict[str, Any], where: str = "") -> list[Setting]:
    """Every combination of the values of the options that are given as lists."""
    refuse_clash(algorithm)
    kind = algorithm_module(algorithm).Options
    swept = dict(_lists(options))
    combinations = 1
    for path, values in swept.items():
        combinations *= len(values)
        if not values:
            raise InputError(f"{_dotted(where, path)}: a sweep needs at least one value")
    if combinations > MAX_MEMBERS:
        raise InputError(f"{where}: a sweep has at most {MAX_MEMBERS:,} settings")
    settings: dict[str, Setting] = {}
    for point in product(*swept.values()):
        chosen = dict(zip(swept, point, strict=True))
        record = parse(kind, _with(options, chosen), where).model_dump(mode="json")
        labels = []
        for path in swept:
            value: Any = record
            for key in path:
                value = value[key]
            if not isinstance(value, float):
                raise InputError(f"{_dotted(where, path)}: only real-valued options can be swept")
            labels.append(f"{path[-1]}={value:.15g}")
        if (label := ", ".join(labels)) in settings:
            raise InputError(
                f"{where or algorithm}: a sweep needs distinct values, but has {label} twice"
            )
        settings[label] = Setting(label=label, options=record)
    return list(settings.values())


Path = tuple[str, ...]


def _dotted(where: str, path: Path) -> str:
    return ".".join(filter(None, [where, *path]))


def _lists(options: dict[str, Any], above: Path = ()) -> Iterator[tuple[Path, list[Any]]]:
    for key, value in options.items():
        if isinstance(value, dict):
            yield from _lists(value, (*above, key))
        elif isinstance(value, list | tuple) or getattr(value, "ndim", None):
            yield (*above, key), list(value)


def _with(options: dict[str, Any], chosen: dict[Path, Any], above: Path = ()) -> dict[str, Any]:
    return {
        key: _with(value, chosen, (*above, key))
        if isinstance(value, dict)
        else chosen.get((*above, key), value)
        for key, value in options.items()
    }
