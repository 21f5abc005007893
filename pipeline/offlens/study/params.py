"""params.yaml as frozen, validated records."""

from pathlib import Path
from typing import Annotated, Any, Self

from pydantic import Field, NonNegativeInt, PositiveInt, model_validator
from ruamel.yaml import YAML
from ruamel.yaml.error import YAMLError

from offlens._util.errors import InputError
from offlens._util.records import Record, Share, parse, unknown
from offlens.collection.config import OnlineConfig, SchemeConfig
from offlens.envs.catalogue import KNOWN_ENVIRONMENTS, Environment, Overrides
from offlens.learning.config import NetworkConfig, TrainingConfig

# Names become folders, stage names and words of a command.
Name = Annotated[str, Field(pattern=r"^[A-Za-z][A-Za-z0-9_-]{0,63}$")]


class OwnDataset(Record):
    path: str
    read: Overrides
    env: str | None = None  # A name in `environments`, or a Gymnasium id.
    reference: str | None = None  # Another name in `datasets`.
    min_return: float | None = None
    max_return: float | None = None
    discount: Share | None = None
    train: Overrides

    @model_validator(mode="after")
    def _range_is_whole(self) -> Self:
        if (self.min_return is None) != (self.max_return is None):
            raise ValueError("min_return and max_return go together")
        if self.min_return is not None and self.min_return >= (self.max_return or 0):
            raise ValueError("max_return must be above min_return")
        return self


class Measure(Record):
    bins: int | None = Field(default=None, ge=2, le=10_000)


class Evaluate(Record):
    episodes: int = Field(default=50, ge=2)


class Params(Record):
    seed: NonNegativeInt = 0
    runs: PositiveInt = Field(default=5, le=1000)
    environments: dict[Name, Environment]
    datasets: dict[Name, OwnDataset]
    algorithms: dict[Name, dict[str, Any] | None]
    network: NetworkConfig = NetworkConfig()
    online: OnlineConfig = OnlineConfig()
    schemes: SchemeConfig = SchemeConfig()
    measure: Measure = Measure()
    train: TrainingConfig = TrainingConfig()
    options: Overrides  # For every algorithm, such as learning_rate.
    evaluate: Evaluate = Evaluate()

    @model_validator(mode="after")
    def _names_are_distinct(self) -> Self:
        names = [name.lower() for name in (*self.environments, *self.datasets)]
        if not names:
            raise ValueError("the study needs an entry in environments or in datasets")
        if twice := [name for name in names if names.count(name) > 1]:
            raise ValueError(f"{twice[0]} names two entries of environments and datasets")
        return self

    def layered(self, section: str, overrides: dict[str, Any], where: str) -> Any:
        """`network`, then the `online` or `train` section, then one entry's own overrides."""
        record = getattr(self, section)
        given = self.network.model_dump(exclude_unset=True) | record.model_dump(exclude_unset=True)
        return parse(type(record), given | overrides, f"{where}.{section}")


def read_params(path: Path) -> Params:
    try:
        with path.open("rb") as file:
            values = YAML(typ="safe").load(file) or {}
    except OSError as error:
        raise InputError(f"{error.strerror}; start a study with offlens new") from error
    except YAMLError as error:
        raise InputError(" ".join(str(error).split())) from error
    if isinstance(values, dict) and isinstance(values.get("environments"), dict):
        for name, entry in values["environments"].items():
            if entry is None or isinstance(entry, dict):
                values["environments"][name] = KNOWN_ENVIRONMENTS.get(name, {}) | (entry or {})
                if "id" not in values["environments"][name]:
                    hint = unknown("environment", str(name), [*KNOWN_ENVIRONMENTS])
                    raise InputError(f"environments.{name}: {hint} (any other needs an id)")
    return parse(Params, values)
