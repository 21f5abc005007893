"""Everything that decides what is collected."""

from typing import Self

from pydantic import Field, NonNegativeInt, PositiveFloat, PositiveInt, model_validator

from offlens._util.records import Record, Share
from offlens.envs.making import EnvSpec
from offlens.learning.config import NetworkConfig
from offlens.learning.features import Encoding


class OnlineConfig(NetworkConfig):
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


class SchemeConfig(Record):
    noise: Share = 0.2
    expert_share: float = Field(default=0.2, gt=0, lt=1)
    # Fresh episodes on which the agent must beat random.
    check_episodes: int = Field(default=50, ge=2)


class Collection(Record):
    name: str
    env: EnvSpec
    encoding: Encoding
    discount: Share
    steps: int = Field(ge=10, le=100_000_000)
    run_seeds: tuple[int, ...]
    online: OnlineConfig
    schemes: SchemeConfig

    @model_validator(mode="after")
    def _copies_share_the_steps(self) -> Self:
        if self.steps % self.online.copies:
            raise ValueError(f"steps must be a multiple of online.copies ({self.online.copies})")
        return self
